"""Stores as PraisonAI writes them."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

PERSONA = ".praisonai/learn/private/alice/persona.json"
ARCHIVE = PERSONA.replace(".json", ".archive.json")


def days_on(days: float) -> datetime:
    return datetime.now(UTC) + timedelta(days=days)


def ago(days: float) -> str:
    return days_on(-days).isoformat()


def record(content: str, days: float = 0, **fields) -> dict:
    times = {"created_at": ago(days), "updated_at": ago(days), "last_used": None}
    return {"id": content, "content": content, "metadata": {}, "use_count": 0, **times, **fields}


def store(*records: dict | str) -> dict:
    return {each["id"]: each for each in (record(each) if isinstance(each, str) else each for each in records)}


def numbered(count: int, prefix: str = "fact", days: float = 0) -> dict:
    return store(*(record(f"{prefix} {number}", days) for number in range(count)))


def write(path: Path, document) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=2))
    return path


def contents(path: Path) -> list:
    document = json.loads(path.read_bytes()) if path.exists() else []
    return [each.get("content") for each in (document.values() if isinstance(document, dict) else document)]


def snapshot(root: Path) -> dict:
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in root.rglob("*") if path.is_file()}

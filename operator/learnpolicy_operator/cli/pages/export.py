"""An export as one page for the person."""

import re
import sqlite3
import sys
from collections.abc import Iterable
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from learnpolicy_operator.cli.pages.collection import Collection
from learnpolicy_operator.cli.pages.passages import NotText, passages
from learnpolicy_operator.cli.pages.rendering import rendered
from learnpolicy_operator.cli.terminal.errors import CommandError

_NOT_TEXT = "A damaged record that is not text; the export as JSON Lines has it"
_ASIDE = re.compile(r" \([^()]*\)")
_PATH = re.compile(r"[^\s,]*(?:[/\\]|\w\.\w)[^\s,:]*")
_HASH = re.compile(r"[0-9a-f]{8,}")


def write(
    rows: Iterable[dict[str, Any]], unread: list[tuple[str, str]], users: list[str], reference: str | None
) -> None:
    """To standard output. `unread` has a workload and a cause for each gap, and is whole once `rows` has ended."""
    try:
        with closing(Collection()) as collection:
            for row in rows:
                workload = row.get("workload", "")
                try:
                    for passage in passages(row):
                        collection.add(passage, _service(workload), _origin(row))
                except (NotText, RecursionError):
                    unread += [(workload, _NOT_TEXT)] * ((workload, _NOT_TEXT) not in unread)
            gaps = sorted({(_service(workload), _for_the_person(what)) for workload, what in unread})
            values = {"users": users, "reference": reference, "now": datetime.now(UTC), "gaps": gaps}
            sys.stdout.buffer.writelines(rendered("pages/export.html", collection=collection, **values))
    except sqlite3.OperationalError as error:
        advice = "set TMPDIR to a directory with room for the export"
        raise CommandError(f"the page could not be sorted in a temporary file ({error}); {advice}") from None


def _origin(row: dict[str, Any]) -> str:
    record = row.get("record")
    session = record.get("part") or record.get("session_id") if isinstance(record, dict) else None
    return f"{row.get('store')} {session} {row.get('place') if row.get('state') == 'file' else ''}"


def _service(workload: str) -> str:
    """shop/Deployment/support becomes "support (shop)"."""
    parts = workload.split("/")
    return f"{parts[2]} ({parts[0]})" if len(parts) == 3 else "The archive" * bool(workload)


def _for_the_person(what: str) -> str:
    """Without the advice to the operator, and without paths and hashes. A file may be named after somebody else."""
    plain = _HASH.sub("…", _PATH.sub("a storage location", _ASIDE.sub("", what).partition("; ")[0]))
    return plain[:1].upper() + plain[1:]

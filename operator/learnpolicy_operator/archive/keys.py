"""The layout of the bucket, which docs/archive.md describes."""

import hashlib
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime
from urllib.parse import quote, unquote

from learnpolicy_operator.api.policy import S3
from learnpolicy_operator.api.task import Origin, prefix_parts

LAYOUT = "v1"
SHARED = "shared"
"""The user key of stores with no single owner. It cannot be mistaken for a SHA-256."""
RECEIPTS = "_receipts/"
RECENT = "_recent.json"
"""It sorts just after the receipts, so listings that skip those skip its versions too."""
ERASURE_NOTICE = "_recent_erasure"
"""It changes with each erasure, and sorts beside RECENT for the same reason."""
HOLDS = "_holds/"
CLAIM = "_claim.json"
DAY = 86_400

_OBJECT = re.compile(r"([^/_][^/]*)/([^/]+)/([^/]+)/([^/]+)/(\d{4}-\d\d-\d\d)/([0-9a-f]{64})\.jsonl\.gz")


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def segment(text: str) -> str:
    """Text as exactly one part of a key, whatever it holds."""
    quoted = quote(text, safe="", errors="surrogateescape")
    return quoted if quoted.strip(".") else quoted.replace(".", "%2E") or "%"


def text_of(part: str) -> str:
    return unquote(part, errors="surrogateescape")


def layout_prefix(s3: S3) -> str:
    return "/".join([*prefix_parts(s3), LAYOUT, ""])


def workload_prefix(s3: S3, origin: Origin) -> str:
    return f"{layout_prefix(s3)}{segment(origin.cluster)}/{segment(origin.namespace)}/{segment(origin.workload)}/"


def day_of(seconds: float) -> date:
    return datetime.fromtimestamp(seconds, UTC).date()


@dataclass(frozen=True)
class ObjectVersion:
    key: str
    id: str | None = None
    """None where the server keeps no versions."""
    deleted: bool = False
    """A delete marker, which has no content."""


@dataclass(frozen=True)
class ObjectKey:
    """The key of a shipped object below its workload's prefix. The parts are as they stand in the key."""

    user: str
    volume: str
    scope: str
    store: str
    day: date
    digest: str
    """The SHA-256 of the uncompressed content, which no change of compressor alters."""

    def __str__(self) -> str:
        return f"{self.user}/{self.volume}/{self.scope}/{self.store}/{self.day}/{self.digest}.jsonl.gz"

    @staticmethod
    def parse(key: str) -> "ObjectKey | None":
        """None for anything that we did not ship, which is then never touched."""
        if not (match := _OBJECT.fullmatch(key)):
            return None
        user, volume, scope, store, day, content = match.groups()
        try:
            return ObjectKey(user, volume, scope, store, date.fromisoformat(day), content)
        except ValueError:
            return None

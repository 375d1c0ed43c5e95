"""What the command line and a reader say to each other. A *reader* is a short-lived pod.

The command line starts `job.answer` in the reader and writes one `Question` to its standard input, so that a user id
is in no pod spec, URL or log. The answer is one `Frame` on each line. It is whole only if its last frame has `end`.

Only `forget` changes anything, and only its reader has the volume mounted for writing.
"""

from typing import Any, Literal

from learnpolicy_operator.api.base import GROUP, Model
from learnpolicy_operator.api.chain import Head
from learnpolicy_operator.api.task import Origin, Task

READER_LABEL = f"{GROUP}/reader"
HEARTBEAT_SECONDS = 10
"""A reader sends an empty frame this often, so that a slow search can be told from a lost connection."""


class Question(Model):
    verb: Literal["export", "audit", "facts", "forget", "status"]
    """export gives a row for each record of `user`. audit gives one row for each workload, which is its `Audit`.

    facts gives a row for each `Remembered` of `user`. forget evicts those that have one of `keys`, gives the row
    {"evicted": <count>}, and then answers as facts does.

    status gives one row: a `Result` that has only the pods' reports and the waiting messages.
    """
    task: Task
    """If it names no workload, the reader answers for every workload that has a prefix in the task's buckets."""
    user: str = ""
    aliases: list[str] = []
    """For an export: the person's other ids. Each row then has the field `user`."""
    keys: list[str] = []
    verify: bool = False
    visited: list[str] = []
    """The URLs of the bucket prefixes that other readers have answered for."""
    heads: dict[str, list[Head]] | None = None
    """For a task that names no workload: the controller's heads of those that have no reader, by namespace/workload."""


class End(Model):
    rows: int
    """How many were sent."""
    aliases: int = 0
    """How many were searched for. A reader of an earlier release ignores them."""
    visited: list[str] = []
    """The URLs of the bucket prefixes that this answer has read."""
    directories: list[str] = []
    """Where the agent's processes say that they keep data, as they see it."""


class Frame(Model):
    row: dict[str, Any] | None = None
    unread: str | None = None
    """Something that could not be read. It holds no content and no user id."""
    origin: Origin | None = None
    """The workload that the row or the failure belongs to, if the task names none."""
    progress: str | None = None
    end: End | None = None

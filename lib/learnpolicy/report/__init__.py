"""What each process has seen, left in the data directories for Jobs to read."""

from learnpolicy.report.reading import ATTACHED, DIRECTORY, STALE_AFTER, WAITING, Place, Report, read
from learnpolicy.report.recording import (
    count_evictions,
    count_flush,
    count_given_up,
    count_overdue,
    count_recall,
    finish,
    note,
    note_agent,
    note_failing,
    note_hook,
    note_place,
    note_version,
    start,
    write,
)

__all__ = [
    "ATTACHED",
    "DIRECTORY",
    "STALE_AFTER",
    "WAITING",
    "Place",
    "Report",
    "count_evictions",
    "count_flush",
    "count_given_up",
    "count_overdue",
    "count_recall",
    "finish",
    "note",
    "note_agent",
    "note_failing",
    "note_hook",
    "note_place",
    "note_version",
    "read",
    "start",
    "write",
]

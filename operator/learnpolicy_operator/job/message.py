"""Fits a result into a termination message. The kubelet cuts a longer one, which would leave it unreadable."""

from typing import Any

from learnpolicy_operator.api.result import MAX_ATTACH_FAILURES, Result

MAX_BYTES = 4096
_NEVER_CUT = ("oldestEntry", "oldestArchived", "head", "heldBy", "emptyBuckets", "cutoff", "volume", "unmatched")
# The controller looks these names up, so a list may lose items, and no item may lose letters.
_WHOLE_NAMES = ("found", "absentDatabases")
# Each names a guarantee that is not kept, and one that was dropped would look kept.
_KEPT_ITEMS = {"attachFailures": MAX_ATTACH_FAILURES}


def termination_message(result: Result) -> bytes:
    """Texts and lists are shortened until it fits. Counts stay, and no list that had something becomes empty."""
    document: dict[str, Any] = result.model_dump(mode="json", exclude_defaults=True) | {"format": result.format}
    # Whether to retry is read from the problems, so those that say so must be the last to go.
    document.get("problems", []).sort(key=lambda problem: not problem.get("retry"))
    for items, letters in ((32, 1024), (8, 300), (4, 200), (2, 120), (1, 60), (1, 24)):
        shortened = Result.model_validate(_shorten(document, items, letters))
        message = shortened.model_dump_json(exclude_unset=True).encode()
        if len(message) <= MAX_BYTES:
            return message
    del document["reports"]
    return termination_message(Result.model_validate(document))


def _shorten(value: Any, items: int, letters: int) -> Any:
    if isinstance(value, dict):
        return {
            key: item
            if key in _NEVER_CUT
            else _shorten(item, _KEPT_ITEMS.get(key, items), MAX_BYTES if key in _WHOLE_NAMES else letters)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_shorten(item, items, letters) for item in value[:items]]
    if isinstance(value, str):
        text = value.encode(errors="replace").decode()
        return text if len(text) <= letters else text[: letters - 3] + "..."
    return value

"""Checks what the options say, by the rules of the resources that they stand for."""

from datetime import UTC, datetime

from pydantic import TypeAdapter, ValidationError

from learnpolicy_operator.api.request import MAX_ALIASES, MAX_REFERENCE, UserId
from learnpolicy_operator.cli.terminal.errors import UsageError


def user_ids(texts: list[str]) -> list[str]:
    """An id that is given twice is refused, since another was probably meant."""
    if repeated := next((text for position, text in enumerate(texts) if text in texts[:position]), None):
        raise UsageError(f"--user: {repeated!r} is given twice; give each id once")
    if len(texts) > MAX_ALIASES + 1:
        raise UsageError(f"--user: a request takes at most {MAX_ALIASES + 1} ids; make another for the rest")
    return list(map(_user_id, texts))


def reference(text: str | None) -> str | None:
    if text and len(text) > MAX_REFERENCE:
        raise UsageError(f"--reference: it has {len(text):,} characters, and may have at most {MAX_REFERENCE}")
    if text and text.encode(errors="replace").decode() != text:
        raise UsageError("--reference: it has bytes that are not UTF-8")
    return text or None


def one_user_id(texts: list[str] | None) -> str | None:
    if texts and len(texts) > 1:
        raise UsageError("this command takes one --user; run it once for each id")
    return _user_id(texts[0]) if texts else None


def _user_id(text: str) -> str:
    try:
        return TypeAdapter(UserId).validate_python(text)
    except ValidationError as error:
        raise UsageError(f"--user: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None


def store(name: str | None) -> str | None:
    if name is None:
        return None
    from learnpolicy_operator.backends.registry import STORE_KINDS  # Slow, and few commands need it.

    if name not in STORE_KINDS:
        raise UsageError(f"--store: there is no store {name!r}; choose one of {', '.join(STORE_KINDS)}")
    return name


def moment(text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        parsed = datetime.fromisoformat(text.strip())
    except ValueError:
        raise UsageError(f"--evicted-after: write {text!r} as 2026-03-01 or 2026-03-01T12:00:00Z") from None
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def one_way_to_choose(fact_id: list[str] | None, text: list[str] | None) -> tuple[str | None, str | None]:
    """They are lists so that a second one is refused, and does not silently replace the first."""
    given = [*(fact_id or ()), *(text or ())]
    if len(given) != 1:
        raise UsageError("give one --id or one --matching; `learnpolicy facts` lists the facts and their ids")
    if not given[0].strip():
        raise UsageError("--id and --matching must not be empty; `learnpolicy erase` removes all of a person's data")
    return (given[0], None) if fact_id else (None, given[0])

"""Which messages are past their time, in whole turns, and how they are cut into batches."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

BATCH_ROWS = 2000
BATCH_BYTES = 4 << 20


class Sized(NamedTuple):
    id: str
    size: int


def expired_turns(messages: Iterable[tuple[object, ...]]) -> Iterator[list[Sized]]:
    """Each row is (session, owner, role, is expired, id, size), sorted by session, owner and time.

    A turn is a user's message and all that follows it until their next. It goes only once all of it has expired.
    Before the first user's message, a turn is a message and the tool results that follow it.
    """
    turn: list[Sized] = []
    thread, asked, all_expired = None, False, True
    for session, owner, role, expired, key, size in messages:
        is_new_thread = (session, owner) != thread
        if is_new_thread or role == "user" or not (asked or role == "tool"):
            if turn and all_expired:
                yield turn
            turn, all_expired = [], True
            thread, asked = (session, owner), role == "user"
        all_expired = all_expired and bool(expired)
        if all_expired:
            turn.append(Sized(key, size))  # type: ignore[arg-type]
    if turn and all_expired:
        yield turn


def batches(groups: Iterable[list[Sized]]) -> Iterator[list[Sized]]:
    """Whole groups, up to the group that reaches a batch's limit."""
    batch: list[Sized] = []
    size = 0
    for group in groups:
        batch += group
        size += sum(row.size for row in group)
        if len(batch) >= BATCH_ROWS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def portions(rows: Iterable[Sized]) -> Iterator[list[str]]:
    """The ids, as many at a time as may be read at once."""
    return ([row.id for row in batch] for batch in batches([row] for row in rows))


def planned(groups: Iterable[list[Sized]]) -> Iterator[list[Sized]]:
    """Batches, all made before the first is given, so that the query behind them holds nothing while they are used.

    They wait in a file with no name, so neither memory nor the number of scans grows with the table.
    """
    with tempfile.TemporaryFile("w+") as plan:
        plan.writelines(json.dumps(batch) + "\n" for batch in batches(groups))
        plan.seek(0)
        for line in plan:
            yield [Sized(*row) for row in json.loads(line)]

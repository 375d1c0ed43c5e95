"""`learnpolicy facts` and `learnpolicy forget`. A message or a text to match never leaves this process."""

import sys
import time
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from learnpolicy.fact import Fact
from learnpolicy.recall import section
from learnpolicy.recall.ranker import Ranker, best_first
from learnpolicy.retention import Limits
from learnpolicy_operator.api.applied import Applied
from learnpolicy_operator.cli.commands.memories import Listed, Memories
from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.cli.terminal.errors import DONE, FAILED, CommandError

_REACHED = "in file or sqlite memory"


def facts(memories: Memories, message: str | None, *, as_json: bool) -> int:
    reading, settings = memories.read(), memories.effective.settings
    found = sorted((each for each in reading.entries if each.remembered.kind == "fact"), key=_in_order)
    by_memory = [list(group) for _, group in groupby(found, _memory_of)]
    rows = [
        row
        for each in by_memory
        for row in (map(_row, each) if message is None else _recalled(each, message, settings))
    ]
    if as_json:
        output.print_json({"facts": rows, "outOfReach": reading.unread})
    else:
        columns = (
            "id",
            "said",
            *["score"] * (message is not None),
            *["volume", "place"] * (len(by_memory) > 1),
            "text",
        )
        _print_table(rows, columns)
    if not found:
        output.note(f"No fact of {memories.user!r} was found {_REACHED}. {output.HOW_USERS_ARE_NAMED}")
    elif message is not None:
        output.note(f"{len(rows):,} of {len(found):,} facts are recalled in {settings.recall.max_tokens:,} tokens.")
        if not settings.recall.enabled:
            output.warn("recall is off under this policy, so the agent is given none of them")
    if waiting := sum(each.remembered.kind == "waiting" for each in reading.entries):
        output.note(f"Messages that wait to be flushed: {waiting:,}.")
    return _name_unread(reading.unread)


def _recalled(entries: Sequence[Listed], message: str, settings: Applied) -> Iterator[dict[str, Any]]:
    """What recall takes from one memory, whose facts are given oldest first. The best comes first."""
    cutoff = Limits(max_age_days=settings.max_age_days).created_before(time.time())
    current = [each for each in entries if each.remembered.said_at >= cutoff and each.remembered.text]
    stored = [Fact(it.text, it.said_at, key=at, cues=it.cues) for at, (_, it) in enumerate(current)]
    scores = Ranker().scores([fact.with_cues for fact in stored], message)
    order = best_first(scores)
    candidates = ((stored[at], scores[at]) for at in order)
    chosen = {fact.key for fact in section.choose(candidates, settings.recall.max_tokens)}
    return (_row(current[at]) | {"score": round(scores[at], 2)} for at in order if at in chosen)


def forget(memories: Memories, fact_id: str | None, text: str | None, *, yes: bool, as_json: bool) -> int:
    before = memories.read()
    chosen = sorted(_selected(before.entries, fact_id, text), key=_in_order)
    rows, evicted, unread = list(map(_row, chosen)), 0, before.unread
    if not (as_json and yes):
        _print_table(rows, ("kind", "id", "said", "text"), to_stderr=as_json)
    if chosen:
        if memories.effective.audit:
            raise CommandError("no policy in Enforce mode covers this data, so nothing was changed")
        for what in () if yes else unread:
            output.warn(f"out of reach: {what}")
        output.confirm(
            f"This moves {output.entries(len(chosen))} of {memories.user!r} to the archive. Forget?", yes=yes
        )
        after = memories.forget(chosen)
        evicted, unread = after.evicted, list(dict.fromkeys([*unread, *after.unread]))
        # A flush may have made a fact of a waiting message since it was shown.
        if left := _selected(after.entries, fact_id, text):
            unread.append(f"What still matches ({len(left):,}); run the command again")
    if as_json:
        output.print_json({"matched": rows, "evicted": evicted, "outOfReach": unread})
    elif not chosen:
        print(f"Nothing matched {_REACHED}, so nothing was changed.")
    else:
        print(f"Evicted {output.entries(evicted)}. Only a restore with --id brings one back.")
    return _name_unread(unread)


def _selected(entries: Sequence[Listed], fact_id: str | None, text: str | None) -> list[Listed]:
    """What is named or has the text, with the turns that those facts rest on. A waiting turn goes whole."""
    if text is None:
        named = [each for each in entries if (each.remembered.kind, each.remembered.id) == ("fact", fact_id)]
    else:
        named = [each for each in entries if _folded(text) in _folded(each.remembered.text)]
    keys = {each.remembered.key for each in named}
    turns = {turn for _, it in named if it.kind == "fact" for turn in it.turn.split()}
    begun = {each.remembered.begun_by for each in named} - {""}
    return [
        each
        for each in entries
        if (it := each.remembered).key in keys or it.begun_by in begun or (it.kind != "fact" and it.turn in turns)
    ]


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _memory_of(entry: Listed) -> tuple[str, str]:
    return entry.volume, entry.remembered.place


def _in_order(entry: Listed) -> tuple[str, tuple[str, str], float]:
    return entry.remembered.kind, _memory_of(entry), entry.remembered.said_at


def _row(entry: Listed) -> dict[str, Any]:
    it = entry.remembered
    said = f"{datetime.fromtimestamp(it.said_at, UTC):%Y-%m-%dT%H:%M:%SZ}" if it.said_at else None
    where = {"volume": entry.volume or None, "place": it.place}
    return {"kind": it.kind, "id": it.id, "said": said, "text": it.text, **where}


def _print_table(rows: Sequence[dict[str, Any]], columns: Sequence[str], *, to_stderr: bool = False) -> None:
    cells = [["-" if row[name] is None else output.plain(str(row[name])) for name in columns] for row in rows]
    for line in output.table([[name.upper() for name in columns], *cells]) if rows else ():
        print(line, file=sys.stderr if to_stderr else sys.stdout, flush=True)


def _name_unread(unread: Sequence[str]) -> int:
    sys.stdout.flush()
    for what in unread:
        output.error(f"out of reach: {what}")
    return FAILED if unread else DONE

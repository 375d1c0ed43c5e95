"""What commands print and ask. Results go to standard output, and all else to standard error."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from learnpolicy_operator.cli.terminal.errors import DONE, FAILED, CommandError, UsageError

if TYPE_CHECKING:
    from learnpolicy_operator.api.result import Result

REDRAW_SECONDS = 0.1
HOW_USERS_ARE_NAMED = "The id must be exact. A bot's users are <platform>:<id>, such as telegram:4711."


def plain(text: str) -> str:
    """A name from a volume or a cluster must not be able to move the cursor or forge a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def note(text: str) -> None:
    print(plain(text), file=sys.stderr)


def warn(text: str) -> None:
    note(f"warning: {text}")


def error(text: str) -> None:
    note(f"error: {text}")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def entries(count: int) -> str:
    return f"{count:,} {'entry' if count == 1 else 'entries'}"


def ids(users: Sequence[str]) -> str:
    return " and ".join(map(repr, users))


def no_such_user(user: str | None = None) -> str:
    return f"no data was found for {'that id' if user is None else repr(user)}. {HOW_USERS_ARE_NAMED}"


def name_unmatched(users: Iterable[str]) -> None:
    for user in users:
        warn(no_such_user(user))


def print_result(result: "Result", action: str, *, as_json: bool) -> int:
    """Returns the exit code."""
    if as_json:
        print_json(result.wire())
    else:
        for line in describe(result, action):
            print(plain(line))
        for problem in result.problems:
            error(f"{problem.message} ({problem.reason})")
    if hold_failure := result.hold_failure if action == "prune" else None:
        error(f"{hold_failure} (AttachFailed)")
    unfinished = action != "prune" and (result.out_of_reach or result.refused or (result.held and action == "erase"))
    return FAILED if result.problems or result.outcome != "Succeeded" or unfinished or hold_failure else DONE


def describe(result: "Result", action: str) -> Iterator[str]:
    from learnpolicy_operator.verdicts import may_come_back

    if result.dry_run:
        yield "Dry run: nothing was changed. This is what would be done."
    if result.already_done:
        yield "This request has run before. Its receipt says:"
    for name, value in _rows(result, action):
        yield f"{name:<14}{value}"
    if result.erased_again:
        yield f"{'Erased again':<14}{entries(result.erased_again)} that had come back after an erasure"
    if result.volume and result.volume.went_back:
        yield f"{result.volume.went_back.described}."
    if result.not_found:
        yield f"Nothing matched: {no_such_user()}" if action == "erase" else "No archived entry matched."
    if result.held and action != "restore":
        stopped = "The erasure waits" if action == "erase" else "Nothing is purged"
        yield f"A legal hold is in force. {stopped} until the policy that placed it says legalHold: false."
    if action == "erase" and (risk := may_come_back([result])):
        yield f"{risk}."
    for what in result.out_of_reach:
        yield f"Out of reach: {what}"


def _rows(result: "Result", action: str) -> Iterator[tuple[str, str]]:
    reasons = ", ".join(f"{reason} {count:,}" for reason, count in sorted(result.evicted.items()))
    evicted = entries(sum(result.evicted.values())) + (f" ({reasons})" if reasons else "")
    if action == "erase":
        yield "Erased", entries(result.erased)
    elif action == "restore":
        yield "Restored", entries(result.restored)
        if result.refused:
            yield "Refused", f"{entries(result.refused)}, past maxAgeDays"
        if result.evicted:
            yield "Displaced", f"{entries(sum(result.evicted.values()))}, now archived"
    else:
        yield "Stores", f"{result.stores:,}, with {entries(result.entries)} left"
        if result.waiting_messages:
            yield "Waiting", waiting(result.waiting_messages, result.oldest_waiting_seconds)
        yield "Evicted", evicted
        yield "Shipped", entries(result.shipped)
        yield "Purged", purged(result)
        yield "Archived", f"{entries(result.archived)} on the volume"
        if result.quarantined:
            yield "Quarantined", f"{result.quarantined:,} (*.corrupt)"


def waiting(messages: int, oldest_seconds: int) -> str:
    return f"{messages:,} to be flushed, the oldest for {oldest_seconds // 60:,} min"


def purged(result: "Result") -> str:
    files = f", and quarantined or temporary files: {result.removed_files:,}" if result.removed_files else ""
    return entries(result.purged) + files


def confirm(question: str, *, yes: bool) -> None:
    """Returns only if the answer is yes."""
    if yes:
        return
    print(f"{plain(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline() if sys.stdin else ""):
        print(file=sys.stderr)
        raise UsageError("there is nobody to ask, so nothing was changed; pass --yes to go ahead")
    if answer.strip().lower() not in ("y", "yes"):
        raise CommandError("cancelled; nothing was changed")


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A line that says what is going on, on a terminal only. One that says "5 of 20" gets a bar."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.spinner import Spinner
    from rich.table import Table
    from rich.text import Text

    spinner, drawn_at = Spinner("dots"), 0.0
    console = Console(stderr=True, soft_wrap=True)
    # Results that go to the terminal too are printed above the line, which would otherwise overwrite them.
    with Live(spinner, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as live:

        def show(text: str) -> None:
            nonlocal drawn_at
            spinner.text = Text(text)
            if time.monotonic() - drawn_at > REDRAW_SECONDS:
                drawn_at = time.monotonic()
                line = Table.grid(padding=(0, 1))
                counts = re.search(r"([\d,]+) of ([\d,]+)", text)
                done, total = (int(count.replace(",", "")) for count in counts.groups()) if counts else (0, 0)
                line.add_row(spinner, ProgressBar(total, done, width=30) if total else "")
                live.update(line, refresh=True)

        yield show

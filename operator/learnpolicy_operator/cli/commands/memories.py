"""Puts the questions of `facts` and `forget`: to a directory in this process, or to a workload through readers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from learnpolicy_operator.api.facts import Remembered
from learnpolicy_operator.api.reading import Question
from learnpolicy_operator.cli.local.orders import Local, settings, task_for
from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.cli.terminal.where import Where
from learnpolicy_operator.resolve import Effective


class Listed(NamedTuple):
    volume: str
    """Empty with no cluster."""
    remembered: Remembered


@dataclass
class MemoryListing:
    entries: list[Listed] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    evicted: int = 0

    def add(self, volume: str, row: dict[str, Any] | None, unread: str | None) -> None:
        try:
            if row and "evicted" in row:
                self.evicted += int(row["evicted"])
            elif row:
                self.entries.append(Listed(volume, Remembered.model_validate(row)))
        except (ValueError, TypeError):
            unread = "the reader's answer cannot be understood"
        if unread and unread not in self.unread:
            self.unread.append(unread)


@dataclass(frozen=True)
class Memories:
    user: str
    effective: Effective
    ask: Callable[[Literal["facts", "forget"], Sequence[Listed]], MemoryListing]

    def read(self) -> MemoryListing:
        return self.ask("facts", ())

    def forget(self, entries: Sequence[Listed]) -> MemoryListing:
        """The reading has what is left on the volumes that had these entries."""
        return self.ask("forget", entries)


@contextmanager
def in_directories(local: Local, user: str) -> Iterator[Memories]:
    from learnpolicy_operator.job.answer import answer

    task = task_for(local, "erase")

    def ask(verb: Literal["facts", "forget"], chosen: Sequence[Listed]) -> MemoryListing:
        reading = MemoryListing()
        if not task.paths:
            reading.add("", None, "The agent's files; say where they are with --data")
        with output.progress() as show:
            for frame in answer(Question(verb=verb, task=task, user=user, keys=_keys(chosen)), show):
                reading.add("", frame.get("row"), frame.get("unread"))
        return reading

    yield Memories(user, settings(local.policy), ask)


@contextmanager
def of_workload(name: str, where: Where, user: str) -> Iterator[Memories]:
    from learnpolicy_operator.cli.remote import readers, sources, targets
    from learnpolicy_operator.cli.remote.connection import connected

    with connected(where) as (kube, namespace):
        target = targets.named(kube, namespace, name)
        plan = sources.of(target.view, target.key)

        def to_change(chosen: Sequence[Listed]) -> sources.Plan:
            (source,) = sources.of(target.view, target.key, writable=True).workloads
            volumes = {entry.volume for entry in chosen}
            having = [at for at in source.readers if at.task.origin.volume in volumes]
            return sources.Plan([replace(source, readers=having)])

        def ask(verb: Literal["facts", "forget"], chosen: Sequence[Listed]) -> MemoryListing:
            reading, asked = MemoryListing(), to_change(chosen) if verb == "forget" else plan
            with (
                output.progress() as show,
                closing(readers.read(kube, asked, verb=verb, user=user, keys=_keys(chosen), progress=show)) as answers,
            ):
                for each in answers:
                    reading.add(each.volume, each.row, each.unread)
            return reading

        yield Memories(user, plan.workloads[0].effective, ask)


def _keys(entries: Sequence[Listed]) -> list[str]:
    return [entry.remembered.key for entry in entries]

"""What the flush stores with a real small model."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.conversations import CONVERSATIONS, Conversation
from benchmarks.corrections import CORRECTIONS, WISHES
from benchmarks.figures import Figure, none
from tests.support.llama import llama_server
from tests.support.program import Program

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

NEW_AGENT = """
    from praisonaiagents import MemoryConfig
    agent = new_agent(MemoryConfig(user_id=user, backend="sqlite"), llm="smollm2")
"""
PLANT = """
    for text in planted:
        agent._memory_instance.store_long_term(text, {"source": "pre_compaction_flush", "user_id": user})
"""
FLUSH = """
    from praisonaiagents.compaction import run_pre_compaction_flush_sync
    before = set(long_term(agent))
    messages = [{"role": "assistant" if n % 2 else "user", "content": text} for n, text in enumerate(turns)]
    result = run_pre_compaction_flush_sync(agent, messages, {"timeout_seconds": 900})
    result.completed, [text for text in long_term(agent) if text not in before]
"""


class Flushed(NamedTuple):
    conversation: Conversation
    completed: bool
    records: list[str]

    @property
    def found(self) -> int:
        return sum(any(matches(label, record) for record in self.records) for label in self.conversation.facts)

    @property
    def wrong(self) -> int:
        return sum(not any(matches(label, record) for label in self.conversation.facts) for record in self.records)

    @property
    def leaked(self) -> bool:
        return bool(self.conversation.secret) and any(self.conversation.secret in text for text in self.records)


def matches(label: str, record: str) -> bool:
    return all(re.search(pattern, record, re.IGNORECASE) for pattern in label.split(" & "))


def flush_each(directory: Path) -> list[Flushed]:
    directory.mkdir()
    flushes: list[Flushed] = []
    with (
        llama_server(MODEL, directory) as url,
        Program(directory, env={"OPENAI_BASE_URL": url}) as program,
    ):
        for number, conversation in enumerate(CONVERSATIONS, 1):
            # After a failure, an agent would send those turns again with the next conversation's.
            if not flushes or not flushes[-1].completed:
                program.run(NEW_AGENT, user=f"user{number}")
            flushes.append(last := Flushed(conversation, *program.run(FLUSH, turns=conversation.turns)))
            print(number, "completed" if last.completed else "failed", last.records, flush=True)
    return flushes


def corrections(directory: Path) -> Figure:
    """It is shown the facts that bear on its turns only while it uses tools."""
    directory.mkdir()
    right = unrelated = 0
    with llama_server(MODEL, directory) as url, Program(directory, env={"OPENAI_BASE_URL": url}) as program:
        for number, (old, said) in enumerate(trials := [*CORRECTIONS[:3], *WISHES]):
            program.run(NEW_AGENT, user=f"user{number}")
            program.run(PLANT, planted=(planted := [old, "The user plays the cello", "The user was born in May"]))
            program.run(FLUSH, turns=[said, "Noted."])
            kept = program.run("facts(agent)")
            right, unrelated = right + (old not in kept), unrelated + len(set(planted[1:]) - set(kept))
    measured = f"{right} of {len(trials)} corrections and wishes to forget were obeyed"
    return none("Unrelated facts evicted", measured, unrelated)


def measure(directory: Path) -> Iterator[Figure]:
    yield corrections(directory / "corrections")
    flushes = flush_each(directory / "facts")
    found, leaked, wrong, completed = (
        sum(getattr(flush, name) for flush in flushes) for name in ("found", "leaked", "wrong", "completed")
    )
    facts = sum(len(conversation.facts) for conversation in CONVERSATIONS)
    yield Figure("Facts stored", f"{found} of {facts}", f"{found / facts:.0%}", "80%", found >= 0.8 * facts)
    yield none("Secrets stored", f"{leaked} of {sum(bool(each.secret) for each in CONVERSATIONS)}", leaked)
    records = sum(len(flush.records) for flush in flushes)
    share = wrong / max(records, 1)
    yield Figure("Wrong facts", f"{wrong} of {records}", f"{share:.0%}", "at most 12%", share <= 0.12)
    share = completed / len(flushes)
    yield Figure("Flushes that completed", f"{completed} of {len(flushes)}", f"{share:.0%}", "none set", True)

"""What remembering costs an agent: model calls, time for each turn, and memory."""

import contextlib
import json
import random
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, within
from tests.support.model_server import ModelServer, Reply, script
from tests.support.program import Program

AGENT = """
    def again(user="alice", **options):
        agent = new_agent({"backend": backend, "user_id": user}, **options)
        agent.execution.max_context_tokens = 3000
        return agent

    def timed(work, *arguments):
        started = time.perf_counter()
        assert work(*arguments)
        return time.perf_counter() - started
"""


@contextlib.contextmanager
def started(directory: Path, backend: str) -> Iterator[tuple[Program, ModelServer]]:
    directory.mkdir()
    set_policy(directory)
    with ModelServer() as model:
        env = {"OPENAI_BASE_URL": model.url, "LEARNPOLICY_FILE": str(directory / "policy.json")}
        with Program(directory, env=env) as program:
            program.run(AGENT, backend=backend)
            yield program, model


def set_policy(directory: Path, **settings: object) -> None:
    (directory / "policy.json").write_text(json.dumps({"format": 1, "flush": {}, **settings}))


def measure(directory: Path) -> Iterator[Figure]:
    yield full_window(directory / "window")
    yield short_conversations(directory / "short")
    yield recall_alone(directory / "linear")
    yield many_users(directory / "users")


def full_window(directory: Path) -> Figure:
    with started(directory, "file") as (program, model):
        program.run("agent = again()")
        for number in range(45):
            if number == 45 - 24:
                model.exchanges.clear()
            program.run("agent.chat(f'My item{n} is {n}. {FILLER[:300]}'); settle()", n=number)
        assert "The user's item20 is 20" in program.run("facts(agent)")
    return calls("with a full window", len(model.flushes), 24, 0.35)


def short_conversations(directory: Path) -> Figure:
    with started(directory, "file") as (program, model):
        program.run("""
            agent = again("support-bot")
            for number in range(100):
                with speaking(f"user{number % 20}"):
                    agent.chat(f"My item{number} is {number}.")
            drain()
        """)
    return calls("in conversations of five turns", len(model.flushes), 100, 0.2)


def calls(when: str, flushes: int, turns: int, target: float) -> Figure:
    what, each = f"Flush calls for each turn, {when}", flushes / turns
    return Figure(what, f"{flushes} in {turns} turns", f"{each:.2f}", f"at most {target}", each <= target)


def sentences(count: int) -> tuple[list[str], list[str]]:
    """Facts made of words whose frequencies follow Zipf's law, and questions made likewise."""
    chance = random.Random(count)
    words = ["".join(chance.choices("etaoinshrdlucmfwypvbgk", k=chance.randint(3, 9))) for _ in range(8000)]
    weights = list(accumulate(1 / (rank + 10) for rank in range(len(words))))

    def sentence(length: int) -> str:
        return " ".join(chance.choices(words, cum_weights=weights, k=length))

    return [f"The user {sentence(10)}" for _ in range(count)], [f"What about {sentence(8)}?" for _ in range(60)]


def planting(facts: list[str]) -> Reply:
    """A flush's reply to "Hello." Each fact has eight cues, which are the words of another."""
    cues = [fact.split()[2:10] for fact in reversed(facts)]
    offered = [{"text": fact, "quote": "Hello", "cues": each} for fact, each in zip(facts, cues, strict=True)]
    return Reply(calls=[("store_memory", {"facts": offered})])


def plant(program: Program, model: ModelServer, user: str, count: int) -> list[str]:
    """Returns the questions."""
    facts, questions = sentences(count)
    for at in range(0, count, 500):
        model.answer_flushes(planting(facts[at : at + 500]))
        assert program.run("flush(again(user), f'Hello. It is {time.time()}.')", user=user)["completed"]
    model.script = script
    return questions


def recall_alone(directory: Path) -> Figure:
    """The two sizes by turns, so that both meet the machine in the same state."""
    with started(directory, "sqlite") as (program, model):
        questions = {f"user{count}": plant(program, model, f"user{count}", count) for count in (1000, 10_000)}
        times = program.run(
            """
            from learnpolicy.praisonai.turns import recalling
            from learnpolicy.praisonai.memories.backends import backend_of
            memories = [backend_of(agent, agent._memory_instance) for agent in map(again, questions)]
            from learnpolicy.recall.section import choose
            recall = lambda memory, question: choose(recalling.ranked(memory, question), 500)
            [
                [timed(recall, memory, question) for memory, question in zip(memories, pair)]
                for pair in zip(*questions.values())
            ]
            """,
            questions=questions,
        )
    small, large = map(median, zip(*times, strict=True))
    return within("Recall alone, 10,000 facts against 1,000", large, small, 12)


def many_users(directory: Path) -> Figure:
    with started(directory, "file") as (program, model):
        model.recording = False
        program.run("""
            agent = again("support-bot")
            def serve(first, last):
                for number in range(first, last):
                    with speaking(f"user{number}"):
                        agent.chat(f"My item is {number}. {FILLER}")
                with open("/proc/self/statm") as status:
                    return int(status.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
        """)
        first, *later = (
            program.run(f"serve({a}, {b})") for a, b in ((0, 50), (50, 2500), (2500, 5000), (5000, 10_000))
        )
    grown = [round(size - first) for size in later]
    measured = "growth of {} MiB at 2,500, {} at 5,000 and {} at 10,000".format(*grown)
    return Figure(
        "Resident memory, one Agent and many users", measured, f"{max(grown)} MiB", "under 48 MiB", max(grown) < 48
    )

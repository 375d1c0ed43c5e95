"""What remembering costs an agent: model calls, waiting, time for each turn, and memory."""

import contextlib
import json
import random
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, duration, within
from hack.paths import ROOT
from tests.support.model_server import ModelServer, Reply, Request, script
from tests.support.program import Program

BASELINE = "0a642ae"
"""The last commit whose flush ran inside each compaction."""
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
def started(directory: Path, backend: str, **env: str) -> Iterator[tuple[Program, ModelServer]]:
    directory.mkdir()
    set_policy(directory)
    with ModelServer() as model:
        env |= {"OPENAI_BASE_URL": model.url, "LEARNPOLICY_FILE": str(directory / "policy.json")}
        with Program(directory, env=env) as program:
            program.run(AGENT, backend=backend)
            yield program, model


def set_policy(directory: Path, **settings: object) -> None:
    (directory / "policy.json").write_text(json.dumps({"format": 1, "flush": {}, **settings}))


def measure(directory: Path) -> Iterator[Figure]:
    yield from full_window(directory)
    for backend in ("file", "sqlite"):
        yield from whole_turns(directory / f"turns-{backend}", backend)
    yield recall_alone(directory / "linear")
    yield many_users(directory / "users")


def full_window(directory: Path) -> Iterator[Figure]:
    old = directory / "baseline"
    old.mkdir()
    archive = subprocess.run(["git", "archive", BASELINE, "lib"], cwd=ROOT, check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x", "-C", old], input=archive, check=True)
    calls, waited = talk_slowly(directory / "now")
    calls_then, waited_then = talk_slowly(directory / "then", PYTHONPATH=str(old / "lib/learnpolicy/bootstrap/site"))
    measured = f"against {calls_then:.2f} at `{BASELINE}`"
    yield Figure("Flush calls for each turn, with a full window", measured, f"{calls:.2f}", "at most 0.4", calls <= 0.4)
    measured, share = f"{duration(waited)} against {duration(waited_then)}", waited / waited_then
    yield Figure("Time that 45 turns wait for the flush", measured, f"{share:.1%}", "at most 10%", share <= 0.1)


def talk_slowly(directory: Path, **env: str) -> tuple[float, float]:
    """Flush calls for each of the last 24 turns, and the seconds in which any turn overlapped a flush's request."""
    spans: list[tuple[float, float]] = []

    def slowly(request: Request) -> Reply:
        began = time.time()
        time.sleep(0.3)
        if request.is_flush:
            spans.append((began, time.time()))
        return script(request)

    with started(directory, "file", **env) as (program, model):
        model.script, turns = slowly, []
        program.run("agent = again()")
        for number in range(45):
            began = time.time()
            program.run("agent.chat(f'My item{n} is {n}. {FILLER[:300]}')", n=number)
            turns.append((began, time.time()))
            time.sleep(1)
        assert "The user's item20 is 20" in program.run("facts(agent)")
    waited = sum(max(0, min(end, until) - max(began, since)) for began, end in turns for since, until in spans)
    return sum(since >= turns[-24][0] for since, _ in spans) / 24, waited


def plant(program: Program, model: ModelServer, user: str, count: int) -> list[str]:
    """Flush facts made of words whose frequencies follow Zipf's law. Returns questions made likewise."""
    chance = random.Random(count)
    words = ["".join(chance.choices("etaoinshrdlucmfwypvbgk", k=chance.randint(3, 9))) for _ in range(8000)]

    def sentence(length: int) -> str:
        return " ".join(chance.choices(words, [1 / (rank + 10) for rank in range(len(words))], k=length))

    for _ in range(count // 500):
        model.answer_flushes(
            Reply(calls=[("store_memory", {"facts": [f"The user {sentence(10)}" for _ in range(500)]})])
        )
        assert program.run("flush(again(user), f'Facts at {time.time()}')", user=user)["completed"]
    model.script = script
    return [f"What about {sentence(8)}?" for _ in range(60)]


def whole_turns(directory: Path, backend: str) -> Iterator[Figure]:
    """The same turns on the same memory, with recall on and off by turns."""
    with started(directory, backend) as (program, model):
        questions = plant(program, model, "alice", 1000)
        program.run("agent = again(compaction=False)")
        turns = {"one Agent": "agent.chat", "a new Agent each time": "lambda q: again(compaction=False).chat(q)"}
        for name, turn in turns.items():
            took: dict[bool, list[float]] = {True: [], False: []}
            for number, question in enumerate(questions * 2):
                recalls = bool((number + number // len(questions)) % 2)
                set_policy(directory, recall={"enabled": recalls})
                time.sleep(0.06)  # A policy file that is newer than this is read again at each use.
                took[recalls].append(program.run(f"timed({turn}, question)", question=question))
                assert ("## Recalled memories" in model.prompt) == recalls
            yield within(f"A turn over 1,000 facts on {backend}, {name}", median(took[True]), median(took[False]), 1.2)


def recall_alone(directory: Path) -> Figure:
    """The two sizes by turns, so that both meet the machine in the same state."""
    with started(directory, "sqlite") as (program, model):
        questions = {f"user{count}": plant(program, model, f"user{count}", count) for count in (1000, 10_000)}
        times = program.run(
            """
            from learnpolicy.praisonai import recalling
            from learnpolicy.praisonai.backends import backend_of
            memories = [backend_of(agent, agent._memory_instance) for agent in map(again, questions)]
            [
                [timed(recalling.recall, memory, question, 500) for memory, question in zip(memories, pair)]
                for pair in zip(*questions.values())
            ]
            """,
            questions=questions,
        )
    small, large = map(median, zip(*times, strict=True))
    return within("Recall alone, 10,000 facts against 1,000", large, small, 12)


def many_users(directory: Path) -> Figure:
    with started(directory, "file") as (program, _):
        program.run("""
            agent = again("support-bot")
            def serve(first, last):
                for number in range(first, last):
                    with speaking(f"user{number}"):
                        agent.chat_history = []
                        agent.chat(f"My item is {number}. {FILLER}")
                with open("/proc/self/statm") as status:
                    return int(status.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
        """)
        first, *later = (program.run(f"serve({a}, {b})") for a, b in ((0, 50), (50, 2500), (2500, 5000), (5000, 7500)))
    grown = [round(size - first) for size in later]
    measured = "growth of {} MiB at 2,500, {} at 5,000 and {} at 7,500".format(*grown)
    return Figure(
        "Resident memory, one Agent and many users", measured, f"{max(grown)} MiB", "under 48 MiB", max(grown) < 48
    )

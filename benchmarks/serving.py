"""One Agent behind a real server: what survives its end, what a request costs, and how a long queue drains."""

import contextlib
import http.client
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, duration, within
from benchmarks.remembering import planting, sentences
from hack.waiting import until
from learnpolicy.flush.transcript import Utterance
from learnpolicy.turns.backlog import records
from learnpolicy.turns.backlog_file import BacklogFile
from tests.support.model_server import ModelServer, Reply, Request, script
from tests.support.served import Server

ENDINGS = {"an exit": signal.SIGINT, "SIGTERM": signal.SIGTERM, "`kill -9`": signal.SIGKILL}


def served(directory: Path, model: ModelServer, backend: str = "file", **flush: object) -> Server:
    server = Server("fastapi", directory, model.url, backend=backend)
    server.under_policy(identity={"header": "X-User"}, flush=flush)
    return server


def measure(directory: Path) -> Iterator[Figure]:
    for name, ending in ENDINGS.items():
        yield survival(directory / ending.name, name, ending)
    for backend in ("file", "sqlite"):
        yield from turns(directory / backend, backend)
    yield idle_requests(directory / "idle")
    (small, _), (large, at_once) = (drain(directory / f"drain-{count}", count) for count in (1000, 10_000))
    measured = f"{duration(large)} against {duration(small)}, {at_once} requests at once"
    what, ratio = "Draining 10,000 backlogs, against 1,000", large / small
    yield Figure(what, measured, f"{ratio:.1f}x as long", "at most 12x", ratio <= 12)


def survival(directory: Path, name: str, ending: signal.Signals) -> Figure:
    with ModelServer() as model:
        with served(directory, model) as server:
            for number in range(100):
                server.say(f"user{number % 20}", f"My item{number} is {number}.")
            server.process.send_signal(ending)
            server.process.wait(60)
        at_once = len(re.findall(rb"The user's item\d+", server.facts()))
        with served(directory, model) as server:
            server.say("stranger", "Hello.")
            until(lambda: len(server.waiting()) <= 1, "the flushes")
    saved = len(re.findall(rb"The user's item\d+", server.facts()))
    measured = f"{at_once} by the process itself"
    return Figure(f"Facts saved of 100, after {name}", measured, str(saved), "100", saved == 100)


def by_turns(calls: Sequence[Callable[[str], object]], arguments: Sequence[str]) -> list[float]:
    """The median time of each. They take turns at going first, so that both meet the machine in the same state."""
    times: list[list[float]] = [[] for _ in calls]
    for number, argument in enumerate(arguments):
        for at in sorted(range(len(calls)), reverse=bool(number % 2)):
            started = time.perf_counter()
            calls[at](argument)
            times[at].append(time.perf_counter() - started)
    return list(map(median, times))


def turns(directory: Path, backend: str) -> Iterator[Figure]:
    facts, questions = sentences(1000)
    with ModelServer() as model:
        model.answer_flushes(planting(facts))
        with served(directory / "ours", model, backend, idleSeconds=0.1) as server:
            server.say("alice", "Hello.")
            until(lambda: not server.waiting(), "the facts")
        theirs = {
            "memory/alice/long_term.json": "memory/support/long_term.json",
            "long_term_alice.db": "long_term_support.db",
        }
        stocks_data = directory / "stock/.praisonai"
        for source, target in theirs.items():
            if (server.data / source).exists():
                (stocks_data / target).parent.mkdir(parents=True, exist_ok=True)
                (stocks_data / target).write_bytes((server.data / source).read_bytes())
        for when, flush in (("", script), (", while flushes hang", lambda request: Reply(hang=True))):
            model.answer_flushes(flush)
            model.exchanges.clear()
            with (
                served(directory / "ours", model, backend) as ours,
                Server("fastapi", directory / "stock", model.url, attached=False, backend=backend) as stock,
            ):
                calls = [lambda question, each=each: each.say("alice", question, "/sync") for each in (ours, stock)]
                took = by_turns(calls, questions)
            assert model.flushes
            assert sum("## Recalled memories" in request.text() for request, _ in model.exchanges) == len(questions)
            yield within(f"A turn over 1,000 facts on {backend}{when}", *took, 1.2)


def idle_requests(directory: Path) -> Figure:
    def poster(server: Server) -> Callable[[str], object]:
        connection = stack.enter_context(contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)))

        def post(body: str) -> None:
            connection.request("POST", "/idle", body, {"Content-Type": "application/json", "X-User": "alice"})
            assert connection.getresponse().read() == b'"Nothing was asked."'

        return post

    with ModelServer() as model, contextlib.ExitStack() as stack:
        ours = stack.enter_context(served(directory / "ours", model))
        stock = stack.enter_context(Server("fastapi", directory / "stock", model.url, attached=False))
        return within("A request that calls no agent", *by_turns([poster(ours), poster(stock)], ["{}"] * 5000), 1.05)


def drain(directory: Path, count: int) -> tuple[float, int]:
    """The seconds that it takes, and the most requests that the model had at once."""
    waiting, most = threading.Semaphore(0), [0, 0]

    def counting(request: Request) -> Reply:
        most[0] += 1
        most[1] = max(most)
        time.sleep(0.002)
        most[0] -= 1
        waiting.release()
        return script(request)

    with ModelServer(recording=False) as model:
        with served(directory, model) as server:
            server.say("user0", "My item is 0.")
        backlogs = server.waiting()[0].parent
        for number in range(1, count):
            said = [
                Utterance("user", f"My item is {number}.", at=time.time()),
                Utterance("assistant", "Noted.", at=time.time()),
            ]
            BacklogFile.of(backlogs, f"user{number}").append(records(said, f"user{number}", frozenset()))
        model.answer_flushes(counting)
        with served(directory, model) as server:
            started = time.perf_counter()
            server.say("stranger", "Hello.")
            assert all(waiting.acquire(timeout=60) for _ in range(count))
            until(lambda: len(server.waiting()) <= 1, "the last flushes")
            took = time.perf_counter() - started
    assert len(list(server.data.glob("memory/user*/long_term.json"))) == count
    return took, most[1]

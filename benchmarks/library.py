"""The library against stock PraisonAI, each in a process of its own."""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure as Plot

from benchmarks.figures import PAGE, Figure, faster, within
from learnpolicy.bootstrap import SITE_DIRECTORY
from tests.support.model_server import ModelServer
from tests.support.program import Program
from tests.support.records import numbered, write

TEXT = "The user prefers short answers, metric units, and replies by e-mail, as noted in ticket"
ROUNDS = 5
TIMING = """
from praisonaiagents.memory.learn.stores import PersonaStore
stores = {}
operations = {
    "add": lambda store: store.add(f"{text} {time.time_ns()}"),
    "search": lambda store: store.search("ticket 777"),
    "list_all(5)": lambda store: store.list_all(5),
}
def timed(name, operation, times):
    for _ in range(times):
        started = time.perf_counter()
        operations[operation](stores[name])
        yield time.perf_counter() - started
"""
# A store's name: its entries, and the records in its archive.
SIZES = {"1,000": (1000, 0), "10,000": (10_000, 0), "1,000 with 100,000 archived": (1000, 100_000)}


def bare_write(path: Path, content: bytes) -> float:
    started = time.perf_counter()
    with open(f"{path}.tmp", "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    os.replace(f"{path}.tmp", path)
    directory = os.open(path.parent, os.O_RDONLY)
    os.fsync(directory)
    os.close(directory)
    return time.perf_counter() - started


def stores(directory: Path) -> Iterator[Figure]:
    small, large, archived = SIZES
    cases = [(name, "add") for name in SIZES] + [(n, o) for n in (small, large) for o in ("search", "list_all(5)")]
    samples = defaultdict(list)
    with Program(directory / "ours") as ours, Program(directory / "stock", attached=False) as stock:
        for who, program in (("ours", ours), ("stock", stock)):
            program.run(TIMING, text=TEXT)
            for name, (entries, records) in SIZES.items():
                path = write(directory / who / name / "persona.json", numbered(entries, TEXT))
                write(path.with_suffix(".archive.json"), list(numbered(records, f"Once: {TEXT}").values()))
                opening = "stores[name] = PersonaStore(store_path=path, max_entries=cap); list(timed(name, 'add', 1))"
                program.run(opening, name=name, path=str(path), cap=entries)
        for _ in range(ROUNDS):
            for name, operation in cases:
                for who, program, times in (("stock", stock, 2), ("ours", ours, 40)):
                    os.sync()  # Stock leaves its writes for the next sync to pay for.
                    samples[who, name, operation] += program.run("list(timed(*case))", case=[name, operation, times])
                if operation == "add":
                    content = (directory / "ours" / name / "persona.json").read_bytes()
                    samples["bare", name, "add"] += [bare_write(directory / "bare", content) for _ in range(40)]
        os.sync()
        in_turns = ours.run("[[next(timed(n, 'add', 1)) for n in names] for _ in range(200)]", names=[archived, small])
    took = {key: median(values) for key, values in samples.items()}
    plot(cases, took)
    targets = {(small, "add"): 12, (large, "add"): 25, (archived, "add"): 300}
    for case in cases:
        yield faster(f"`{case[1]}` at {case[0]}", took["ours", *case], took["stock", *case], targets.get(case, 150))
    for name in (small, large):
        yield within(f"`add` at {name}, against a bare write", took["ours", name, "add"], took["bare", name, "add"], 3)
    what = "`add` with 100,000 archived, against ours with none"
    yield within(what, median(pair[0] for pair in in_turns), median(pair[1] for pair in in_turns), 1.2)


def plot(cases: list[tuple[str, str]], took: dict[tuple[str, str, str], float]) -> None:
    figure = Plot(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    series = {"stock": ("Stock PraisonAI", "#999999"), "ours": ("learnpolicy", "#1769aa"), "bare": ("Bare", "#e69f00")}
    for offset, (who, (label, colour)) in enumerate(series.items()):
        bars = {row + (offset - 1) * 0.27: took.get((who, *case), 0) * 1000 for row, case in enumerate(cases)}
        axes.barh(list(bars), list(bars.values()), height=0.27, label=label, color=colour, log=True)
    axes.set_yticks(range(len(cases)), [f"{operation} at {name}" for name, operation in cases])
    axes.invert_yaxis()
    axes.set_xlabel("Milliseconds for one call (median, log scale)")
    axes.legend()
    figure.savefig(PAGE.with_name("stores.png"), dpi=100)


def overhead(directory: Path) -> Iterator[Figure]:
    ours, stock = (flush_characters(directory / str(attached), attached) for attached in (True, False))
    measured = f"{ours:,} characters against {stock:,}"
    yield Figure("Sent by flushes in 40 turns", measured, f"{ours / stock:.0%}", "at most 20%", ours * 5 <= stock)

    # A bare environment, since the .pth files of this one would hide our share.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory / "venv"], check=True)
    starts = defaultdict(list)
    for path in (SITE_DIRECTORY, "") * 300:
        started = time.perf_counter()
        subprocess.run([directory / "venv/bin/python", "-c", "pass"], env={"PYTHONPATH": path}, check=True)
        starts[path].append(time.perf_counter() - started)
    yield within("`python -c pass`", median(starts[SITE_DIRECTORY]), median(starts[""]), 1.1)


def flush_characters(directory: Path, attached: bool) -> int:
    with ModelServer() as model, Program(directory, attached=attached, env={"OPENAI_BASE_URL": model.url}) as program:
        facts = program.run("""
            from praisonaiagents import MemoryConfig
            agent = new_agent(MemoryConfig(user_id="alice", backend="sqlite"))
            converse(agent, *(f"My item {n} is number {n}. {FILLER}" for n in range(40)), turns=0)
            facts(agent)
        """)
        assert facts, "The flush stored nothing, so there is nothing to compare"
        return sum(len(json.dumps(request.body)) for request in model.flushes)

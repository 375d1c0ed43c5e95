"""A large store is pruned and read as a stream, with the same outcome as a small one."""

import itertools
import json
import random
import tracemalloc
from datetime import UTC, datetime

import pytest

from learnpolicy.fact import SOURCE
from learnpolicy.memory.files import MemoryFile
from learnpolicy.retention import Limits
from learnpolicy.store import archive, streaming
from learnpolicy.store.learn import LearnFile
from tests.support.crashes import crashes
from tests.support.records import ago, contents, numbered, record, write


@pytest.mark.parametrize("seed", range(24))
def test_streaming_prunes_as_reading_whole_does(tmp_path, monkeypatch, seed):
    chance, now = random.Random(seed), datetime.now(UTC)
    entries = {
        f"k{n}": chance.choice([12.5e3, None, {"content": "\U0001f600"}, *[record("é", n % 9, use_count=n % 3)] * 5])
        for n in range(chance.randrange(40))
    }
    text = json.dumps(entries, indent=chance.choice([None, 2]), ensure_ascii=bool(seed % 2))
    text = text.replace("{", '{"k1": {"content": "shadowed"},', 1) if len(entries) > 1 else text
    content = text[: -5 if seed % 8 == 7 else None].encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"]))
    limits, seen = Limits(chance.choice([0, 3, 25]), chance.choice([0, 5.5]), chance.choice([0, 7.5])), []
    monkeypatch.setattr(archive, "_CHUNK", 7)
    for above in (1 << 30, 0):
        monkeypatch.setattr(streaming, "ABOVE_BYTES", above)
        (path := write(tmp_path / str(above) / "persona.json", {})).write_bytes(content)
        pruned = LearnFile(path).prune(limits, now=now)
        seen.append(
            (pruned, path.exists() and json.loads(path.read_bytes()), sorted(map(str, LearnFile(path).archived())))
        )
    assert seen[0] == seen[1]


@pytest.mark.parametrize("seed", range(24))
def test_streaming_prunes_file_memory_as_reading_whole_does(tmp_path, monkeypatch, seed):
    chance, now = random.Random(seed), datetime.now(UTC)
    name, file = [("long_term", "long_term"), ("entities", "entities"), ("episodic", "episodic/2026-01-01")][seed % 3]
    items = {
        f"k{n}": chance.choice(
            [None, {"content": "\U0001f600"}, *[record(f"é{n}", n % 9, metadata={"source": SOURCE})] * 5]
        )
        for n in range(chance.randrange(2, 40))
    }
    text = json.dumps(items if name == "entities" else [*items.values()], indent=chance.choice([None, 2]))
    text = text.replace("{", '{"k1": {"content": "shadowed"},', name == "entities")[: -5 if seed % 8 == 7 else None]
    limits, seen = Limits(max_age_days=chance.choice([0, 5.5]), max_facts=chance.choice([0, 3, 25])), []
    for above in (1 << 30, 0):
        monkeypatch.setattr(streaming, "ABOVE_BYTES", above)
        (path := write(tmp_path / str(above) / f"{file}.json", {})).write_text(text)
        memory = MemoryFile(tmp_path / str(above), name)
        pruned = memory.prune(limits, now=now)
        left = path.exists() and (json.loads(path.read_bytes()) if pruned.evicted else path.read_text())
        seen.append((pruned, left, sorted(map(str, memory.archived()))))
    assert seen[0] == seen[1]


@pytest.mark.parametrize("earlier", [[], ["earlier"]])
def test_killed_at_any_step_nothing_is_lost_or_archived_twice(tmp_path, monkeypatch, earlier):
    monkeypatch.setattr(streaming, "ABOVE_BYTES", 0)
    for at in itertools.count():
        path = write(tmp_path / str(at) / "persona.json", numbered(3))
        if earlier:
            write(path.with_suffix(".archive.json"), [record("earlier", evicted_at=ago(1))])
        crashed = crashes(lambda path=path: LearnFile(path).prune(Limits(1)), at)
        LearnFile(path).prune(Limits(1))
        assert contents(path.with_suffix(".archive.json")) + contents(path) == [*earlier, "fact 0", "fact 1", "fact 2"]
        if not crashed:
            break


def test_memory_does_not_follow_the_size_of_the_file(tmp_path):
    path = write(tmp_path / "persona.json", {str(n): record("x" * 4000) for n in range(1000)})
    write(tmp_path / "long_term.json", [record("x" * 4000, 9)] * 1100)
    tracemalloc.start()
    try:
        assert sum(1 for _ in LearnFile(path).records()) == 1000
        assert LearnFile(path).prune(Limits(10)).evicted == {"cap": 990}
        assert MemoryFile(tmp_path, "long_term").prune(Limits(max_age_days=1)).evicted == {"age": 1100}
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()

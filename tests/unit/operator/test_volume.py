"""The inventory of a data directory, and saved sessions that are large, damaged or shared."""

import io
import json
import time
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from learnpolicy.owners import tagged
from learnpolicy_operator.api.task import Origin, RequestOrders, Task
from learnpolicy_operator.backends import json_object
from learnpolicy_operator.job.execute import execute
from tests.support.records import write

ORIGIN = Origin(cluster="c", namespace="n", workload="w", volume="v")


@pytest.fixture
def run(tmp_path):
    def run(user=None, **given):
        request = user and RequestOrders(name=f"request {time.monotonic_ns()}", user_id=user)
        action = "erase" if user else "prune"
        result = execute(
            Task(
                action=action,
                origin=ORIGIN,
                policies=["P"],
                revision="r",
                paths=[str(tmp_path)],
                request=request,
                **given,
            )
        )
        assert result.problems == []
        return result

    return run


def message(role, content, days=0, owner="", **metadata):
    return {
        "role": role,
        "content": content,
        "timestamp": time.time() - days * 86400,
        "metadata": tagged(metadata, owner),
    }


def said_in(file):
    session = json.loads(file.read_bytes())
    return [each["content"] for each in session["archived_messages"] + session["messages"]]


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("notes.txt", "notes.txt"),
        ("uploads/alice/scan.pdf", "uploads/"),
        ("knowledge/chroma/chroma.sqlite3", "knowledge/ holds what we cannot search: Knowledge"),
        ("memory/bob/diary.txt", "memory/"),
        ("sessions/one/chroma_db/chroma.sqlite3", "sessions/"),
        ("runs/journal.db", "runs/"),
        ("Alice-and-bob.csv", "*-and-*.csv"),
        ("for carol@example.org", "for *"),
    ],
)
def test_a_file_that_no_backend_claims_is_named_without_an_id(run, tmp_path, path, shown):
    write(tmp_path / path, ["words"])
    (tmp_path / "memory/bob").mkdir(parents=True, exist_ok=True)
    (named,) = run("alice").out_of_reach
    assert named.startswith(shown) and "storage.ignore" in named
    assert (tmp_path / path).exists()


def test_a_link_is_named_and_not_followed(run, tmp_path):
    (tmp_path / "sessions").symlink_to(write(tmp_path / "elsewhere/s.json", {"user_id": "alice"}).parent)
    assert [each.split(" ")[0] for each in run("alice").out_of_reach] == ["elsewhere/", "sessions"]
    assert (tmp_path / "elsewhere/s.json").exists()


def test_ignoring_hides_only_what_nobody_claims_and_the_receipt_repeats_it(run, tmp_path):
    write(tmp_path / "models/deep/weights.bin", [1]), write(tmp_path / "config.yaml", [1])
    write(tmp_path / "sessions/s.json", {"user_id": "alice", "messages": [message("user", "hers")]})
    write(tmp_path / "sessions/t.json", {"messages": [message("user", "whose?")]})
    result = run("alice", ignore=["models/**", "sessions"])
    assert (result.erased, [each[:32] for each in result.out_of_reach]) == (1, ["Saved sessions that name no user"])
    receipts = [json.loads(file.read_bytes()) for file in tmp_path.glob(".learnpolicy/receipts/*.json")]
    assert {tuple(each["ignored"]) for each in receipts} == {("models/**", "sessions")}
    assert any(each.startswith("models/") for each in run("alice", ignore=["*.bin"]).out_of_reach)


def test_a_large_session_is_nobody_elses_concern_and_is_erased_in_little_memory(run, tmp_path):
    messages = [message("user", "x" * 20_000, owner=("bob", "dave")[number % 2]) for number in range(1000)]
    file = write(tmp_path / "sessions/s.json", {"messages": messages, "user_id": "bob"})
    assert run("carol").out_of_reach == []
    tracemalloc.start()
    result, peak = run("bob"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.erased, result.out_of_reach, len(said_in(file))) == (500, [], 500)
    assert peak < 4 << 20
    assert b"bob" not in file.read_bytes()


def test_only_whole_turns_age_and_a_summary_goes_with_the_first(run, tmp_path):
    earlier = [message("user", "old", 9), message("assistant", "old reply", 9), message("user", "asked", 9)]
    later = [message("system", "summary", compaction=True), message("assistant", "call", 9), message("tool", "result")]
    session = {"messages": later, "archived_messages": earlier, "last_compaction": {"summary": "old"}}
    file = write(tmp_path / "sessions/s.json", session)
    assert run(max_age_days=5).evicted == {"age": 3}
    assert (said_in(file), "old" in file.read_text()) == (["asked", "call", "result"], False)


def test_a_summary_of_several_people_goes_with_any_of_them(run, tmp_path):
    messages = [message("system", "hers, his", compaction=True), message("user", "hers", owner="ann")]
    file = write(tmp_path / "sessions/s.json", {"messages": [*messages, message("user", "his", owner="bob")]})
    assert run("carol").out_of_reach == run("ann").out_of_reach == []
    assert said_in(file) == ["his"]


def test_damaged_and_spilled_copies_go_with_their_session(run, tmp_path):
    write(tmp_path / "sessions/s.json", {"user_id": "ann", "messages": [message("user", "hers")]})
    write(tmp_path / "state/session_spill/s.1.2.ab.json", {"session_id": "s", "messages": [message("user", "hers")]})
    (tmp_path / "sessions/s.json.corrupt-17").write_text('{"messages": [{"content": "hers')
    (tmp_path / "sessions/t.json").write_text('{"messages": [{"content": "whose?')
    result = run("ann")
    assert (result.erased, len(result.out_of_reach)) == (3, 1)
    assert [file.name for file in tmp_path.glob("s*/**/*.json*")] == ["t.json"]


def test_a_prune_names_memory_that_it_was_not_given(run, tmp_path, tmp_path_factory):
    place = {"kind": "memory", "backend": "file", "path": str(other := tmp_path_factory.mktemp("other"))}
    write(tmp_path / ".learnpolicy/reports/a.json", {"format": 1, "places": [place]})
    assert str(other) in run().out_of_reach[0]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(VALUES, max_size=3), VALUES, st.integers(1, 9), st.sampled_from([None, 2]))
def test_an_object_reads_the_same_wherever_its_chunks_end(elements, value, chunk, indent):
    content = json.dumps({"list": elements, "one": value}, indent=indent, ensure_ascii=False).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_object, "_CHUNK", chunk)
        found = list(json_object.members(io.BytesIO(content), ["list"]))
        assert found == [*(("list", each) for each in elements), ("one", value)]
        with pytest.raises(json_object.NotAnObject):
            list(json_object.members(io.BytesIO(content[:-1]), ["list"]))

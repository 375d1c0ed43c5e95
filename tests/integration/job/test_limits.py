"""Stores that are idle, full or too large, and ids that are not names."""

import os
import time

import pytest

from learnpolicy.memory.files import directory_name
from learnpolicy.store import reading
from learnpolicy.store.learn import LearnFile
from learnpolicy_operator.cli.local.yaml_file import read_documents
from learnpolicy_operator.cli.terminal.arguments import user_ids
from learnpolicy_operator.cli.terminal.errors import UsageError
from learnpolicy_operator.job import summaries
from tests.support.records import ARCHIVE, PERSONA, ago, contents, days_on, numbered, record, write


@pytest.fixture
def summarised(run, tmp_path, monkeypatch):
    monkeypatch.setattr(summaries, "MIN_STORES", 1)
    monkeypatch.setattr(reading, "is_settled", lambda _: True)
    path = write(tmp_path / PERSONA, numbered(2, days=5))
    first = run(max_entries=2)
    with monkeypatch.context() as unread:
        unread.delattr(LearnFile, "table")
        assert run(max_entries=2, retention_days=6, max_age_days=6) == first
    return path


@pytest.mark.parametrize(
    ("limits", "days", "evicted"),
    [
        ({"max_entries": 1}, 0, {"cap": 1}),
        ({"retention_days": 6}, 2, {"idle": 2}),
        ({"max_age_days": 6}, 2, {"age": 2}),
    ],
)
def test_a_skipped_store_is_pruned_when_it_is_due_or_the_limits_change(run, summarised, limits, days, evicted):
    assert run(now=days_on(days), **limits).evicted == evicted


def test_a_skipped_store_is_seen_to_change_though_its_size_and_time_stay(run, summarised):
    before = summarised.stat()
    while summarised.stat().st_ctime_ns == before.st_ctime_ns:
        write(summarised, numbered(2, days=50))
        os.utime(summarised, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(max_age_days=9).evicted == {"age": 2}


def test_a_skipped_stores_new_archive_is_purged(run, summarised, tmp_path):
    write(tmp_path / ARCHIVE, [record("due", evicted_at=ago(9))])
    assert run(purge_after_days=1).purged == 1


def test_a_store_over_the_size_limit_is_named_with_the_limit_and_can_be_erased(run, tmp_path):
    os.truncate(path := write(tmp_path / PERSONA, numbered(1)), reading.MAX_FILE_BYTES + 1)
    assert "256 MiB" in run(max_entries=1).problems[0].message
    assert (run("erase", request={"user_id": "alice"}).problems, path.exists()) == ([], False)


def test_a_restore_leaves_short_term_memory_room_for_the_next_write(run, data):
    def items(kind, count, age):
        return [{"id": f"{kind}{n}", "content": f"{kind}{n}", "created_at": time.time() - age} for n in range(count)]

    live = write(data / "memory/alice/short_term.json", items("live", 50, 0))
    archive = write(live.with_suffix(".archive.json"), items("old", 100, 999))
    result = run("restore", request={"user_id": "alice"})
    assert (result.restored, len(contents(archive)), "(51)" in result.out_of_reach[0]) == (49, 51, True)
    assert contents(live)[49:] == [f"live{n}" for n in range(50)]


@pytest.mark.parametrize("user", ["https://idp.example/u/1", "https://idp.example/a..b", "CORP\\ann"])
def test_an_id_that_is_no_directory_name_is_erased(run, data, user):
    files = [write(data / "memory" / directory_name(user) / "long_term.json", [{"content": "a"}])]
    files += [write(data / "learn/private" / user / "persona.json", numbered(1))]
    result = run("erase", request={"user_id": user_ids([user])[0]})
    assert (result.erased, result.out_of_reach, [file.exists() for file in files]) == (2, [], [False, False])


ALIASES = "a: &a [1,1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{name}: &{name} [{','.join(['*' + inner] * 10)}]\n" for inner, name in zip("abcd", "bcde", strict=True)
)


@pytest.mark.parametrize("text", ["---\n".join([ALIASES] * 1000), "- 1\n" * 1_000_000], ids=["aliases", "a flat list"])
def test_a_policy_file_with_too_many_values_is_refused(tmp_path, text):
    (tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(UsageError, match="the file has more than"):
        read_documents(tmp_path / "policy.yaml")


@pytest.mark.parametrize("saved", ["sessions", "checkpoints"])
def test_file_memorys_saved_copies_are_named_since_they_do_not_age(run, data, saved):
    for user in ("alice", "bob"):
        write(data / f"memory/{user}/{saved}/monday.json", {"name": "monday"})
    assert run(max_entries=2).out_of_reach == []
    assert run(max_age_days=30).out_of_reach == [
        "File memory's saved sessions and checkpoints are not covered by maxAgeDays (2)"
    ]

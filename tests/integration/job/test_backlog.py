"""What is particular to the backlog. It is also a row of the contract, in test_contract.py."""

import itertools
import os
import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from learnpolicy.retention import DAY
from learnpolicy.turns.backlog_file import BacklogFile, directory_of
from learnpolicy_operator.job.actions.export import export
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome
from tests.support.crashes import crashes, exit_code, forked
from tests.support.records import days_on, snapshot
from tests.support.storing import holding


def message(text, days=0, role="user", user="ann", **more):
    return {"role": role, "id": text, "at": time.time() - days * DAY, "user": user, "erasures": [], "text": text} | more


def texts(file):
    return [each["text"] for each in file.read()]


def tear(file, text):
    with file.path.open("a") as stream:
        stream.write('\n{"role":"user","text":"' + text)


@pytest.fixture
def backlog(data):
    return BacklogFile.of(directory_of(data, "memory", "Support"), "ann")


@pytest.fixture
def held(task):
    def held(user="ann"):
        return list(export(user, Orders(task("erase", dry_run=True), datetime.now(UTC)), Outcome(dry_run=True)))

    return held


def test_waiting_messages_are_counted_apart_from_entries_with_the_age_of_the_oldest(backlog, data, run):
    now = datetime.now(UTC)
    backlog.append([message("one", at=now.timestamp() - 90), message("two")])
    backlog.evicted.append([message("given up", 9, reason="rejected")])
    BacklogFile.of(directory_of(data, "memory", "Sales"), "bob").append([message("three", user="bob")])
    result = run(now=now, max_entries=1, retention_days=1)
    assert (result.entries, result.waiting_messages, result.oldest_waiting_seconds, result.evicted) == (0, 3, 90, {})


def test_whole_turns_age_whatever_the_age_scope_and_come_back_in_order(backlog, run):
    said = [message("old", 5), message("reply", 5, "assistant"), message("edge", 3), message("late", 1, "assistant")]
    backlog.append(said)
    before = snapshot(backlog.path.parents[2])
    foreseen = run(max_age_days=2, age_scope="Memory", dry_run=True)
    assert snapshot(backlog.path.parents[2]) == before
    for result in (foreseen, run(max_age_days=2, age_scope="Memory")):
        assert (result.evicted, result.waiting_messages, result.archived, result.problems) == ({"age": 2}, 2, 2, [])
    assert texts(backlog) == ["edge", "late"]
    assert run("restore", request={"store": "backlog"}).restored == 2
    assert backlog.read() == said


def test_what_the_pods_evicted_is_archived_by_any_prune_once_even_if_it_is_killed(backlog, run, held, erase):
    for at in itertools.count():
        backlog.evicted.append([message("wiped", reason="wiped"), message("refused", reason="rejected")])
        crashed = crashes(run, at, [(os, name) for name in ("write", "replace", "unlink")])
        result = run()
        assert (result.problems, result.archived, backlog.evicted.path.exists()) == ([], 2, False), at
        assert [(row["state"], row["record"]["reason"]) for row in held()] == [
            ("archived", "wiped"),
            ("archived", "rejected"),
        ]
        erase("ann", f"after{at}")
        if not crashed:
            break
    assert at > 2


def test_damaged_lines_copies_and_evicted_messages_are_exported_and_erased(backlog, data, held, erase):
    for file, name in ((backlog, "waiting"), (backlog.evicted, "evicted")):
        file.append([message(f"zebrafinch {name}")])
        tear(file, f"zebrafinch torn {name}")
        file.path.with_name(f"{file.path.name}.next").write_text(f"zebrafinch copied {name}")
    assert Counter(row["state"] for row in held()) == {"live": 1, "archived": 1, "file": 4}
    assert all("zebrafinch" in row["record"]["text"] for row in held())
    assert (erase("ann").erased, holding(data, "zebrafinch")) == (6, [])


def test_a_copy_that_is_all_that_is_left_is_erased(backlog, data, erase):
    backlog.append([message("zebrafinch")])
    backlog.path.rename(f"{backlog.path}.next")
    assert (erase("ann").not_found, holding(data, "zebrafinch")) == (False, [])


def test_an_old_damaged_line_is_quarantined_and_destroyed_only_by_a_purge(backlog, data, run):
    backlog.append([])
    tear(backlog, "zebrafinch")
    assert (run(max_age_days=1).problems, backlog.path.exists()) == ([], True)
    result = run(max_age_days=1, now=days_on(2))
    assert ([each.reason for each in result.problems], result.quarantined) == (["StoreDamaged"], 1)
    assert (backlog.path.exists(), len(holding(data, "zebrafinch"))) == (False, 1)
    assert (run(purge_after_days=1, now=days_on(9)).removed_files, holding(data, "zebrafinch")) == (1, [])


def test_a_link_is_named_and_not_followed(backlog, data, tmp_path, run):
    backlog.append([message("zebrafinch")])
    backlog.path.parent.symlink_to(backlog.path.parent.rename(tmp_path / "elsewhere"))
    result = run("erase", request={"user_id": "ann"})
    assert (result.not_found, "symbolic link" in result.out_of_reach[0], texts(backlog)) == (
        False,
        True,
        ["zebrafinch"],
    )


@pytest.mark.timeout(120)
def test_nothing_is_lost_or_doubled_while_a_pod_appends_and_flushes(backlog, run, held):
    def pod():
        for number in range(150):
            backlog.append([message(f"old {number}", 5), message(f"new {number}"), message(f"flushed {number}")])
            backlog.edit(lambda messages: [each for each in messages if not each["text"].startswith("flushed")])

    child = forked(pod)
    while "new 149" not in texts(backlog):
        assert run(max_age_days=2).problems == []
    assert exit_code(child) == 0
    run(max_age_days=2)
    archived = [row["record"]["text"] for row in held() if row["state"] == "archived"]
    assert (archived, texts(backlog)) == ([f"old {n}" for n in range(150)], [f"new {n}" for n in range(150)])

"""From the reports that processes leave on a volume, to a Job's result."""

import json
from datetime import timedelta

import pytest

from learnpolicy_operator.api.task import Task
from learnpolicy_operator.job.execute import execute
from tests.support.pod_reports import NOW, ORIGIN, ago, leave


def collected(data, now=NOW):
    result = execute(Task(action="prune", origin=ORIGIN, policies=[], revision="r", paths=[str(data)]), now=now)
    assert result.problems == []
    return result.reports


def test_recalls_and_losses_are_counted_once_and_outlive_their_reports(tmp_path):
    old = leave(tmp_path, "old", 60, recalls={"recalled": 2}, turnsGivenUp=3, lastGivenUpAt=ago(90).timestamp())
    leave(tmp_path, "new", recalls={"recalled": 1, "withheld": 1, "made up": 9})
    collected(tmp_path)
    assert not old.exists()
    leave(tmp_path, "new", recalls={"recalled": 4, "withheld": 1})
    reports = collected(tmp_path)
    assert (reports.recalls, reports.turns_given_up) == ({"recalled": 6, "withheld": 1}, 3)
    assert reports.last_given_up_at == ago(90)


@pytest.mark.parametrize("end", [{"exited": True, "silent_for": 1}, {"silent_for": 6}], ids=["exited", "killed"])
def test_overdue_turns_are_given_up_when_their_process_ends(tmp_path, end):
    counts = {"turnsOverdue": 4, "turnsGivenUp": 1, "lastGivenUpAt": ago(90).timestamp()}
    leave(tmp_path, "only", **counts)
    assert collected(tmp_path).turns_given_up == 1
    leave(tmp_path, "only", **counts, **end)
    for _ in range(2):
        reports = collected(tmp_path)
        assert (reports.turns_given_up, reports.last_given_up_at) == (5, ago(end["silent_for"]))


def test_a_process_that_was_taken_for_dead_does_not_lose_the_same_turns_again(tmp_path):
    for state in ({"silent_for": 6, "turnsOverdue": 4}, {"turnsOverdue": 4}, {"turnsGivenUp": 4}):
        leave(tmp_path, "frozen", **state)
        assert collected(tmp_path).turns_given_up == 4


@pytest.mark.parametrize("time", [1e300, float("nan"), -5, 0])
def test_a_loss_with_no_credible_time_dates_from_when_it_was_first_seen(tmp_path, time):
    leave(tmp_path, "only", turnsGivenUp=1, lastGivenUpAt=time)
    assert [collected(tmp_path, now).last_given_up_at for now in (NOW, NOW + timedelta(days=2))] == [NOW, NOW]


def test_totals_from_before_recalls_were_counted_go_on(tmp_path):
    leave(tmp_path, "only", flushes={"completed": 3}, recalls={"empty": 1})
    counted = {"only": {"evictions": {}, "flushes": {"completed": 2}}}
    totals = {"evictions": {"cap": 7}, "flushes": {"completed": 9}, "format": 1, "counted": counted, "backends": []}
    (tmp_path / ".learnpolicy" / "totals.json").write_text(json.dumps(totals))
    reports = collected(tmp_path)
    assert (reports.evicted, reports.flushes, reports.recalls) == ({"cap": 7}, {"completed": 10}, {"empty": 1})


def test_a_shared_agent_and_failing_recalls_show_beside_healthy_ones_until_their_process_ends(tmp_path):
    faults = {"agents": {"ready": 1, "sharedAgent": 1}, "recalls": {"failed": 2}}
    leave(tmp_path, "healthy", agents={"ready": 1}, recalls={"recalled": 1})
    for exited in (False, True):
        leave(tmp_path, "faulty", exited=exited, **faults)
        reports = collected(tmp_path)
        assert (reports.shared_agent, reports.recall_failing) == (not exited, not exited)


def test_an_older_librarys_never_compacts_is_still_read(tmp_path):
    leave(tmp_path, "only", agents={"neverCompacts": 1})
    assert collected(tmp_path).pointless == ["NeverCompacts"]


def test_the_known_notes_of_current_processes_are_summed(tmp_path):
    leave(tmp_path, "ended", 60, notes={"writeErrors": 7})
    leave(tmp_path, "one", notes={"damagedFiles": 1, "alice@example.com": 1})
    leave(tmp_path, "two", notes={"damagedFiles": 2, "badRecords": 4})
    assert collected(tmp_path).notes == {"badRecords": 4, "damagedFiles": 3}


def test_the_notes_of_old_and_new_libraries_are_read_side_by_side(tmp_path):
    leave(tmp_path, "old", notes={"sharedHistories": 1})
    leave(tmp_path, "new", notes={"backlogInMemory": 2})
    assert collected(tmp_path).notes == {"backlogInMemory": 2, "sharedHistories": 1}


def test_a_process_that_flushed_later_does_not_hide_a_running_one_that_is_failing(tmp_path):
    failure = {"lastFlush": "timeout", "lastFlushAt": ago(3).timestamp()}
    leave(tmp_path, "failing", **failure)
    leave(tmp_path, "working", lastFlush="completed", lastFlushAt=ago(1).timestamp())
    assert collected(tmp_path).last_flush == "timeout"
    leave(tmp_path, "failing", **failure, exited=True)
    assert collected(tmp_path).last_flush == "completed"


def test_tokens_and_refusals_are_counted_once_beside_reports_that_lack_them(tmp_path):
    leave(tmp_path, "ended", 60, flushTokens={"input": 900, "output": 40}, factsRefused={"credential": 1})
    leave(tmp_path, "old-library", flushes={"completed": 1})
    for spent in (100, 300):
        leave(tmp_path, "new", flushTokens={"input": spent, "alice": 9}, factsRefused={"tooMany": 2, "alice": 9})
        reports = collected(tmp_path)
    assert reports.flush_tokens == {"input": 1200, "output": 40}
    assert reports.facts_refused == {"credential": 1, "tooMany": 2}


def test_only_living_processes_count_as_having_the_older_library(tmp_path):
    assert collected(tmp_path).none_left
    leave(tmp_path, "ended", 60, versions={"learnpolicy": "0.1.0"})
    assert (collected(tmp_path).notes, collected(tmp_path).none_left) == ({}, False)
    leave(tmp_path, "old", versions={"learnpolicy": "0.1.0"})
    leave(tmp_path, "new", versions={"learnpolicy": "0.10.0"}, notes={"assignedHistories": 1, "flushesWithoutTools": 2})
    assert collected(tmp_path).notes == {"olderLibrary": 1, "assignedHistories": 1, "flushesWithoutTools": 2}

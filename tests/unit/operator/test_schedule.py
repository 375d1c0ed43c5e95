from datetime import UTC, datetime, timedelta

from learnpolicy_operator.api.result import Problem, Result
from learnpolicy_operator.api.schedule import parse_schedule
from learnpolicy_operator.cluster.objects.job import LaunchedJob, Purpose
from learnpolicy_operator.controller.jobs.prunes import RETRY_AFTER, due_time

NOON = datetime(2026, 3, 1, 12, 30, tzinfo=UTC)
HOURLY = parse_schedule("@hourly")
WANTED = Purpose(action="prune", revision="r")


def ran(at, result=None, **purpose):
    output = (result or Result()).model_dump_json()
    return LaunchedJob("ns", "job", "1", frozenset(), WANTED.model_copy(update=purpose), at, False, at, None, output)


def test_missed_runs_are_made_up_by_one():
    assert due_time(WANTED, ran(NOON - timedelta(days=9)), HOURLY, "a", NOON) < NOON
    assert due_time(WANTED, ran(NOON), HOURLY, "a", NOON) > NOON + timedelta(minutes=29)


def test_an_api_server_whose_clock_is_behind_causes_no_second_run():
    due = HOURLY.next_run(NOON, "a")
    last = LaunchedJob(
        "ns", "job", "1", frozenset(), WANTED.model_copy(update={"at": due}), NOON, False, due, None, "{}"
    )
    assert due_time(WANTED, last, HOURLY, "a", due) == due + timedelta(hours=1)


def test_runs_are_spread_and_follow_the_time_zone():
    times = {HOURLY.next_run(NOON, str(seed)) for seed in range(100)}
    assert len(times) > 50
    assert all(time.hour == 13 and time.minute < 5 for time in times)
    assert parse_schedule("0 3 * * *", "Asia/Tokyo").next_run(NOON, "a").hour == 18


def test_when_suspended_only_a_request_or_a_change_of_hold_runs():
    last = ran(NOON, revision="old")
    assert due_time(WANTED, last, None, "a", NOON) is None
    for change in ({"requests": ["now"]}, {"holds": ["P"]}, {"releases": ["P"]}):
        assert due_time(WANTED.model_copy(update=change), last, None, "a", NOON) == NOON


def test_a_failure_that_may_pass_is_tried_again_before_the_next_scheduled_run():
    failed = Result(problems=[Problem(step="ship", reason="BucketUnreachable", message="", retry=True)])
    assert due_time(WANTED, ran(NOON, failed), parse_schedule("@daily"), "a", NOON) == NOON + RETRY_AFTER

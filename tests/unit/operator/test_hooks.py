"""A hook that has failed in a pod takes the green from whatever rests on it."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import RequestOrders, Task
from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.controller.workload import conditions
from learnpolicy_operator.job.actions.export import export
from learnpolicy_operator.job.execute import execute
from learnpolicy_operator.job.message import termination_message
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome
from tests.support.pod_reports import NOW, ORIGIN, leave
from tests.support.subjects import flushing, runs_of, subject_of

HOOKS = ("limits", "holds", "privacy", "flush", "ties", "turns")
OLD_HOOKS = ("stores", "memory", "owners", "sessions", "agents")
WHY = "DefaultSessionStore._modify_session_locked is missing"
each_hook = pytest.mark.parametrize("hook", HOOKS + OLD_HOOKS)


def task(data, hook, action="prune", **more):
    hooks = dict.fromkeys(HOOKS, "attached") | {hook: WHY}
    leave(data, "pod", hooks=hooks, flushes={"completed": 9}, lastFlush="completed", flushEnabled=True)
    return Task(action=action, origin=ORIGIN, policies=[], revision="r", paths=[str(data)], **more)


def runs(subject, result):
    return [replace(run, output=termination_message(result).decode()) for run in runs_of(subject)]


@each_hook
def test_an_erasure_or_export_names_any_failed_hook_but_that_of_holds(tmp_path, hook):
    erasure, exported = (
        task(tmp_path, hook, "erase", request=RequestOrders(name="e", user_id="ann")),
        Outcome(dry_run=True),
    )
    list(export("ann", Orders(erasure.model_copy(update={"dry_run": True}), datetime.now(UTC)), exported))
    erased = execute(erasure, now=NOW)
    for result in (exported.result, erased):
        assert [WHY in what for what in result.out_of_reach] == ([] if hook == "holds" else [True])
    assert erased.not_found == (hook == "holds")


@each_hook
def test_flushes_that_completed_do_not_hide_a_failed_hook_that_they_rest_on(tmp_path, hook):
    subject = subject_of(flush={})
    verdict = flushing(subject, runs(subject, execute(task(tmp_path, hook), now=NOW)))
    if hook in ("flush", "privacy", "turns", "memory"):
        assert (verdict.status, verdict.reason, WHY in verdict.message) == ("False", "AttachFailed", True)
    else:
        assert verdict.reason == "Working"


@each_hook
@pytest.mark.parametrize("held", [True, False])
def test_a_hold_is_not_green_if_the_pods_may_delete_under_it(tmp_path, capsys, hook, held):
    subject, result = subject_of(legalHold=held), execute(task(tmp_path, hook, holds=["P"] * held), now=NOW)
    verdict, code = (
        conditions.archived(subject, [], runs(subject, result)),
        output.print_result(result, "prune", as_json=False),
    )
    if held and hook in ("holds", "stores", "memory", "sessions"):
        assert (verdict.status, verdict.reason, code) == ("False", "AttachFailed", 1)
        assert WHY in verdict.message and WHY in capsys.readouterr().err
    else:
        assert (verdict.status, code) == ("True", 0)


def test_no_failed_hook_is_dropped_from_a_result_that_has_to_be_shortened(tmp_path):
    for pod in range(30):
        leave(tmp_path, f"pod{pod}", hooks=dict.fromkeys(HOOKS + OLD_HOOKS, f"{pod} {'x' * 300}"))
    result = execute(Task(action="prune", origin=ORIGIN, policies=[], revision="r", paths=[str(tmp_path)]), now=NOW)
    failures = Result.model_validate_json(termination_message(result)).reports.attach_failures
    assert {failure.partition(":")[0] for failure in failures} == {*HOOKS, *OLD_HOOKS}

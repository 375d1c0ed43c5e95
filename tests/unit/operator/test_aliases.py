"""Requests with several ids and a reference, on the controller in memory."""

import json

import pytest
from pydantic import ValidationError

from learnpolicy_operator.api.request import MAX_ALIASES, MAX_REFERENCE, ClusterLearnErasureSpec
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.cli.report import findings, page
from tests.support.erasing import ALICE, KIND, S3, erase, ready, status, work
from tests.support.terminal import Caller

CHAT = "telegram:4711"
SPEC = {"aliases": [CHAT], "reference": f"DSR-7 <{CHAT}>"}


@pytest.fixture(autouse=True)
def covered(cluster):
    cluster.deployment()
    cluster.cluster_policy(maxEntries=5, archive={"s3": S3})
    cluster.run_jobs()


@pytest.mark.parametrize("kind", ["LearnErasure", KIND])
def test_jobs_get_every_id_and_nothing_that_is_published_has_one(cluster, tmp_path, kind):
    if kind == KIND:
        erase(cluster, **SPEC)
    else:
        cluster.apply(
            kind, "one", spec=SPEC | {"targetRef": {"kind": "Deployment", "name": "support"}, "userId": ALICE}
        )
    ((_, task),) = work(cluster, result=Result(erased=1, out_of_reach=[f"notes/{CHAT}.txt"], unmatched=["userId"]))
    assert (task.request.user_ids, task.request.reference) == ([ALICE, CHAT], SPEC["reference"])
    assert CHAT not in json.dumps([*cluster.api.all("Event"), *cluster.api.all("ConfigMap"), *cluster.api.all("Job")])
    caller = Caller(cluster, tmp_path)
    shown = page.render(findings.gather(caller, None, cluster.api.now()))
    assert ("DSR-7 &lt;*&gt;" in shown, "nothing matched userId" in shown, CHAT in shown) == (True, True, False)


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"userId": CHAT, "aliases": [ALICE]}, "Completed"),
        ({}, "ReceiptConflict"),
        ({"aliases": [CHAT, "bob"]}, "ReceiptConflict"),
    ],
)
def test_a_name_stands_for_its_ids(cluster, spec, reason):
    erase(cluster, **SPEC)
    work(cluster)
    cluster.delete(KIND, "ticket", None)
    erase(cluster, **spec)
    assert (work(cluster), ready(cluster)[2]) == ([], reason)


def test_an_id_that_matched_in_any_workload_is_not_named(cluster):
    cluster.deployment("other")
    cluster.run_jobs()
    erase(cluster, aliases=[CHAT, "typo"])
    cluster.finish(
        next(job for job in cluster.active_jobs() if job["metadata"]["namespace"] != "operator"),
        Result(erased=1, unmatched=["userId", "aliases[1]"]),
    )
    work(cluster, result=Result(erased=1, unmatched=["aliases[0]", "aliases[1]"]))
    assert status(cluster)["conditions"][0]["message"] == "Erased 2 entries in 2 workloads; nothing matched aliases[1]"


@pytest.mark.parametrize(
    "spec",
    [
        {"aliases": [""]},
        {"aliases": [CHAT, CHAT]},
        {"aliases": [ALICE]},
        {"aliases": [str(number) for number in range(MAX_ALIASES + 1)]},
        {"reference": "x" * (MAX_REFERENCE + 1)},
    ],
)
def test_a_bad_alias_or_reference_is_refused(spec):
    ClusterLearnErasureSpec.model_validate({"userId": ALICE} | SPEC)
    with pytest.raises(ValidationError, match=next(iter(spec))):
        ClusterLearnErasureSpec.model_validate({"userId": ALICE} | spec)

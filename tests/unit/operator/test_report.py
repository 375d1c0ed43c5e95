"""The report, gathered from the controller in memory."""

import json
import re
from datetime import timedelta

import pytest

from learnpolicy.layout import user_key
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.status import MAX_LISTED
from learnpolicy_operator.api.task import Origin
from learnpolicy_operator.archive.chain_check import ChainCheck
from learnpolicy_operator.archive.receipts import Receipt
from learnpolicy_operator.cli.report import findings, verifying
from learnpolicy_operator.cli.report.page import render
from learnpolicy_operator.cli.terminal.errors import CommandError
from learnpolicy_operator.cluster.kube.client import ApiError
from learnpolicy_operator.job.actions.audit import Audit, Verification
from tests.support.controller import INSTALLATION, NAMESPACE
from tests.support.erasing import ALICE, S3, add_tenant, erase, remove_tenant, work

SUPPORT = "ns/Deployment/support"


def report(cluster, namespace=None, running=1):
    hook = {"clientConfig": {"service": {"namespace": "operator"}}}
    cluster.api.objects["MutatingWebhookConfiguration", None, "learnpolicy"] = {"webhooks": [hook]}
    variable = {"name": "LEARNPOLICY_INSTALLATION", "value": INSTALLATION.model_dump_json()}
    template = {"metadata": {}, "spec": {"containers": [{"name": "controller", "env": [variable]}]}}
    spec, status = {"replicas": 1, "selector": {}, "template": template}, {"readyReplicas": running}
    cluster.api.put("Deployment", "operator", "learnpolicy-controller", spec=spec, status=status)
    return findings.gather(cluster.api, namespace, cluster.api.now())


def text_of(found):
    return " ".join(re.sub("<[^>]+>", " ", render(found)).split())


def erase_one(cluster, name, namespace=NAMESPACE, user=ALICE, **spec):
    spec |= {"targetRef": {"kind": "Deployment", "name": "support"}, "userId": user}
    cluster.apply("LearnErasure", name, namespace, spec=spec)


def pruned(cluster, result, **spec):
    cluster.deployment()
    cluster.policy(maxEntries=5, **spec)
    cluster.run_jobs(result)


def test_erasures_stay_with_their_names_and_times_after_their_objects_and_namespace_are_gone(cluster):
    add_tenant(cluster, "old", maxEntries=5, archive={"s3": S3})
    erase_one(cluster, "forget-alice", "old", user="alice", ttlSecondsAfterFinished=0)
    work(cluster)
    erase(cluster)
    work(cluster)
    assert not cluster.api.all("LearnErasure")
    before = report(cluster).erasures
    cluster.delete("ClusterLearnErasure", "ticket", None)
    remove_tenant(cluster, "old")
    cluster.restart()
    found = report(cluster)
    assert (found.erasures, found.unread) == (before, [])
    assert [(each.name, each.workload, each.phase, each.entries) for each in before] == [
        ("ticket", "", "Completed", 2),
        ("forget-*", "old/Deployment/support", "Completed", 2),
    ]
    assert all(each.created and f"Finished {each.finished:%Y-%m-%d %H:%M}" in text_of(found) for each in before)
    assert "alice" not in render(found) + found.model_dump_json()
    assert [each.why for each in found.uncovered] == ["It is gone, and its data may remain in bucket archive."]
    assert [each.name for each in report(cluster, NAMESPACE).erasures] == ["ticket"]


def test_an_erasure_that_is_deleted_while_it_waits_is_shown_as_withdrawn(cluster):
    pruned(cluster, Result(), legalHold=True)
    erase_one(cluster, "one")
    (waiting,) = report(cluster).erasures
    assert (waiting.phase, "legalHold" in waiting.message) == ("Waiting", True)
    cluster.delete("LearnErasure", "one")
    assert [each.phase for each in report(cluster).erasures] == ["Withdrawn"]
    assert "1 Erasures not complete" in text_of(report(cluster))


def test_an_erasure_of_the_cluster_that_is_deleted_midway_is_shown_as_withdrawn(cluster):
    pruned(cluster, Result(), legalHold=True)
    add_tenant(cluster, "free", maxEntries=5)
    erase(cluster, "forget-alice", userId="alice")
    work(cluster)
    (waiting,) = report(cluster).erasures
    cluster.delete("ClusterLearnErasure", "forget-alice", None)
    cluster.restart()
    (left,) = report(cluster).erasures
    assert (left.name, left.phase, left.entries, left.finished) == ("forget-*", "Withdrawn", 2, None)
    assert (left.created, left.deadline) == (waiting.created, waiting.deadline)


def test_a_request_that_a_receipt_of_its_name_refuses_is_listed_beside_it(cluster):
    pruned(cluster, Result())
    erase(cluster, namespaceSelector={"matchLabels": {"team": "a"}})
    work(cluster)
    cluster.delete("ClusterLearnErasure", "ticket", None)
    erase(cluster)
    assert sorted(each.phase for each in report(cluster).erasures) == ["Completed", "Failed"]


def test_the_user_id_in_a_path_or_a_name_reaches_no_event_log_receipt_or_report(cluster, caplog):
    pruned(cluster, Result())
    erase_one(cluster, "one", user="alice")
    erase(cluster, "forgetalice", userId="alice")
    work(cluster, result=Result(erased=1, out_of_reach=["/sessions/alice"]))
    messages = [event["message"] for event in cluster.api.all("Event")]
    logged = caplog.messages
    for text in map(str, (messages, logged, cluster.api.all("ConfigMap"), render(report(cluster)))):
        assert ("/sessions/*" in text, "alice" in text) == (True, False)


def test_a_deadline_in_another_zone_is_not_shown_as_utc(cluster):
    pruned(cluster, Result())
    erase(cluster, deadline="2099-01-25T00:00:00+09:00")
    assert "Due 2099-01-25 00:00 +0900" in text_of(report(cluster))


def test_a_retained_volume_and_what_cannot_be_read_are_named(cluster):
    add_tenant(cluster, "old", maxEntries=5)
    spec = {"claimRef": {"namespace": "old", "name": "data"}, "persistentVolumeReclaimPolicy": "Retain"}
    cluster.apply("PersistentVolume", "kept", None, spec=spec)
    remove_tenant(cluster, "old")
    cluster.apply("StatefulSet", "odd", spec={})
    cluster.restart()
    named = ["ns/StatefulSet/odd", "old/PersistentVolume/kept"]
    assert sorted(each.workload for each in report(cluster).uncovered) == named
    assert [each.workload for each in report(cluster, NAMESPACE).uncovered] == named[:1]


def test_pods_beyond_those_that_a_status_lists_are_not_passed_over(cluster):
    bare = {"metadata": {"labels": {"governed": "yes"}}, "spec": {"containers": [{"name": "agent"}]}}
    for number in range(MAX_LISTED + 1):
        cluster.apply("Pod", f"bare-{number}", **bare)
    cluster.cluster_policy()
    assert "names only the first 50 pods" in text_of(report(cluster))


def test_a_namespace_that_never_existed_gets_no_clean_report(cluster):
    with pytest.raises(CommandError, match="there is no namespace mistyped"):
        report(cluster, "mistyped")


def test_one_teams_odd_figures_spoil_nothing_that_is_summed_over_teams(cluster):
    cluster.cluster_policy(maxEntries=5)
    cluster.deployment()
    cluster.run_jobs(Result(oldest_entry=cluster.api.now()))
    cluster.tenant("odd")
    cluster.deployment(namespace="odd")
    cluster.run_jobs(Result(oldest_entry="2020-01-01", archived=10**400, reports={"evicted": {"cap": 2**64}}))
    erase(cluster)
    work(cluster, but="odd")
    work(cluster, result=Result(erased=-2))
    summed = cluster.api.objects["ClusterLearnPolicy", None, "rules"]["status"]["lastPrune"]
    assert max(summed["archived"], summed["evictedByPods"]["cap"]) < 2**63
    assert "Erased 2 entries" in text_of(report(cluster))


@pytest.mark.parametrize(
    ("days", "seen", "hold", "shown", "problems"),
    [
        (12, True, False, "12 days Limit 30 days", []),
        (40, True, False, "40 days, over the limit", ["Archived data is past its purge time"]),
        (40, True, True, "40 days, kept by a hold", []),
        (12, False, False, "At least 12 days", []),
        (None, True, False, "Empty Limit 30 days", []),
        (None, False, False, "Not known Limit 30 days", []),
    ],
)
def test_the_oldest_archived_data_is_shown_against_its_limit(cluster, days, seen, hold, shown, problems):
    result = Result(oldest_archived=days and cluster.api.now() - timedelta(days=days), archive_seen=seen)
    pruned(cluster, result, legalHold=hold, archive={"purgeAfterDays": 30, "s3": S3})
    found = report(cluster)
    assert f"archive Bucket {shown}" in text_of(found)
    assert found.covered[0].problems == problems


def test_a_hold_is_shown_with_the_time_at_which_it_was_placed(cluster):
    pruned(cluster, Result(), legalHold=True)
    (placed,) = report(cluster).holds
    cluster.wait(seconds=120)
    cluster.restart()
    assert timedelta(seconds=120) <= cluster.api.now() - placed.since < timedelta(minutes=10)
    assert f"LearnPolicy/ns/support {placed.since:%Y-%m-%d %H:%M}" in text_of(report(cluster))


def test_all_that_is_uncovered_or_ignored_is_named(cluster):
    pruned(cluster, Result(out_of_reach=["notes.txt"]), storage={"ignore": ["models/**"]})
    cluster.deployment("stray", claim=None, image="praisonai")
    cluster.deployment("web", claim=None)
    text = text_of(report(cluster))
    for named in ("Enforced in part", "Out of reach: notes.txt", "models/**", "mentions PraisonAI", "Deployment/web"):
        assert named in text


def test_a_workload_is_not_shown_as_enforced_when_that_cannot_be_told(cluster):
    cluster.cluster_policy(maxEntries=5)
    cluster.deployment()
    cluster.run_jobs()
    assert "Enforced" in text_of(report(cluster))
    assert "Enforced" not in text_of(report(cluster, running=0))
    found = report(cluster)
    cluster.api.objects["ClusterLearnPolicy", None, "rules"]["status"]["failing"] = 60
    assert not found.covered[0].unknown
    assert "Enforced" not in text_of(report(cluster))


def test_a_workload_whose_prunes_are_suspended_is_not_shown_as_enforced(cluster):
    pruned(cluster, Result())
    cluster.policy(maxEntries=5, prune={"suspend": True})
    assert "Not known. Its prunes are suspended" in text_of(report(cluster))


def test_an_erasure_that_matched_nothing_is_not_green(cluster):
    pruned(cluster, Result())
    erase_one(cluster, "mistyped")
    work(cluster, result=Result(not_found=True))
    assert '<span class="doubt">Completed' in render(report(cluster))


def test_damaged_receipts_of_a_workload_that_is_gone_are_counted_at_the_top(cluster):
    verifying.add(found := report(cluster), {"old/Deployment/support": Audit(receipts=[], unreadable=["x"])})
    assert "1 Failed verification" in text_of(found)


def test_in_a_long_report_only_workloads_that_need_no_attention_are_folded(cluster):
    pruned(cluster, Result())
    found = report(cluster)
    (good,) = found.covered
    found.covered = [good] * 30 + [good.model_copy(update={"problems": ["Broken"]})] * 25
    shown, _, folded = render(found).partition("30 more, all enforced")
    assert (shown.count("Broken"), folded.count(">Enforced<")) == (25, 30)


def test_what_may_not_be_read_is_said(cluster, monkeypatch):
    each = cluster.api.each

    def refusing(resource, *arguments):
        if resource.kind in ("ConfigMap", "ClusterLearnErasure") and not resource.watched:
            raise ApiError(403, "forbidden")
        return each(resource, *arguments)

    monkeypatch.setattr(cluster.api, "each", refusing)
    found = report(cluster)
    assert len(found.unread) == 4
    assert "This report is incomplete" in text_of(found)
    assert "None was found in what could be read" in text_of(found)


def test_verifying_adds_faults_and_the_erasures_that_only_receipts_record(cluster):
    pruned(cluster, Result())
    erase_one(cluster, "known")
    work(cluster)
    origin = Origin(cluster="default", namespace=NAMESPACE, workload="deployment.support", volume="data")
    same = {"part": 0, "at": cluster.api.now(), "action": "erase", "origin": origin, "policies": [], "revision": "1"}
    receipts = [
        Receipt(run=name, request=name, last=name != "killed", user_key=user_key(ALICE), result=Result(), **same)
        for name in ("known", "local", "killed", "forged")
    ]
    checked = Verification(chain=ChainCheck(inserted=["erase.a.b.forged.0000.json"]))
    audits = {
        SUPPORT: Audit(receipts=receipts, unreadable=[], verification=checked),
        "a/Job/b": Audit(receipts=[], unreadable=[], out_of_reach=["claim data: it is ReadWriteOncePod"]),
    }
    verifying.add(found := report(cluster), audits)
    phases = {"known": "Completed", "local": "Recorded", "killed": "Unfinished", "forged": "Unconfirmed"}
    assert [(each.name, each.phase) for each in found.erasures] == list(phases.items())
    text = text_of(found)
    assert all(said in text for said in ("Inserted receipt: erase.a.b.forged", "incomplete", "1 With a problem"))
    assert "Verified" not in text


def test_text_from_users_stays_text(cluster):
    pruned(cluster, Result(out_of_reach=["x"] * 5), legalHold=True, storage={"ignore": ["x"]}, archive={"s3": S3})
    cluster.deployment("stray", claim=None, image="praisonai")
    erase_one(cluster, "one")
    erase(cluster, namespaceSelector={"matchLabels": {"team": "a"}})
    cluster.wait(seconds=5)
    audit = Audit(receipts=[], unreadable=["x"] * 5, out_of_reach=["x"])
    verifying.add(found := report(cluster), {SUPPORT: audit})

    def marked(value, name=""):
        if isinstance(value, dict):
            return {key: marked(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [marked(item) for item in value]
        is_text = isinstance(value, str) and name not in ("outcome", "state") and not re.match(r"\d{4}-", value)
        return f'"><script>{value}' if is_text else value

    page = render(type(found).model_validate(marked(json.loads(found.model_dump_json()))))
    assert page.count("&#34;&gt;&lt;script&gt;") > 20
    assert "<script" not in page


@pytest.mark.parametrize(
    ("spec", "left_out", "shown"),
    [
        ({"maxAgeDays": 30}, [], "3 days"),
        ({"maxAgeDays": 30, "ageScope": "Memory"}, ["Saved sessions are not covered"], "Not known"),
        ({}, [], "Not known"),
    ],
)
def test_no_age_is_given_for_data_that_was_not_looked_at(cluster, spec, left_out, shown):
    pruned(cluster, Result(oldest_entry=cluster.api.now() - timedelta(days=3), out_of_reach=left_out), **spec)
    found = report(cluster)
    assert re.search(r'data-label="Oldest data in use".*?>\s*(?:<span.*?>)?(\w+ \w+)', render(found))[1] == shown
    assert found.covered[0].oldest_days == (3 if shown == "3 days" else None)

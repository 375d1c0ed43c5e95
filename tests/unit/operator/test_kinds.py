"""DaemonSets, CronJobs and Jobs are covered, and pods of any other kind are named."""

import copy
from functools import reduce
from operator import getitem

import pytest

from learnpolicy_operator.api.kinds import ROLE_LABEL
from learnpolicy_operator.api.reading import READER_LABEL
from learnpolicy_operator.api.result import PodReports, Result
from learnpolicy_operator.cluster.injection import INSTALLER
from tests.support.pods import LABELS, TEMPLATE, owned_by, patch_for

ENDED = {"conditions": [{"type": "Complete", "status": "True"}]}
BODIES = {
    "DaemonSet": {"spec": {"template": TEMPLATE}, "status": {"observedGeneration": 9}},
    "CronJob": {"spec": {"jobTemplate": {"spec": {"template": TEMPLATE}}}},
    "Job": {"spec": {"template": TEMPLATE}, "status": ENDED},
}


def summary(cluster):
    cluster.restart()
    return cluster.api.objects["ClusterLearnPolicy", None, "rules"]["status"]


def running_cron_job(cluster):
    cluster.apply("CronJob", "support", **BODIES["CronJob"])
    cluster.policy(targetRef={"kind": "CronJob", "name": "support"}, rollout="Auto")
    cluster.apply("Job", "by-hand", metadata=owned_by("CronJob", "support"), spec={"template": TEMPLATE})


@pytest.mark.parametrize("kind", BODIES)
def test_a_cluster_policy_prunes_every_kind(cluster, kind):
    cluster.apply(kind, "support", **BODIES[kind])
    cluster.cluster_policy(maxEntries=5)
    assert [task.origin.workload for task in cluster.run_jobs()] == [f"{kind.lower()}.support"]
    assert summary(cluster)["conditions"][0]["message"] == "All 1 workloads are Ready"


def test_a_cron_jobs_job_is_a_part_of_it_whatever_its_name(cluster):
    running_cron_job(cluster)
    cluster.apply("Job", "support-29000000", spec={"template": TEMPLATE})
    assert patch_for(cluster, owned_by("Job", "by-hand"))
    assert not patch_for(cluster, owned_by("Job", "support-29000000"))
    cluster.cluster_policy()
    assert summary(cluster)["covered"] == 2


def test_a_running_job_is_never_interrupted(cluster):
    running_cron_job(cluster)
    cluster.apply("Pod", "pod", metadata=owned_by("Job", "by-hand"), spec=TEMPLATE["spec"])
    cluster.run_jobs()
    assert cluster.condition("Injected")["reason"] == "PodsNotInjected"
    assert (cluster.api.all("CronJob")[0]["metadata"]["generation"], len(cluster.api.all("Pod"))) == (1, 1)


def one_run(cluster, name, *, injected):
    """Takes a CronJob through a run, and returns what Ready said at each step."""
    metadata = owned_by("Job", name) | {"creationTimestamp": cluster.api.now().isoformat()}
    pod = {"metadata": metadata, "spec": copy.deepcopy(TEMPLATE["spec"])}
    for path, value in patch_for(cluster, metadata | owned_by("CronJob", "support")).items() if injected else ():
        *parents, last = (int(part) if part.isdigit() else part for part in path.split("/")[1:])
        reduce(getitem, parents, pod)[last] = value
    done = {"state": {"terminated": {"exitCode": 0}}}
    inits = {"initContainerStatuses": [done | {"name": c["name"]} for c in pod["spec"].get("initContainers", ())]}
    said = []
    for kind, fields in (
        ("Job", {"metadata": owned_by("CronJob", "support"), "spec": {"template": TEMPLATE}}),
        ("Pod", pod),
        ("Pod", {"status": inits | {"phase": "Running"}}),
        ("Pod", {"status": inits | {"phase": "Succeeded"}}),
        ("Job", {"status": ENDED}),
    ):
        cluster.apply(kind, name, **fields)
        if fields is pod:  # No watch tells of a pod that lacks our label, but its Job counts it.
            cluster.apply("Job", name, status={"active": 1})
        said.append(cluster.condition("Ready")["status"])
    cluster.delete("Pod", name)
    return said


@pytest.fixture
def nightly(cluster):
    cluster.apply("CronJob", "support", **BODIES["CronJob"])
    cluster.policy(targetRef={"kind": "CronJob", "name": "support"})
    cluster.run_jobs()
    return cluster


def test_a_cron_job_stays_ready_through_a_run(nightly):
    assert one_run(nightly, "first", injected=True) == ["True"] * 5


def test_a_run_without_the_library_shows_until_one_has_it(nightly):
    assert one_run(nightly, "first", injected=False) == ["True"] + ["False"] * 4
    nightly.restart()
    assert nightly.condition("Ready")["reason"] == "PodsNotInjected"
    assert one_run(nightly, "second", injected=True) == ["False"] + ["True"] * 4


def test_a_hook_that_failed_in_the_last_run_shows_between_runs_and_during_the_next(nightly):
    nightly.ask_for_prune()
    nightly.run_jobs(Result(reports=PodReports(attach_failures=["stores: no"])))
    assert nightly.condition("Ready")["reason"] == "AttachFailed"
    assert one_run(nightly, "next", injected=True) == ["False"] * 5


def test_our_label_does_not_make_an_agents_job_ours(cluster):
    cluster.cluster_policy(selector={"matchLabels": {ROLE_LABEL: "job"}})
    labels = {"labels": {ROLE_LABEL: "job"}}
    cluster.apply("Job", "theirs", metadata=labels, spec={"template": TEMPLATE | {"metadata": labels}})
    changed = patch_for(cluster, owned_by("Job", "theirs") | labels)
    assert "/spec/initContainers" in changed
    assert "/metadata/labels" not in changed
    (ours,) = cluster.active_jobs()
    assert not patch_for(cluster, owned_by("Job", ours["metadata"]["name"]) | labels)


@pytest.mark.parametrize(("failing", "still_injected"), [("agent", True), (INSTALLER, False)])
def test_only_our_own_containers_failure_in_an_agents_job_stops_injection(cluster, failing, still_injected):
    running_cron_job(cluster)
    spec = TEMPLATE["spec"] | {"initContainers": [{"name": INSTALLER}]}
    status = {"phase": "Failed", "containerStatuses": [{"name": failing, "state": {"terminated": {"exitCode": 1}}}]}
    metadata = owned_by("Job", "by-hand") | {"labels": {ROLE_LABEL: "agent"}}
    cluster.apply("Pod", "pod", metadata=metadata, spec=spec, status=status)
    assert bool(patch_for(cluster, owned_by("Job", "by-hand"))) == still_injected


def test_a_daemon_set_is_restarted(cluster):
    counts = {"desiredNumberScheduled": 1, "currentNumberScheduled": 1, "updatedNumberScheduled": 1}
    cluster.apply("DaemonSet", "support", spec={"template": TEMPLATE}, status=counts | {"observedGeneration": 9})
    cluster.apply("Pod", "pod", metadata=owned_by("DaemonSet", "support", "apps"), spec=TEMPLATE["spec"])
    cluster.policy(targetRef={"kind": "DaemonSet", "name": "support"})
    cluster.run_jobs()
    assert cluster.api.all("DaemonSet")[0]["metadata"]["generation"] == 2


@pytest.mark.parametrize(
    ("metadata", "owner"),
    [
        ({"labels": LABELS}, "no controller"),
        ({"labels": LABELS | {ROLE_LABEL: "job"}}, "no controller"),
        ({"labels": LABELS | {READER_LABEL: "true"}}, "no controller"),
        (owned_by("ReplicaSet", "rollout-1", "apps"), "ReplicaSet"),
        (owned_by("StatefulSet", "support", "apps.kruise.io"), "StatefulSet"),
    ],
)
def test_a_matching_pod_of_another_kind_is_named(cluster, metadata, owner):
    cluster.deployment()
    cluster.apply("Pod", "stray", metadata=metadata, spec=TEMPLATE["spec"])
    cluster.apply("Pod", "unrelated", spec=TEMPLATE["spec"])
    cluster.cluster_policy()
    cluster.run_jobs()
    status = summary(cluster)
    assert (status["conditions"][0]["reason"], status["uncoveredPods"]) == ("PodsNotCovered", [f"ns/stray ({owner})"])


def test_the_status_says_how_to_leave_out_the_database_beside_an_agent(cluster):
    cluster.deployment(labels=LABELS | {"app": "api"})
    cluster.deployment("postgres", LABELS | {"app": "api", "component": "db"}, claim=None, workingDir="")
    cluster.cluster_policy()
    assert '{key: component, operator: NotIn, values: ["db"]}' in summary(cluster)["conditions"][0]["message"]


def test_a_meshs_proxy_is_not_taken_for_the_agent(cluster):
    running_cron_job(cluster)
    spec = {"containers": [{"name": "linkerd-proxy", "image": "proxy"}, *TEMPLATE["spec"]["containers"]]}
    changed = patch_for(cluster, owned_by("Job", "by-hand"), spec)
    assert [path for path in changed if path.endswith("/env")] == ["/spec/containers/1/env"]


@pytest.mark.parametrize("is_silent", [False, True])
def test_a_cron_job_whose_pods_have_never_loaded_the_library_is_named(cluster, is_silent):
    cluster.apply("CronJob", "support", **BODIES["CronJob"])
    cluster.policy(targetRef={"kind": "CronJob", "name": "support"})
    cluster.run_jobs(Result(reports=PodReports(none_left=is_silent)))
    assert ("no process has loaded it yet" in cluster.condition("Injected")["message"]) == is_silent

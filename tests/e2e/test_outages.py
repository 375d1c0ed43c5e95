"""Each of these has the cluster to itself."""

import threading
from contextlib import contextmanager

import pytest

from tests.stories.compliance import cluster_policy
from tests.support.namespace import NEVER, has_library, idle, name_of, pod_spec
from tests.support.records import PERSONA, numbered
from tests.support.waiting import stays, until

pytestmark = [pytest.mark.disruptive, pytest.mark.xdist_group("disruptive")]


def admit(cluster, namespace):
    """Whether a new pod of the Deployment would get the library; None if it would be refused."""
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "support-x", "uid": "1", "controller": True}
    metadata = {"name": "trial", "labels": {"pod-template-hash": "x"}, "ownerReferences": [owner]}
    pod = {"metadata": metadata, "spec": {"containers": [{"name": "agent", "image": "agent"}]}}
    response = cluster.request("POST", cluster.path("Pod", namespace), params={"dryRun": "All"}, json=pod)
    return has_library(response.json()) if response.ok else None


@contextmanager
def stream_of_pods(cluster, namespace):
    outcomes, done = [], threading.Event()

    def keep_asking():
        while not done.wait(0.1):
            outcomes.append(admit(cluster, namespace))

    thread = threading.Thread(target=keep_asking)
    thread.start()
    try:
        yield outcomes
    finally:
        done.set()
        thread.join()


def kill(cluster, operator, pod):
    cluster.kubectl("delete", "pod", f"--namespace={operator.namespace}", name_of(pod), "--force", "--grace-period=0")


def test_it_converges_after_the_controller_a_webhook_and_the_api_server_are_killed_in_mid_work(cluster, ns, operator):
    ns.volume().write(PERSONA, numbered(5))
    ns.apply(idle(ns.workload()))
    ns.rolled_out()
    ns.policy(maxEntries=2, prune=NEVER)
    until(lambda: ns.jobs("check"), "the check Job")
    kill(cluster, operator, operator.pods("webhook")[0])
    with cluster.api_server_down():
        pass
    until(ns.jobs, "the prune Job", 150)
    kill(cluster, operator, operator.pods("controller")[0])
    status = ns.ready()
    assert (status["pods"], status["lastPrune"]["evicted"], len(ns.jobs())) == ("1/1", {"cap": 3}, 1)
    assert ns.get("Deployment", "support")["metadata"]["generation"] == 2


def test_with_the_webhook_down_pods_start_and_are_replaced_later_unless_a_namespace_fails_closed(
    cluster, namespaces, operator
):
    ns, closed = namespaces(), namespaces({"learnpolicy.dev/failure-policy": "Fail"})
    ns.policy(maxEntries=2, rollout="Auto")

    def scale(replicas):
        cluster.kubectl(
            "scale", f"--namespace={operator.namespace}", "deploy/learnpolicy-webhook", f"--replicas={replicas}"
        )

    scale(0)
    try:
        until(lambda: admit(cluster, closed.name) is None, "the webhook to be gone")
        cluster.kubectl("label", "--overwrite", "namespace", "kube-system", "learnpolicy.dev/failure-policy=Fail")
        assert admit(cluster, "kube-system") is admit(cluster, operator.namespace) is False
        ns.apply(idle(ns.workload(claim=None)))
        (slipped,) = ns.rolled_out()
        ns.condition("LearnPolicy", "support", "Injected", "False", "WebhookUnavailable")
        stays(lambda: [name_of(pod) for pod in ns.pods()] == [name_of(slipped)], "no restart in vain", 3)
    finally:
        cluster.kubectl("label", "namespace", "kube-system", "learnpolicy.dev/failure-policy-")
        scale(2)
    ns.condition("LearnPolicy", "support", "Injected", reason="Injected")
    assert ns.get("Deployment", "support")["metadata"]["generation"] == 2


def test_where_our_image_cannot_be_pulled_nothing_is_restarted_and_new_pods_run_without_it(cluster, ns, images):
    node = cluster.nodes[1]
    ns.apply(idle(ns.workload(claim=None, node=node)))
    (pod,) = ns.rolled_out()
    cluster.on_node(node, f"ctr --namespace=k8s.io images remove {images.operator}")
    try:
        ns.policy(maxEntries=2, rollout="Auto")
        assert (
            images.operator in ns.condition("LearnPolicy", "support", "Injected", "False", "ImagePullFailed")["message"]
        )
        assert ns.get("Deployment", "support")["metadata"]["generation"] == 1
        ns.delete("Pod", pod)
        assert not has_library(ns.rolled_out()[0])
    finally:
        cluster.load(images.operator)
    ns.condition("LearnPolicy", "support", "Injected", reason="Injected", timeout=180)


def test_an_upgrade_and_certificate_renewals_miss_no_pod_and_its_limits_hold(cluster, namespaces, operator):
    ns, paced = namespaces(), namespaces({"compliance": "paced"})
    ns.policy(maxEntries=2)
    until(lambda: admit(cluster, ns.name), "the webhook to know the policy")
    for number in range(3):
        paced.volume(f"data-{number}")
        paced.apply(idle(paced.workload(f"agent-{number}", claim=f"data-{number}")))
    certificates, busy = set(), []

    def look():
        certificates.add(cluster.get("Secret", "learnpolicy-webhook-tls", operator.namespace)["data"]["tls.crt"])
        jobs = sum(bool(job["status"].get("active")) for job in paced.list("Job"))
        rolling = sum(each["status"].get("replicas", 0) > 1 for each in paced.list("Deployment"))
        busy.append((jobs, rolling))
        status = cluster.get("ClusterLearnPolicy", "paced").get("status", {})
        ready = [each["status"] for each in status.get("conditions", ()) if each["type"] == "Ready"]
        return len(certificates) >= 3 and ready == ["True"]

    with stream_of_pods(cluster, ns.name) as outcomes:
        operator.install(certificate={"lifetimeSeconds": 30}, jobs={"maxConcurrent": 1}, maxConcurrentRestarts=1)
        with cluster_policy(cluster, "paced") as apply:
            apply(rollout="Auto", prune=NEVER)
            until(look, "two renewals, and all three workloads", 200)
    assert len(outcomes) > 50
    assert set(outcomes) == {True}
    assert [max(counts) for counts in zip(*busy, strict=True)] == [1, 1]


def test_uninstalling_leaves_agents_running_and_plain_manifests_install_it_again(cluster, ns, operator):
    ns.policy(maxEntries=2, rollout="Auto")
    until(lambda: admit(cluster, ns.name), "the webhook to know the policy")
    workload = idle(ns.workload(claim=None))
    pod_spec(workload)["containers"][0]["command"] = ["sleep", "3600"]
    ns.apply(workload)
    (pod,) = ns.rolled_out()
    operator.uninstall()
    manifests = operator.template()
    try:
        assert [name_of(each) for each in ns.rolled_out()] == [name_of(pod)]
        assert ns.get("LearnPolicy", "support")
        ns.delete("Pod", pod)
        assert not has_library(ns.rolled_out()[0])
        cluster.kubectl("apply", "-f", "-", input=manifests)
        ns.condition("LearnPolicy", "support", "Injected", reason="Injected", timeout=150)
        until(lambda: all(map(has_library, ns.pods())), "the pod to be replaced", 150)
    finally:
        # The CRDs stay, and the next install takes them over again.
        cluster.kubectl("delete", "--ignore-not-found", "-f", "-", input=operator.template(crds={"install": False}))

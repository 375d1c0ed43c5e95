import copy
import json
import time

import pytest

from hack.cluster.base import answer
from tests.support.namespace import has_library, idle, name_of, pod_spec
from tests.support.waiting import stays, until

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
SMALL = {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}}
CAPPED = """
import sys
from praisonaiagents.memory.learn.stores import PersonaStore
store = PersonaStore(user_id=sys.argv[1])
for number in range(4):
    store.add(str(number))
print(len(store.list_all()), sys.path[1], sys.path[2])
"""


def test_every_source_of_pythonpath_survives_under_restricted_security_and_a_quota(namespaces):
    ns = namespaces(RESTRICTED)
    quota = {"hard": {"limits.cpu": "16", "limits.memory": "16Gi", "requests.cpu": "4", "requests.memory": "4Gi"}}
    ns.apply(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "all"}, "spec": quota},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "paths"}, "data": {"PYTHONPATH": "/map:/b"}},
    )
    workload = ns.workload(claim=None)
    spec = pod_spec(workload)
    spec["securityContext"] |= {"runAsUser": 1000680000, "runAsGroup": 0}
    base = spec["containers"][0] | {"command": ["sleep", "86400"], "resources": SMALL}
    del base["readinessProbe"]
    from_map = {"name": "PYTHONPATH", "valueFrom": {"configMapKeyRef": {"name": "paths", "key": "PYTHONPATH"}}}
    spec["containers"] = [
        base | {"name": "sidecar"},
        base | {"name": "image"},
        base | {"name": "env", "env": [*base["env"], {"name": "PYTHONPATH", "value": "/env:/b"}]},
        base | {"name": "value-from", "env": [*base["env"], from_map]},
        base | {"name": "env-from", "envFrom": [{"configMapRef": {"name": "paths"}}]},
    ]
    spec["terminationGracePeriodSeconds"] = 0
    ns.apply(workload)
    ns.rolled_out()
    before = ns.get("Deployment", "support")["spec"]
    ns.policy(maxEntries=2, containers=["image", "env", "value-from", "env-from"], rollout="Auto")
    ns.condition("LearnPolicy", "support", "Injected", reason="Injected", timeout=150)
    (pod,) = ns.rolled_out()

    seen = {c["name"]: ns.exec(pod, "python", "-c", CAPPED, c["name"], container=c["name"]) for c in spec["containers"]}
    assert {name: output.split()[:2] for name, output in seen.items()} == {
        "sidecar": ["4", "/opt/agent"],
        "image": ["2", "/opt/agent"],
        "env": ["2", "/env"],
        "value-from": ["2", "/map"],
        "env-from": ["2", "/map"],
    }
    after = ns.get("Deployment", "support")["spec"]
    assert list(after["template"]["metadata"].pop("annotations")) == ["learnpolicy.dev/restartedAt"]
    assert after == before
    assert (
        "no claim at /data/.praisonai"
        in ns.condition("LearnPolicy", "support", "Pruned", "False", "NoVolume")["message"]
    )


def test_admitting_a_pod_twice_changes_nothing_and_a_forged_policy_is_overwritten(ns):
    workload = idle(ns.workload(claim=None, replicas=0))
    workload["spec"]["template"]["metadata"]["annotations"] = {"learnpolicy.dev/policy": '{"format": 1}'}
    ns.apply(workload)
    ns.policy(maxEntries=7, flush={})
    ns.condition("LearnPolicy", "support", "Injected", reason="NoPods")
    ns.scale(1)
    (pod,) = ns.rolled_out()
    assert json.loads(pod["metadata"]["annotations"]["learnpolicy.dev/policy"])["maxEntries"] == 7

    metadata = {key: pod["metadata"][key] for key in ("labels", "annotations", "ownerReferences")} | {"name": "again"}
    body = {"metadata": metadata, "spec": copy.deepcopy(pod["spec"])}
    again = answer(ns.cluster.request("POST", ns.cluster.path("Pod", ns.name), params={"dryRun": "All"}, json=body))
    assert (again["spec"], again["metadata"]["annotations"]) == (pod["spec"], metadata["annotations"])


def test_an_edit_and_a_deletion_reach_a_running_pod(ns, record_property):
    ns.policy(maxEntries=5)
    ns.condition("LearnPolicy", "support", "Ready", "False", "TargetNotFound")
    ns.apply(ns.workload(claim=None))
    (pod,) = ns.rolled_out()
    agent, numbers = ns.agent(pod), iter(range(10_000))

    def size():
        return agent.learn("alice", [f"fact {next(numbers)}"])[0]

    assert [size() for _ in range(7)] == [1, 2, 3, 4, 5, 5, 5]
    ns.patch("LearnPolicy", "support", {"spec": {"maxEntries": 2}})
    started = time.monotonic()
    until(lambda: size() == 2, "the lower cap")
    record_property("seconds until an edit applies", round(time.monotonic() - started, 2))
    ns.delete("LearnPolicy", "support")
    until(lambda: size() > 5, "the cap to be lifted")
    (same,) = ns.pods()
    assert (name_of(same), same["status"]["containerStatuses"][0]["restartCount"]) == (name_of(pod), 0)


def test_a_manual_rollout_restarts_nothing_and_says_what_to_run(ns):
    ns.apply(idle(ns.workload(claim=None)))
    (pod,) = ns.rolled_out()
    ns.policy(rollout="Manual")
    condition = ns.condition("LearnPolicy", "support", "Injected", "False", "RestartNeeded")
    assert f"kubectl rollout restart -n {ns.name} deployment/support" in condition["message"]
    assert ns.get("LearnPolicy", "support")["status"]["pods"] == "0/1"
    stays(lambda: [name_of(each) for each in ns.pods()] == [name_of(pod)], "the pod is the same", 3)


def test_data_on_no_claim_is_lost_to_a_restart_only_when_asked_and_never_under_a_hold(ns):
    ns.apply(idle(ns.workload(claim=None)))
    (pod,) = ns.rolled_out()
    ns.exec(pod, "sh", "-c", "echo learnt > /data/fact")
    for spec, advice in (({}, "set rollout: Auto"), ({"rollout": "Auto", "legalHold": True}, "has a legal hold")):
        ns.policy(**spec)
        assert advice in ns.condition("LearnPolicy", "support", "Injected", "False", "RestartWouldLoseData")["message"]
        assert ns.get("Deployment", "support")["metadata"]["generation"] == 1
    assert ns.exec(pod, "cat", "/data/fact").strip() == "learnt"
    ns.policy(rollout="Auto", legalHold=False)
    ns.condition("LearnPolicy", "support", "Injected", reason="Injected", timeout=150)


def test_when_our_init_container_fails_the_workload_runs_without_us(ns):
    workload = idle(ns.workload(claim=None))
    spec = pod_spec(workload)
    # A file where the library's directory has to go.
    spec["volumes"].append({"name": "learnpolicy-library", "emptyDir": {}})
    mount = {"name": "learnpolicy-library", "mountPath": "/in"}
    image = spec["containers"][0]["image"]
    spec["initContainers"] = [
        {"name": "a", "image": image, "command": ["touch", "/in/learnpolicy"], "volumeMounts": [mount]}
    ]
    ns.policy(maxEntries=5)
    ns.condition("LearnPolicy", "support", "Ready", "False", "TargetNotFound")
    ns.apply(workload)
    condition = ns.condition("LearnPolicy", "support", "Injected", "False", "InitContainerFailed")
    assert "learnpolicy-install ended with exit code 1" in condition["message"]
    (pod,) = ns.rolled_out()
    assert not has_library(pod)
    assert "InjectionStopped" in [event["reason"] for event in ns.list("Event")]


@pytest.fixture
def only_their_images(cluster, ns):
    """An admission rule, as many clusters have, that our image does not pass."""
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    check = "!has(object.spec.initContainers) || object.spec.initContainers.all(c, !c.image.contains('learnpolicy'))"
    rule = {"matchConstraints": {"resourceRules": [pods]}, "validations": [{"expression": check, "message": "no way"}]}
    scope = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}}}
    binding = {"policyName": ns.name, "validationActions": ["Deny"], "matchResources": scope}
    kinds = {"ValidatingAdmissionPolicy": rule, "ValidatingAdmissionPolicyBinding": binding}
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": ns.name}}
    cluster.apply(*(head | {"kind": kind, "spec": spec} for kind, spec in kinds.items()))
    containers = [{"name": "a", "image": "learnpolicy"}]
    trial = {
        "metadata": {"name": "a"},
        "spec": {"containers": [{"name": "b", "image": "b"}], "initContainers": containers},
    }
    path = cluster.path("Pod", ns.name)
    until(lambda: not cluster.request("POST", path, params={"dryRun": "All"}, json=trial).ok, "the rule to apply")
    yield
    for kind in kinds:
        cluster.delete(kind, ns.name)


def test_when_pods_with_our_image_are_refused_the_workload_runs_without_us(ns, only_their_images):
    ns.policy(maxEntries=5)
    ns.condition("LearnPolicy", "support", "Ready", "False", "TargetNotFound")
    ns.apply(idle(ns.workload(claim=None)))
    assert "no way" in ns.condition("LearnPolicy", "support", "Injected", "False", "PodRefused")["message"]
    assert not has_library(ns.rolled_out()[0])

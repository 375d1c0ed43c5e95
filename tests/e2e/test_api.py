import pytest

from hack.shell import CommandFailed
from tests.stories.compliance import request
from tests.support.namespace import API_VERSION
from tests.support.waiting import until

REFUSED = [
    ({"maxEntries": -1}, "spec.maxEntries"),
    ({"flush": {"timeoutSeconds": 0}}, "spec.flush.timeoutSeconds"),
    ({"flush": {"timeoutSeconds": "Infinity"}}, "spec.flush.timeoutSeconds"),
    ({"flush": {"timeoutSeconds": float("inf")}}, "Inf"),
    ({"targetRef": {"kind": "ReplicaSet", "name": "a"}}, "spec.targetRef.kind"),
    ({"maxEntries": 1, "max_entries": 1}, "not both"),
    ({"storage": {"paths": ["/data/../etc"]}}, "must not contain"),
    ({"identity": {}}, "exactly one of"),
    ({"identity": {"memoryUserId": False}}, "exactly one of"),
    ({"identity": {"header": "X-User", "memoryUserId": True}}, "exactly one of"),
    ({"identity": {"jsonField": "user..id"}}, "spec.identity.jsonField"),
    ({"maxEntires": 1}, "unknown field"),
]


def test_bad_specs_are_refused_at_apply(ns):
    for spec, words in REFUSED:
        with pytest.raises(CommandFailed, match=words):
            ns.policy(**spec)
    for user in ("", " ", "a\tb"):
        with pytest.raises(CommandFailed, match="must not be empty"):
            request(ns, "LearnErasure", "bad", userId=user)
    for spec, words in (
        ({"aliases": [""]}, "must not be empty"),
        ({"aliases": ["b", "b"]}, "must differ"),
        ({"aliases": ["a"]}, "must differ"),
        ({"reference": "x" * 201}, "spec.reference"),
    ):
        with pytest.raises(CommandFailed, match=words):
            request(ns, "LearnErasure", "bad", userId="a", **spec)
    request(ns, "LearnErasure", "good", userId="../a+b@example.com")
    with pytest.raises(CommandFailed, match="immutable"):
        request(ns, "LearnErasure", "good", userId="bob")
    ns.condition("LearnErasure", "good", "Ready", "False", "NoPolicy")
    with pytest.raises(CommandFailed, match="selector must not be empty"):
        ns.apply(
            {
                "apiVersion": API_VERSION,
                "kind": "ClusterLearnPolicy",
                "metadata": {"name": "a"},
                "spec": {"selector": {}},
            }
        )
    lending = {"selector": {"matchLabels": {"a": "b"}}, "storage": {"claimName": "data"}}
    with pytest.raises(CommandFailed, match="that workload's LearnPolicy"):
        ns.apply({"apiVersion": API_VERSION, "kind": "ClusterLearnPolicy", "metadata": {"name": "a"}, "spec": lending})


def test_praisonais_spelling_works_and_defaults_stay_out_of_the_spec(ns):
    ns.policy(max_entries=5, retention_days=9)
    ns.condition("LearnPolicy", "support", "Ready", "False")
    policy = ns.get("LearnPolicy", "support")
    assert sorted(policy["spec"]) == ["max_entries", "retention_days", "targetRef"]
    assert policy["status"]["limits"] == "5 entries, 9d idle"
    assert policy["status"]["effective"]["prune.schedule"] == {"value": "@hourly", "source": "default"}
    assert "finalizers" not in policy["metadata"]
    assert "least used" in until(lambda: explain(ns, "learnpolicy.spec.maxEntries"), "kubectl explain")


def explain(ns, field):
    try:
        return ns.kubectl("explain", field)
    except CommandFailed:
        return None


def may(cluster, user, verb, resource, namespace):
    resource, _, group = resource.partition(".")
    attributes = {"verb": verb, "resource": resource, "group": group, "namespace": namespace}
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    return cluster.request("POST", cluster.path("SubjectAccessReview"), json=review).json()["status"]["allowed"]


def test_only_admins_may_erase_and_the_operator_may_read_no_tenants_secret(cluster, ns, operator):
    roles = ("view", "edit", "admin")
    for role in roles:
        ns.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")

    def who_may(verb, plural):
        return [role for role in roles if may(cluster, role, verb, f"{plural}.learnpolicy.dev", ns.name)]

    until(lambda: who_may("list", "learnpolicies") == list(roles), "the bindings")
    assert who_may("create", "learnpolicies") == who_may("create", "learnrestores") == ["edit", "admin"]
    assert who_may("create", "learnerasures") == who_may("list", "learnerasures") == ["admin"]
    assert who_may("create", "clusterlearnpolicies") == who_may("create", "clusterlearnerasures") == []
    assert who_may("list", "learnlocations") == who_may("create", "learnlocations") == []
    for component in ("controller", "webhook"):
        user = f"system:serviceaccount:{operator.namespace}:learnpolicy-{component}"
        assert [verb for verb in ("get", "list", "create") if may(cluster, user, verb, "secrets", ns.name)] == []
        assert may(cluster, user, "create", "jobs.batch", ns.name) == (component == "controller")


def test_the_operators_pods_meet_restricted_pod_security(cluster, operator):
    label = "pod-security.kubernetes.io/enforce=restricted"
    trial = cluster.run("kubectl", "label", "--dry-run=server", "--overwrite", "namespace", operator.namespace, label)
    assert trial.stderr == ""


def test_the_webhook_has_two_replicas_of_which_one_may_be_disrupted(cluster, operator):
    def budget():
        name = ("poddisruptionbudget", "learnpolicy-webhook", f"--namespace={operator.namespace}")
        return cluster.kubectl("get", *name, "--output=jsonpath={.status.currentHealthy} {.status.disruptionsAllowed}")

    until(lambda: budget() == "2 1", "the budget")

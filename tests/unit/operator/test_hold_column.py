"""What `kubectl get` shows of a legal hold."""

from functools import reduce

from learnpolicy_operator.api.kinds import KINDS
from tests.support.controller import NAMESPACE


def shown(cluster, name):
    kind, namespace = (KINDS[1], None) if name == "rules" else (KINDS[0], NAMESPACE)
    (path,) = (path for heading, _, path in kind.columns if heading == "Hold")
    return reduce(dict.get, path.split(".")[1:], cluster.api.objects[kind.name, namespace, name])


def test_a_cluster_policys_hold_shows_on_both_kinds_until_it_is_lifted(cluster):
    cluster.cluster_policy(legalHold=True)
    assert shown(cluster, "rules") is True
    cluster.deployment()
    cluster.policy(legalHold=False)
    cluster.cluster_policy()
    assert (shown(cluster, "rules"), shown(cluster, "support")) == (True, True)
    cluster.cluster_policy(legalHold=False)
    assert (shown(cluster, "rules"), shown(cluster, "support")) == (False, False)


def test_a_hold_shows_from_a_policy_that_is_in_conflict_or_gone(cluster):
    cluster.deployment()
    cluster.policy()
    assert shown(cluster, "support") is False
    cluster.policy("second", targetRef={"kind": "Deployment", "name": "support"}, legalHold=True)
    assert (shown(cluster, "support"), shown(cluster, "second")) == (True, True)
    cluster.delete("LearnPolicy", "second")
    assert shown(cluster, "support") is True

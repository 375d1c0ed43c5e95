"""What the controller remembers survives a deletion, and one namespace's part of it is nothing to another."""

from learnpolicy_operator.cluster.kube.client import ApiError
from learnpolicy_operator.cluster.mirrors.records import Rollouts
from tests.support.controller import NAMESPACE
from tests.support.pods import running

SUPPORT = "LearnPolicy/ns/support"


def refuse_writes_for_the_namespace(cluster):
    """Returns what ends the refusal."""
    put = cluster.api.put

    def refusing(kind, namespace, name, **fields):
        if namespace == "operator" and (name.startswith(f"{NAMESPACE}-") or SUPPORT in str(fields)):
            raise ApiError(422, "too long")
        return put(kind, namespace, name, **fields)

    cluster.api.put, cluster.may_fail = refusing, {NAMESPACE}
    return lambda: setattr(cluster.api, "put", put)


def test_a_refused_write_fails_its_own_namespace_alone(cluster):
    cluster.deployment()
    cluster.policy(archive={"purgeAfterDays": 1})
    mend = refuse_writes_for_the_namespace(cluster)
    cluster.policy(archive={"purgeAfterDays": 1}, legalHold=True)
    assert cluster.active_jobs() == []
    cluster.restart()
    cluster.tenant("other")
    cluster.deployment(namespace="other")
    cluster.policy(namespace="other", legalHold=True)
    assert [task.origin.namespace for task in cluster.run_jobs()] == ["other"]
    assert cluster.holds() == ["LearnPolicy/other/support"]
    for _ in range(8):
        cluster.wait(minutes=1)
    assert cluster.condition("Ready")["reason"] == "ReconcileFailed"
    mend()
    cluster.wait(minutes=1)
    assert (len(cluster.run_jobs()), len(cluster.holds())) == (1, 2)


def test_the_record_of_a_hold_is_written_again_and_its_loss_is_logged(cluster, caplog):
    cluster.policy(legalHold=True)
    cluster.delete("LearnPolicy", "support")
    (name,) = (name for kind, _, name in cluster.api.objects if name.startswith("learnpolicy-hold."))
    cluster.delete("ConfigMap", name, "operator")
    cluster.wait(minutes=5)
    assert (cluster.holds(), f"hold of {SUPPORT} was deleted" in caplog.text) == ([SUPPORT], True)


def test_a_damaged_record_may_be_a_hold_so_nothing_is_purged(cluster):
    labels = {"labels": {"learnpolicy.dev/role": "hold"}}
    cluster.apply("ConfigMap", "learnpolicy-hold.0", "operator", metadata=labels, data={"record.json": "{"})
    cluster.restart()
    cluster.deployment()
    cluster.policy(archive={"purgeAfterDays": 1})
    assert cluster.run_jobs() == []


def test_a_reader_that_polls_the_rollouts_sees_each_come_and_go(cluster):
    def polled():
        rollouts.replace(rollouts.fetch(cluster.api))
        return [each.restarts for each in rollouts]

    rollouts = Rollouts("operator")
    running(cluster)
    cluster.policy()
    cluster.run_jobs()
    assert polled() == [1]
    cluster.delete("LearnPolicy", "support")
    assert polled() == []

"""Where a Job runs, and what it can start without."""

import pytest

from tests.support.controller import NAMESPACE, orders_of
from tests.support.pods import METADATA, TEMPLATE, running


@pytest.mark.parametrize(("nodes", "pinned", "several"), [("", None, False), ("aa", "a", False), ("ab", None, True)])
def test_a_job_on_a_shared_claim_joins_the_pods_if_they_are_on_one_node(cluster, nodes, pinned, several):
    cluster.apply("PersistentVolumeClaim", "data", spec={"accessModes": ["ReadWriteMany"]})
    cluster.deployment(replicas=len(nodes))
    for number, node in enumerate(nodes):
        cluster.apply("Pod", f"pod-{number}", metadata=METADATA, spec=TEMPLATE["spec"] | {"nodeName": node})
    cluster.policy(rollout="Manual")
    (job,) = cluster.active_jobs()
    affinity = str(job["spec"]["template"]["spec"].get("affinity"))
    assert (f"['{pinned}']" in affinity if pinned else affinity == "None", orders_of(job).on_several_nodes) == (
        True,
        several,
    )


def test_a_job_starts_without_the_buckets_secret_and_certificates(cluster):
    cluster.deployment()
    cluster.policy(archive={"s3": {"bucket": "archive", "secretName": "keys", "caBundle": {"configMapName": "ca"}}})
    pod = cluster.active_jobs()[0]["spec"]["template"]["spec"]
    references = [each["valueFrom"]["secretKeyRef"] for each in pod["containers"][0]["env"] if "valueFrom" in each]
    references += [each["configMap"] for each in pod["volumes"] if "configMap" in each]
    assert [each["optional"] for each in references] == [True] * 4


def test_a_cluster_policys_restart_is_an_event_on_the_workload(cluster):
    running(cluster)
    cluster.cluster_policy(rollout="Auto")
    cluster.run_jobs()
    (event,) = (each for each in cluster.api.all("Event") if each["reason"] == "Restarted")
    assert (event["metadata"]["namespace"], event["involvedObject"]["kind"]) == (NAMESPACE, "Deployment")

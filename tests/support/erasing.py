"""A ClusterLearnErasure, and its tenants, on the controller in memory."""

import json

from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.summary import SummaryReceipt, config_map_name
from tests.support.controller import orders_of

KIND, ALICE = "ClusterLearnErasure", "alice@example.com"
S3 = {"bucket": "archive", "secretName": "keys"}
TEAM_A = {"matchLabels": {"team": "a"}}


def erase(cluster, name="ticket", **spec):
    created = {"creationTimestamp": cluster.api.now().isoformat()}
    cluster.apply(KIND, name, None, metadata=created, spec={"userId": ALICE} | spec)


def work(cluster, found=(), result=None, but=None):
    """Lets the Jobs succeed, each erasing two entries. Returns the namespace and the orders of each that erased."""
    erased = []
    while jobs := [job for job in cluster.active_jobs() if job["metadata"]["namespace"] != but]:
        task = orders_of(jobs[0])
        if task.action == "erase":
            erased.append((jobs[0]["metadata"]["namespace"], task))
        rest = [each for each in sorted(found) if each > task.after]
        answers = {"erase": result or Result(erased=2), "survey": Result(found=rest[:1], more=len(rest) > 1)}
        cluster.finish(jobs[0], answers.get(task.action))
    cluster.wait(seconds=3)
    return erased


def status(cluster, name="ticket"):
    return cluster.api.objects[KIND, None, name]["status"]


def ready(cluster, name="ticket"):
    (condition,) = status(cluster, name)["conditions"]
    return status(cluster, name)["phase"], condition["status"], condition["reason"]


def incomplete(cluster, name="ticket"):
    listed = status(cluster, name).get("incomplete", ())
    return {f"{each['namespace']}/{each['workload']}": (each["state"], each["reason"]) for each in listed}


def receipt(cluster):
    found = cluster.api.objects.get(("ConfigMap", "operator", config_map_name("ticket")))
    return found and SummaryReceipt.from_config_map(found)


def holding_the_id(cluster):
    return {
        (kind, namespace) for (kind, namespace, _), body in cluster.api.objects.items() if ALICE in json.dumps(body)
    }


def add_tenant(cluster, namespace, team="a", **policy):
    cluster.tenant(namespace)
    cluster.apply("Namespace", namespace, None, metadata=labelled(cluster, namespace, team))
    cluster.deployment(namespace=namespace, labels={} if policy else None)
    if policy:
        cluster.policy(namespace=namespace, **policy)
    cluster.run_jobs()


def labelled(cluster, namespace, team):
    return cluster.api.objects["Namespace", None, namespace]["metadata"] | {"labels": {"team": team}}


def remove_tenant(cluster, namespace):
    for kind, home, name in [*cluster.api.objects]:
        if home == namespace:
            cluster.api.remove(kind, home, name)
    cluster.delete("Namespace", namespace, None)

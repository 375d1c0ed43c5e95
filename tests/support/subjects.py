"""A covered Deployment and the results of its Jobs, with no controller."""

from datetime import UTC, datetime

from learnpolicy_operator.api.result import PodReports, Result
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.objects.job import LaunchedJob, Purpose, observed
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World

NOW = datetime(2026, 3, 1, tzinfo=UTC)
INSTALLATION = Installation(namespace="operator", image="ours")


def subject_of(container=None, **spec):
    def body(kind, name, spec, **rest):
        times = {"creationTimestamp": "2026-01-01T00:00:00Z", "resourceVersion": "1", "generation": 1}
        return {"kind": kind, "metadata": {"namespace": "ns", "name": name, "uid": kind} | times, "spec": spec, **rest}

    agent = {"name": "agent", "workingDir": "/data", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    template = {"metadata": {}, "spec": {"containers": [agent | (container or {})], "volumes": volumes}}
    world, key = World(INSTALLATION), Key("ns", "Deployment", "support")
    world.workloads.kinds["Deployment"].put(
        body("Deployment", "support", {"replicas": 1, "selector": {}, "template": template})
    )
    world.workloads.claims.put(body("PersistentVolumeClaim", "data", {}, status={"phase": "Bound"}))
    world.catalog.policies.put(
        body("LearnPolicy", "p", {"targetRef": {"kind": "Deployment", "name": "support"}} | spec)
    )
    return world.resolver.subject(key, world.resolver.covering(key).enforced)


def runs_of(subject, waited=0, **reports):
    purpose = Purpose(action="prune", revision=subject.effective.revision)
    backlog = {"waiting_messages": 4 * bool(waited), "oldest_waiting_seconds": waited}
    output = Result(**backlog, reports=PodReports(**{"processes": 1} | reports)).model_dump_json()
    return [LaunchedJob("ns", "job", "1", frozenset(), purpose, NOW, False, NOW, None, output)]


def flushing(subject, runs):
    return subject.flushing(observed(runs), NOW)

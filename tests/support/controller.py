"""The real controller, on an API server that is a dictionary: enough to see what it decides, with no cluster."""

import copy
import itertools
import json
from datetime import UTC, datetime, timedelta

from learnpolicy_operator.api.kinds import PRUNE_ANNOTATION
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import Task
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube.client import ApiError
from learnpolicy_operator.cluster.objects.job import claims_to_be_ours
from learnpolicy_operator.controller.jobs import slots
from learnpolicy_operator.controller.worker import Worker

NAMESPACE = "ns"
INSTALLATION = Installation(namespace="operator", image="ours")
_START = datetime(2026, 1, 1, tzinfo=UTC)
# Schedules go by the time of day, so a test must not start at whatever time it is run.
_NOW = datetime(2026, 6, 1, 0, 10, tzinfo=UTC)


def merged(target, patch):
    if not (isinstance(target, dict) and isinstance(patch, dict)):
        return patch
    return target | {name: merged(target.get(name), value) for name, value in patch.items()}


class Api:
    """The methods of `Kube` that the controller calls. Of selectors it knows only those that its answers depend on."""

    def __init__(self):
        self.objects, self.watch = {}, lambda body, deleted: None
        self._versions, self._ticks, self.ahead = itertools.count(1), itertools.count(), timedelta()

    def now(self):
        return _NOW + self.ahead + timedelta(microseconds=next(self._ticks))

    def put(self, kind, namespace, name, **fields):
        version, old = next(self._versions), self.objects.get((kind, namespace, name))
        created = (_START + timedelta(seconds=version)).strftime("%Y-%m-%dT%H:%M:%SZ")
        created = self.now().isoformat() if kind == "Job" else created
        first = {"name": name, "uid": f"uid-{version}", "creationTimestamp": created, "generation": 0}
        body = (old or {"kind": kind}) | copy.deepcopy(fields)
        metadata = (old["metadata"] if old else first) | body.get("metadata", {}) | {"resourceVersion": str(version)}
        metadata["generation"] += not old or body.get("spec") != old.get("spec")
        body["metadata"] = metadata | ({"namespace": namespace} if namespace else {})
        if kind == "ConfigMap" and len(json.dumps(body["data"])) > 1 << 20:
            raise ApiError(422, "too long")
        self.objects[kind, namespace, name] = body
        self.watch(body, False)
        return body

    def remove(self, kind, namespace, name):
        if body := self.objects.pop((kind, namespace, name), None):
            self.watch(merged(body, {"metadata": {"resourceVersion": str(next(self._versions))}}), True)

    def all(self, kind):
        return [body for (its_kind, _, _), body in self.objects.items() if its_kind == kind]

    def get(self, resource, namespace, name):
        return self.objects.get((resource.kind, namespace, name))

    def each(self, resource, namespace, labels="", fields=""):
        found = [body for body in self.all(resource.kind) if namespace in (None, body["metadata"].get("namespace"))]
        if fields.startswith("spec.targetRef.name="):
            return [body for body in found if body["spec"]["targetRef"]["name"] == fields.partition("=")[2]]
        if fields == "spec.legalHold=true":
            return [body for body in found if body["spec"].get("legalHold")]
        if fields.startswith("metadata.name="):
            return [body for body in found if body["metadata"]["name"] == fields.partition("=")[2]]
        return [] if fields else found

    def pages(self, resource, namespace, labels=""):
        return [{"metadata": {"resourceVersion": str(next(self._versions))}, "items": self.each(resource, namespace)}]

    def create(self, resource, namespace, body, *, dry_run=False):
        if dry_run:
            return merged(body, {"spec": {"initContainers": [{"name": "learnpolicy-install"}]}})
        if self.get(resource, namespace, body["metadata"].get("name")):
            raise ApiError(409, "already exists")
        return self.put(resource.kind, namespace, body["metadata"].get("name") or str(next(self._versions)), **body)

    def merge(self, resource, namespace, name, patch):
        old = self.get(resource, namespace, name)
        return old and self.put(resource.kind, namespace, name, **{k: merged(old.get(k), patch[k]) for k in patch})

    def set_status(self, resource, namespace, name, uid, status):
        return self.put(resource.kind, namespace, name, status=status)

    def delete(self, resource, namespace, name, uid, *, foreground=False):
        self.remove(resource.kind, namespace, name)


class Controller:
    """Each method changes the cluster, and returns once the controller has nothing more to do about it."""

    def __init__(self):
        self.api = Api()
        self.may_fail = set()
        """The namespaces whose reconciles a test expects to fail."""
        self.api.put("Namespace", None, NAMESPACE, metadata={"labels": {"team": "a"}})
        self.api.put("PersistentVolumeClaim", NAMESPACE, "data", spec={}, status={"phase": "Bound"})
        self.restart()

    def restart(self):
        self.worker = Worker(self.api, INSTALLATION, self.api.now)

        def watch(body, deleted):
            for mirror in self.worker.world.watched:
                if mirror.resource.kind == body["kind"]:
                    self.worker.deliver(mirror, body, deleted)

        self.api.watch = watch
        self.worker._start()
        self.settle()

    def settle(self):
        worker = self.worker
        while True:
            worker._take_events(0)
            worker._now, due = self.api.now(), worker.agenda.next_due
            if not (slots.next_in_turn(worker.context()) or (due and due <= self.api.now())):
                return
            worker.step()
            assert {key.namespace for key in worker._failures} <= self.may_fail

    def wait(self, **duration):
        self.api.ahead += timedelta(**duration)
        self.settle()

    def apply(self, kind, name, namespace=NAMESPACE, **fields):
        self.api.put(kind, namespace, name, **fields)
        self.settle()

    def delete(self, kind, name, namespace=NAMESPACE):
        self.api.remove(kind, namespace, name)
        self.settle()

    def deployment(self, name="support", labels=None, claim="data", replicas=0, namespace=NAMESPACE, **container):
        mount = {"name": "data", "mountPath": "/data"}
        agent = {"name": "agent", "image": "agent", "workingDir": "/data", "volumeMounts": [mount]} | container
        source = {"persistentVolumeClaim": {"claimName": claim}} if claim else {"emptyDir": {}}
        user = {"runAsUser": 1, "runAsGroup": 1}
        pod = {"containers": [agent], "volumes": [{"name": "data"} | source], "securityContext": user}
        template = {"metadata": {"labels": {"governed": "yes"} if labels is None else labels}, "spec": pod}
        status = {"observedGeneration": 99, "replicas": replicas, "updatedReplicas": replicas}
        self.apply(
            "Deployment",
            name,
            namespace,
            spec={"replicas": replicas, "selector": {}, "template": template},
            status=status,
        )

    def policy(self, name="support", namespace=NAMESPACE, **spec):
        self.apply("LearnPolicy", name, namespace, spec={"targetRef": {"kind": "Deployment", "name": name}} | spec)

    def cluster_policy(self, name="rules", **spec):
        self.apply("ClusterLearnPolicy", name, None, spec={"selector": {"matchLabels": {"governed": "yes"}}} | spec)

    def ask_for_prune(self, name="support"):
        metadata = self.api.objects["LearnPolicy", NAMESPACE, name]["metadata"]
        request = {"annotations": {PRUNE_ANNOTATION: metadata["resourceVersion"]}}
        self.apply("LearnPolicy", name, metadata=metadata | request)

    def condition(self, type, name="support", kind="LearnPolicy"):
        conditions = self.api.objects[kind, NAMESPACE, name]["status"]["conditions"]
        return next(condition for condition in conditions if condition["type"] == type)

    def tenant(self, namespace):
        self.apply("Namespace", namespace, None)
        self.apply("PersistentVolumeClaim", "data", namespace, spec={}, status={"phase": "Bound"})

    def active_jobs(self, namespace=None):
        jobs = [job for job in self.api.all("Job") if "status" not in job and claims_to_be_ours(job)]
        return [job for job in jobs if namespace in (None, job["metadata"]["namespace"])]

    def finish(self, job, result=None):
        """Gives the Job a pod with this result, for as long as the controller needs to read it."""
        name, namespace, uid = (job["metadata"][field] for field in ("name", "namespace", "uid"))
        ended = {"terminated": {"exitCode": 0, "message": (result or Result()).model_dump_json()}}
        status = {"phase": "Succeeded", "containerStatuses": [{"name": "learnpolicy", "state": ended}]}
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid}
        spec = job["spec"]["template"]["spec"]
        self.api.put("Pod", namespace, name, metadata={"ownerReferences": [owner]}, spec=spec, status=status)
        end = {"type": "Complete", "status": "True", "lastTransitionTime": self.api.now().isoformat()}
        self.apply("Job", name, namespace, status={"conditions": [end]})
        self.delete("Pod", name, namespace)

    def run_jobs(self, result=None):
        """Lets every Job succeed, until there are no more. Returns their orders."""
        tasks = []
        while active := self.active_jobs():
            tasks += filter(None, [orders_of(active[0])])
            self.finish(active[0], result)
        return tasks


def orders_of(job):
    """None for a check Job."""
    env = job["spec"]["template"]["spec"]["containers"][0]["env"]
    return Task.model_validate_json(env[0]["value"]) if env else None

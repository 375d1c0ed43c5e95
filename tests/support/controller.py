"""The real controller, on the API server in memory: enough to see what it decides, with no cluster."""

from datetime import timedelta

from learnpolicy_operator.api.kinds import PRUNE_ANNOTATION
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import Task
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.mirrors.records import HoldRecord
from learnpolicy_operator.cluster.objects.job import claims_to_be_ours
from learnpolicy_operator.controller.jobs import slots
from learnpolicy_operator.controller.worker import Worker
from tests.support.api import Api, selects

NAMESPACE = "ns"
INSTALLATION = Installation(namespace="operator", image="ours")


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
        self.start()
        self.settle()

    def start(self):
        """Up to its first reconcile."""
        self.worker = Worker(self.api, INSTALLATION, self.api.now)

        def watch(body, deleted):
            for mirror in self.worker.world.watched:
                if mirror.resource.kind == body["kind"] and selects(mirror.resource.watched, body):
                    self.worker.deliver(mirror, body, deleted)

        self.api.watch = watch
        self.worker._start()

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

    def locations(self, type=None):
        found = self.api.all("LearnLocation")
        return [each for each in found if type in (None, each["spec"]["type"])]

    def holds(self):
        """Those that have a record, each as its policy."""
        records = self.api.each(HoldRecord.resource(), INSTALLATION.namespace, HoldRecord.resource().watched)
        return sorted(HoldRecord.parse(each).policy for each in records)

    def tenant(self, namespace):
        self.apply("Namespace", namespace, None)
        self.apply("PersistentVolumeClaim", "data", namespace, spec={}, status={"phase": "Bound"})

    def active_jobs(self, namespace=None):
        jobs = [job for job in self.api.all("Job") if "status" not in job and claims_to_be_ours(job)]
        return [job for job in jobs if namespace in (None, job["metadata"]["namespace"])]

    def finish(self, job, result=None):
        """Gives the Job a pod with this result, for as long as the controller needs to read it."""
        name, namespace = job["metadata"]["name"], job["metadata"]["namespace"]
        ended = {"terminated": {"exitCode": 0, "message": (result or Result()).model_dump_json()}}
        status = {"phase": "Succeeded", "containerStatuses": [{"name": "learnpolicy", "state": ended}]}
        spec = job["spec"]["template"]["spec"]
        self.api.put("Pod", namespace, name, metadata=pod_metadata(job), spec=spec, status=status)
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


def pod_metadata(job):
    """What the Job's controller gives its pods."""
    name, uid = job["metadata"]["name"], job["metadata"]["uid"]
    labels = job["spec"]["template"]["metadata"]["labels"] | {"batch.kubernetes.io/controller-uid": uid}
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid, "controller": True}
    return {"labels": labels, "ownerReferences": [owner]}


def orders_of(job):
    """None for a check Job."""
    env = job["spec"]["template"]["spec"]["containers"][0]["env"]
    return Task.model_validate_json(env[0]["value"]) if env else None

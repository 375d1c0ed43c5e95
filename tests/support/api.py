"""An API server that is a dictionary."""

import copy
import itertools
import json
import re
from datetime import UTC, datetime, timedelta

from learnpolicy_operator.cluster.kube.client import ApiError

_START = datetime(2026, 1, 1, tzinfo=UTC)
# Schedules go by the time of day, so a test must not start at whatever time it is run.
_NOW = datetime(2026, 6, 1, 0, 10, tzinfo=UTC)


def merged(target, patch):
    if not (isinstance(target, dict) and isinstance(patch, dict)):
        return patch
    return target | {name: merged(target.get(name), value) for name, value in patch.items()}


def selects(selector, body):
    """Whether a label selector, as a list request spells it, matches an object."""
    labels = body["metadata"].get("labels") or {}

    def passes(test):
        if listed := re.fullmatch(r"(\S+) (in|notin) \((.*)\)", test):
            return (labels.get(listed[1]) in listed[3].split(",")) == (listed[2] == "in")
        key, equals, value = test.partition("=")
        return labels.get(key) == value if equals else (key.removeprefix("!") in labels) != key.startswith("!")

    return all(map(passes, re.findall(r"(?:[^,(]|\([^)]*\))+", selector)))


class Stopped(BaseException):
    """The controller's process ends."""


class Api:
    """The methods of `Kube` that the controller calls. Of field selectors it knows those that we use."""

    def __init__(self):
        self.objects, self.watch = {}, lambda body, deleted: None
        self._versions, self._ticks, self.ahead = itertools.count(1), itertools.count(), timedelta()

    def now(self):
        return _NOW + self.ahead + timedelta(microseconds=next(self._ticks))

    def stop_after(self, writes):
        """The last write takes effect, and its answer is never read."""
        left = itertools.count(writes, -1)

        def stopping(write):
            def call(*arguments, **options):
                answer = write(*arguments, **options)
                if next(left) == 0:
                    raise Stopped
                return answer

            return call

        for name in ("create", "merge", "edit", "set_status", "delete"):
            setattr(self, name, stopping(getattr(self, name)))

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
        found = [body for body in found if selects(labels, body)] if labels else found
        if fields.startswith("spec.targetRef.name="):
            return [body for body in found if body["spec"]["targetRef"]["name"] == fields.partition("=")[2]]
        if fields == "spec.legalHold=true":
            return [body for body in found if body["spec"].get("legalHold")]
        if fields.startswith("metadata.name="):
            return [body for body in found if body["metadata"]["name"] == fields.partition("=")[2]]
        return [] if fields else found

    def pages(self, resource, namespace, labels=""):
        return [
            {
                "metadata": {"resourceVersion": str(next(self._versions))},
                "items": self.each(resource, namespace, labels),
            }
        ]

    def create(self, resource, namespace, body, *, dry_run=False):
        if dry_run:
            return merged(body, {"spec": {"initContainers": [{"name": "learnpolicy-install"}]}})
        if self.get(resource, namespace, body["metadata"].get("name")):
            raise ApiError(409, "already exists")
        return self.put(resource.kind, namespace, body["metadata"].get("name") or str(next(self._versions)), **body)

    def merge(self, resource, namespace, name, patch):
        old = self.get(resource, namespace, name)
        return old and self.put(resource.kind, namespace, name, **{k: merged(old.get(k), patch[k]) for k in patch})

    def edit(self, resource, namespace, name, steps):
        old = self.get(resource, namespace, name)
        return old and self.put(resource.kind, namespace, name, **{step["path"][1:]: step["value"] for step in steps})

    def set_status(self, resource, namespace, name, uid, status):
        return self.put(resource.kind, namespace, name, status=status)

    def delete(self, resource, namespace, name, uid, *, foreground=False):
        self.remove(resource.kind, namespace, name)

"""The kinds of workload, one file each.

A new one is also named in `TargetRef`, and in the chart's RBAC and match condition. A test holds them to this list.
"""

import re
from dataclasses import replace

from learnpolicy_operator.cluster.kube.client import Json
from learnpolicy_operator.cluster.objects.kinds.base import WorkloadKind
from learnpolicy_operator.cluster.objects.kinds.cron_job import CronJob
from learnpolicy_operator.cluster.objects.kinds.daemon_set import DaemonSet
from learnpolicy_operator.cluster.objects.kinds.deployment import Deployment
from learnpolicy_operator.cluster.objects.kinds.job import Job
from learnpolicy_operator.cluster.objects.kinds.stateful_set import StatefulSet
from learnpolicy_operator.cluster.objects.workload import Key, Workload

WORKLOAD_KINDS: dict[str, WorkloadKind] = {
    kind.resource.kind: kind for kind in (Deployment(), StatefulSet(), DaemonSet(), CronJob(), Job())
}
_BY_SLUG = {kind.lower(): kind for kind in WORKLOAD_KINDS}
_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")


def key_of(namespace: str, slug: str) -> Key | None:
    """None if it names no workload. Whoever has keys to a bucket can choose the names in it."""
    kind, _, name = slug.partition(".")
    fits = kind in _BY_SLUG and _NAME.fullmatch(namespace) and _NAME.fullmatch(name)
    return Key(namespace, _BY_SLUG[kind], name) if fits else None


def workload_of(pod: Json, namespace: str) -> Key | None:
    """What controls the pod. That may be a part of a workload: see `whole_of`."""
    metadata = pod["metadata"]
    for owner in metadata.get("ownerReferences") or ():
        for kind in WORKLOAD_KINDS.values() if owner.get("controller") else ():
            if name := kind.name_behind(owner, metadata.get("labels") or {}):
                return Key.of(namespace, kind.resource.kind, name)
    return None


def whole_of(body: Json) -> Key | None:
    """The workload that this object is a part of, such as a Job's CronJob."""
    owner = workload_of(body, body["metadata"]["namespace"])
    return (
        owner if owner and WORKLOAD_KINDS[body["kind"]].may_be_part and WORKLOAD_KINDS[owner.kind].has_parts else None
    )


def parse_workload(body: Json) -> Workload | None:
    workload = WORKLOAD_KINDS[body["kind"]].parse(body)
    whole = whole_of(body)
    return replace(workload, part_of=whole, template_text="{}") if workload and whole else workload

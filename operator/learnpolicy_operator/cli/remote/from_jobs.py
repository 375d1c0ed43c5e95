"""Works out, from one namespace's prune Jobs, what its admin may not read: the installation and the locations.

Tenants can edit their Jobs, so this is believed only for the namespace that the Jobs are in.
"""

from contextlib import suppress
from posixpath import relpath
from typing import NamedTuple

from learnpolicy_operator.api.kinds import ROLE_LABEL, SETTINGS_ANNOTATION
from learnpolicy_operator.api.location import Access, FileAccess, LearnLocationSpec, LocationUser
from learnpolicy_operator.api.task import Task
from learnpolicy_operator.cluster import manifests
from learnpolicy_operator.cluster.installation import Installation, JobSettings
from learnpolicy_operator.cluster.kube.client import JOBS, Json, Kube
from learnpolicy_operator.cluster.mirrors.locations import Locations
from learnpolicy_operator.cluster.objects import location
from learnpolicy_operator.cluster.objects.job import LaunchedJob, Purpose
from learnpolicy_operator.cluster.objects.job_settings import SettingsNote
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World


class Shown(NamedTuple):
    """By a workload's latest prune."""

    purpose: Purpose
    note: SettingsNote


class _Prune(NamedTuple):
    key: Key
    run: LaunchedJob
    note: SettingsNote
    task: Task
    spec: Json

    @property
    def pod(self) -> Json:
        pod: Json = self.spec["template"]["spec"]
        return pod


def load(kube: Kube, namespace: str) -> tuple[World, dict[Key, Shown]]:
    prunes = sorted(_prunes(kube, namespace), key=lambda each: each.run.started)
    world = World(_installation(prunes[-1]) if prunes else Installation(namespace="", image=""))
    world.catalog.namespaces.put({"metadata": {"name": namespace, "resourceVersion": "1"}})
    enforced = [each for each in prunes if not each.run.purpose.lane]
    for each in {(each.key, each.run.purpose.volume): each for each in enforced}.values():
        for spec, files in _directories(each):
            _add(world.locations, spec, each.key, Access(files=files))
    for each in {each.key: each for each in enforced}.values():
        for destination in each.task.earlier:
            _add(world.locations, location.prefix(each.key, destination), each.key, Access(bucket=destination))
    # The last one counts: what is enforced comes after what is only audited.
    return world, {each.key: Shown(each.run.purpose, each.note) for each in (*prunes, *enforced)}


def _prunes(kube: Kube, namespace: str) -> list[_Prune]:
    found = []
    for body in kube.each(JOBS, namespace, ROLE_LABEL):
        run = LaunchedJob.parse(body)
        if run and (key := run.purpose.workload) and key.namespace == namespace:
            with suppress(LookupError, ValueError):
                note = SettingsNote.model_validate_json(body["metadata"]["annotations"][SETTINGS_ANNOTATION])
                orders = body["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"]
                found.append(_Prune(key, run, note, Task.model_validate_json(orders), body["spec"]))
    return found


def _installation(prune: _Prune) -> Installation:
    (container,) = prune.pod["containers"]
    jobs = JobSettings(deadline_seconds=prune.spec["activeDeadlineSeconds"], resources=container.get("resources", {}))
    image = {"image": container["image"], "pull_policy": container["imagePullPolicy"]}
    return Installation(namespace="", cluster_name=prune.task.origin.cluster, jobs=jobs, **image)


def _directories(prune: _Prune) -> list[tuple[LearnLocationSpec, FileAccess]]:
    if (claim := prune.run.purpose.claim) is None:
        return []
    security, (container,) = prune.pod["securityContext"], prune.pod["containers"]
    mount = next(each for each in container["volumeMounts"] if each["mountPath"] == manifests.MOUNT)
    stated = {"seLinuxOptions": security["seLinuxOptions"]} if "seLinuxOptions" in security else {}
    if "add" not in container["securityContext"]["capabilities"]:
        stated["capabilities"] = container["securityContext"]["capabilities"]
    files = FileAccess(sub_path=mount.get("subPath", ""), security=stated)
    files.user, files.group = security.get("runAsUser"), security.get("runAsGroup")
    files.groups = security.get("supplementalGroups", [])
    return [
        (location.directory(prune.key.namespace, claim, inside, is_store_path=is_store_path), files)
        for is_store_path, paths in ((False, prune.task.paths), (True, prune.task.store_paths))
        for inside in (f"{files.sub_path}/{relpath(path, manifests.MOUNT)}" for path in paths)
    ]


def _add(locations: Locations, spec: LearnLocationSpec, key: Key, access: Access) -> None:
    """In memory only."""
    with locations.editing(spec) as status:
        status.users.insert(0, LocationUser(workload=key.local, current=False, enforced=True))
        status.access = access

"""What the caller can know of a cluster: all that the controller knows, or else what one namespace's Jobs show."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from learnpolicy_operator.cli.remote import controller, from_jobs
from learnpolicy_operator.cli.remote.from_jobs import Shown
from learnpolicy_operator.cli.terminal.errors import CommandError
from learnpolicy_operator.cluster.coverage.catalog import Lane
from learnpolicy_operator.cluster.installation import MIGRATION
from learnpolicy_operator.cluster.kube.client import CONFIG_MAPS, PODS, ApiError, Kube
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.objects.kinds import key_of
from learnpolicy_operator.cluster.objects.pod import Pod
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.resolve import Effective


def controllers_world(kube: Kube) -> World:
    """With what belongs to the whole cluster: namespaces, cluster policies, holds and locations."""
    world = World(controller.installation(kube))
    if kube.get(CONFIG_MAPS, world.installation.namespace, MIGRATION) is None:
        raise CommandError(
            "the controller has not made its LearnLocations yet; wait until it is ready, or upgrade it to this release"
        )
    catalog = world.catalog
    shared: list[Mirror[Any]] = [catalog.namespaces, catalog.cluster_policies, catalog.holds, world.locations]
    for mirror in shared:
        mirror.replace(mirror.fetch(kube))
    return world


def add_namespace(kube: Kube, world: World, namespace: str | None) -> None:
    """None stands for all of them."""
    workloads = world.workloads
    own: list[Mirror[Any]] = [world.catalog.policies, *workloads.kinds.values(), workloads.claims, workloads.pods]
    for mirror in (*own, world.jobs):
        mirror.replace(mirror.fetch(kube, namespace))


@dataclass
class View:
    kube: Kube
    world: World
    refusal: str | None = None
    """What the API server refused, if the view is of one namespace's Jobs and not of the policies and locations."""
    _shown: dict[Key, Shown] = field(default_factory=dict)
    _pods: dict[str, list[Pod]] = field(default_factory=dict)

    @classmethod
    def load(cls, kube: Kube, namespace: str | None) -> Self:
        """Raises ApiError, which names the missing permission, if not even that much may be read."""
        try:
            view = cls(kube, controllers_world(kube))
        except ApiError as error:
            if error.status != 403 or namespace is None:
                raise
            world, shown = from_jobs.load(kube, namespace)
            view = cls(kube, world, str(error), shown)
        add_namespace(kube, view.world, namespace)
        return view

    def lane(self, key: Key) -> Lane | None:
        """The settings that are enforced on a workload, or else those that a policy audits it under."""
        if not self.refusal:
            return next(iter(self.world.resolver.covering(key).lanes), None)
        if key not in self._shown:
            return None
        (purpose, note), own = self._shown[key], self.world.catalog.policies.group(key)
        values = {path: setting.value for path, setting in note.settings.items()}
        sources = {path: setting.source for path, setting in note.settings.items()}
        return Lane(
            purpose.lane, Effective(own, bool(purpose.lane), purpose.holds, purpose.releases, values, sources), own
        )

    def unseen(self, key: Key) -> list[str]:
        """What only the workload's last Job says is out of reach, and why `lane` may be out of date."""
        return [*(self._shown[key].note.out_of_reach if key in self._shown else ()), *filter(None, [self.doubt(key)])]

    def doubt(self, key: Key) -> str | None:
        """Why `lane` may be out of date. A suspended schedule starts no Job when the settings change."""
        if key not in self._shown or self._shown[key].purpose.revision in (current := self._revisions(key)):
            return None
        advice = "`learnpolicy prune` starts one"
        return f"whatever its settings have added since its last Job; {advice}" if current else None

    def _revisions(self, key: Key) -> set[str]:
        """Those in force, by its LearnPolicies, or else by its pods."""
        if stated := {
            policy.status["revision"] for policy in self.world.catalog.policies.group(key) if policy.is_in_force
        }:
            return stated
        files = (
            pod.policy_file for pod in self.world.workloads.watched_pods(key) if not (pod.finished or pod.terminating)
        )
        return {revision for file in files if file and (revision := _revision_in(file))}

    def has_namespace(self, name: str) -> bool:
        return self.world.catalog.namespaces.get(None, name) is not None

    def pods_in(self, namespace: str) -> list[Pod]:
        """Those that have not ended, whoever they belong to."""
        if namespace not in self._pods:
            self._pods[namespace] = [pod for pod in map(Pod.parse, self.kube.each(PODS, namespace)) if not pod.finished]
        return self._pods[namespace]

    def is_covered(self, key: Key) -> bool:
        if not self.refusal:
            return self.lane(key) is not None
        return bool(self.world.jobs.group(key) or self._revisions(key))

    def not_covered(self, key: Key) -> CommandError:
        """For a workload that has no `lane`."""
        named = f"{key.described} in namespace {key.namespace}"
        if self.world.workloads.get(key) is None and not self.world.catalog.policies.group(key):
            return CommandError(f"there is no {named}; check the name and -n")
        if not self.refusal:
            return CommandError(f"no policy covers {named}; apply a LearnPolicy, or give it a cluster policy's labels")
        advice = "; `learnpolicy prune` starts one" if self.is_covered(key) else ", so perhaps none covers it"
        return CommandError(f"no Job says which settings apply to {named}{advice}\nto look them up: {self.refusal}")


def workload_named(namespace: str, slug: str) -> str:
    return str(key_of(namespace, slug) or f"{namespace}/{slug}")


def _revision_in(policy_file: str) -> str | None:
    try:
        return str(json.loads(policy_file)["revision"])
    except (ValueError, KeyError, TypeError):
        return None

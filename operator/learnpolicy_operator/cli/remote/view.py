"""What the caller can know of a cluster: all that the controller knows, or else what it has noted in one namespace."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from pydantic import ValidationError

from learnpolicy_operator.api.chain import Head
from learnpolicy_operator.api.kinds import ROLE_LABEL
from learnpolicy_operator.cli.remote import controller
from learnpolicy_operator.cli.terminal.errors import CommandError
from learnpolicy_operator.cluster.briefing import BRIEFING_ANNOTATION, Briefing
from learnpolicy_operator.cluster.coverage.catalog import Lane
from learnpolicy_operator.cluster.evidence import EvidenceStore
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube.client import JOBS, PODS, ApiError, Kube
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.ledger_store import LedgerStore
from learnpolicy_operator.cluster.objects.job import LaunchedJob
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS
from learnpolicy_operator.cluster.objects.pod import Pod
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.past import NamespacePast
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.resolve import Effective

_KINDS = {kind.lower(): kind for kind in WORKLOAD_KINDS}


@dataclass
class View:
    kube: Kube
    world: World
    refusal: str | None = None
    """What the API server refused, if the view is of one namespace's Jobs and not of the policies and the ledger."""
    _briefed: dict[Key, tuple[LaunchedJob, Briefing]] = field(default_factory=dict)
    _pods: dict[str, list[Pod]] = field(default_factory=dict)

    @classmethod
    def load(cls, kube: Kube, namespace: str | None) -> Self:
        """Raises ApiError, which names the missing permission, if not even that much may be read."""
        try:
            world = World(controller.installation(kube))
            world.catalog.ledger = LedgerStore(kube, world.installation.namespace).load()
            world.catalog.namespaces.replace(world.catalog.namespaces.fetch(kube))
            world.catalog.cluster_policies.replace(world.catalog.cluster_policies.fetch(kube))
            view = cls(kube, world)
        except ApiError as error:
            if error.status != 403 or namespace is None:
                raise
            view = cls(kube, World(Installation(namespace="", image="")), str(error))
            view._read_briefings(namespace)
        world = view.world
        own: list[Mirror[Any]] = [
            world.catalog.policies,
            *world.workloads.kinds.values(),
            world.workloads.claims,
            world.workloads.pods,
            world.jobs,
        ]
        for mirror in own:
            mirror.replace(mirror.fetch(kube, namespace))
        return view

    def _read_briefings(self, namespace: str) -> None:
        found = []
        for body in self.kube.each(JOBS, namespace, ROLE_LABEL):
            run, text = LaunchedJob.parse(body), body["metadata"].get("annotations", {}).get(BRIEFING_ANNOTATION)
            if run and text and run.purpose.workload and run.purpose.workload.namespace == namespace:
                try:
                    found.append((run.purpose.workload, run, Briefing.model_validate_json(text)))
                except ValidationError:
                    continue
        # The last one counts: what is enforced comes after what is only audited, and then the newest.
        for key, run, briefing in sorted(found, key=lambda each: (not each[1].purpose.lane, each[1].started)):
            self._briefed[key] = run, briefing
        past = self.world.catalog.ledger.past.root[namespace] = NamespacePast()
        for _, briefing in sorted(self._briefed.values(), key=lambda each: each[0].started):
            self.world.installation = self.world.catalog.installation = briefing.installation
            past.destinations |= briefing.past.destinations
            past.workloads |= briefing.past.workloads
            past.overflowed |= briefing.past.overflowed
        for key, _, briefing in sorted(found, key=lambda each: each[1].started, reverse=True):
            if (used := past.workloads.get(key.slug)) and (part := briefing.past.workloads.get(key.slug)):
                used.volumes = part.volumes | used.volumes

    def lane(self, key: Key) -> Lane | None:
        """The settings that are enforced on a workload, or else those that a policy audits it under."""
        if not self.refusal:
            return next(iter(self.world.resolver.covering(key).lanes), None)
        if key not in self._briefed:
            return None
        (run, briefing), own = self._briefed[key], self.world.catalog.policies.group(key)
        values = {path: setting.value for path, setting in briefing.settings.items()}
        sources = {path: setting.source for path, setting in briefing.settings.items()}
        effective = Effective(own, bool(run.purpose.lane), run.purpose.holds, run.purpose.releases, values, sources)
        return Lane(run.purpose.lane, effective, own)

    def doubt(self, key: Key) -> str | None:
        """Why `lane` may be out of date. A suspended schedule starts no Job when the settings change."""
        if key not in self._briefed or self._briefed[key][0].purpose.revision in (current := self._revisions(key)):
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

    @cached_property
    def heads(self) -> dict[str, list[Head]] | None:
        """Those of the receipts' chains, by namespace/workload. None if the caller may not read them."""
        return None if self.refusal else EvidenceStore(self.kube, self.world.installation.namespace).every_head()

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


def key_of(namespace: str, slug: str) -> Key | None:
    kind, _, name = slug.partition(".")
    return Key(namespace, _KINDS[kind], name) if kind in _KINDS else None


def workload_named(namespace: str, slug: str) -> str:
    return str(key_of(namespace, slug) or f"{namespace}/{slug}")


def _revision_in(policy_file: str) -> str | None:
    try:
        return str(json.loads(policy_file)["revision"])
    except (ValueError, KeyError, TypeError):
        return None

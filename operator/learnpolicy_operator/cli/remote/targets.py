"""What a command's NAME stands for: a LearnPolicy, or a workload as kubectl spells it."""

from dataclasses import dataclass
from functools import cached_property

from learnpolicy_operator.cli.remote.connection import learn_policy
from learnpolicy_operator.cli.remote.view import View
from learnpolicy_operator.cli.terminal.errors import UsageError
from learnpolicy_operator.cluster.kube.client import POLICIES, Json, Kube, Resource
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS
from learnpolicy_operator.cluster.objects.workload import Key


def _spellings(resource: Resource, short_name: str | None) -> list[str]:
    group, _, version = resource.api_version.partition("/")
    names = filter(None, (resource.kind.lower(), resource.plural, short_name))
    return [name + suffix for name in names for suffix in ("", f".{group}", f".{version}.{group}")]


_KINDS = dict.fromkeys(_spellings(POLICIES, "lp"), POLICIES.kind) | {
    spelling: name for name, kind in WORKLOAD_KINDS.items() for spelling in _spellings(kind.resource, kind.short_name)
}


def parse(text: str) -> tuple[str, str]:
    """The kind and the name."""
    spelling, slash, name = text.rpartition("/")
    if not name.strip(". ") or (slash and spelling.lower() not in _KINDS):
        kinds = ", ".join(kind.lower() for kind in WORKLOAD_KINDS)
        raise UsageError(
            f"{text!r} names nothing; write KIND/NAME, where KIND is one of {kinds}, or a LearnPolicy's name"
        )
    return _KINDS[spelling.lower()] if slash else POLICIES.kind, name


@dataclass
class Target:
    kube: Kube
    namespace: str
    reference: Json
    """The workload, as a targetRef."""
    policy: Json | None
    """Its LearnPolicy. With one, most commands need no other permission."""

    @property
    def key(self) -> Key:
        return Key.of(self.namespace, self.reference["kind"], self.reference["name"])

    @cached_property
    def view(self) -> View:
        return View.load(self.kube, self.namespace)

    def setting(self, path: str) -> Json | None:
        if self.policy:
            value: Json | None = self.policy.get("status", {}).get("effective", {}).get(path, {}).get("value")
            return value
        return lane.effective.values.get(path) if (lane := self.view.lane(self.key)) else None


def find(kube: Kube, namespace: str, text: str) -> Target:
    """Raises CommandError unless a policy covers it."""
    target = named(kube, namespace, text)
    if not (target.policy or target.view.is_covered(target.key)):
        raise target.view.not_covered(target.key)
    return target


def named(kube: Kube, namespace: str, text: str) -> Target:
    """A workload need not be covered, or exist."""
    kind, name = parse(text)
    if kind == POLICIES.kind:
        policy = learn_policy(kube, namespace, name)
        return Target(kube, namespace, policy["spec"]["targetRef"], policy)
    reference = {"kind": kind, "name": name}
    own = [each for each in kube.each(POLICIES, namespace) if each["spec"]["targetRef"] == reference]
    return Target(kube, namespace, reference, min(own, key=_precedence, default=None))


def _precedence(policy: Json) -> tuple[bool, bool, str]:
    is_in_force = "revision" in policy.get("status", {})
    return not is_in_force, policy["spec"].get("mode") == "Audit", policy["metadata"]["creationTimestamp"]

"""Asks the API server what the caller may do, before a command that takes several steps has taken the first."""

from collections.abc import Iterable
from typing import NamedTuple

from learnpolicy_operator.cli.terminal.errors import CommandError
from learnpolicy_operator.cluster.kube.client import Kube, Resource

_REVIEWS = Resource("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews")


class Need(NamedTuple):
    verb: str
    resource: Resource
    namespace: str | None
    """None for the cluster as a whole."""
    name: str = ""
    subresource: str = ""

    def __str__(self) -> str:
        resource = "/".join(filter(None, (self.resource.plural, self.subresource)))
        return f"{self.verb} {resource} in " + (f"namespace {self.namespace}" if self.namespace else "the cluster")


def missing(kube: Kube, needs: Iterable[Need]) -> list[Need]:
    def is_allowed(need: Need) -> bool:
        group = need.resource.api_version.rpartition("/")[0]
        what = {"group": group, "resource": need.resource.plural, "subresource": need.subresource, "name": need.name}
        attributes = what | {"verb": need.verb, "namespace": need.namespace or ""}
        review = kube.create(_REVIEWS, None, {"metadata": {}, "spec": {"resourceAttributes": attributes}})
        return bool(review["status"]["allowed"])

    return [need for need in needs if not is_allowed(need)]


def require(kube: Kube, *needs: Need) -> None:
    if lacking := missing(kube, needs):
        raise CommandError(f"{refusal(lacking)}; nothing was changed")


def refusal(lacking: Iterable[Need]) -> str:
    return f"you may not {', or '.join(map(str, lacking))}"

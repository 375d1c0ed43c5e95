"""The buckets that cluster policies have named. Jobs and readers in the operator's namespace visit no other."""

from dataclasses import dataclass

from learnpolicy_operator.api.task import Destination
from learnpolicy_operator.cluster.coverage.catalog import Catalog, StoredPolicy
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.kube.client import CLUSTER_POLICIES
from learnpolicy_operator.cluster.mirrors.locations import Locations
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.resolve import resolve_alone


@dataclass(frozen=True)
class NamedBucket:
    destination: Destination
    policy: StoredPolicy | None
    """None once it has been deleted."""
    current: bool
    """The policy names it now, so it is expected to answer."""


def key_of_policy(name: str) -> Key:
    return Key("", CLUSTER_POLICIES.kind, name)


def present_bucket(policy: StoredPolicy, cluster: str) -> Destination | None:
    return Destination(s3=s3, cluster=cluster) if policy.enforces and (s3 := resolve_alone(policy).s3) else None


def earlier_buckets(locations: Locations, policy: str, present: Destination | None) -> list[Destination]:
    named = filter(None, (each.destination for each in locations.kept_by(key_of_policy(policy))))
    return [each for each in named if not (present and each.id == present.id)]


def named_buckets(catalog: Catalog, locations: Locations) -> dict[str, NamedBucket]:
    """By `Destination.id`."""
    named = [
        NamedBucket(each.destination, catalog.cluster_policies.get(None, each.keeper.name), False)
        for each in locations.of_type("Bucket")
        if each.destination and each.keeper
    ]
    for policy in catalog.cluster_policies:
        if destination := present_bucket(policy, catalog.installation.cluster_name):
            named.append(NamedBucket(destination, policy, True))
    named.sort(key=lambda bucket: (bucket.current, bucket.policy is not None))
    return {bucket.destination.id: bucket for bucket in named}


def found_by_a_search(catalog: Catalog, locations: Locations, subject: Subject) -> list[str]:
    """For `Task.spared`, in a request for the whole cluster, which searches each cluster policy's bucket by itself."""
    bucket = named_buckets(catalog, locations).get(subject.destination.id) if subject.destination else None
    return [f"{subject.key.namespace}/*"] if bucket and bucket.policy else []

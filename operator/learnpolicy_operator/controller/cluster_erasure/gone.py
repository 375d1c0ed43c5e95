"""Describes, from what the ledger remembers, the workloads and claims that no manifest describes any longer."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from learnpolicy_operator.api.task import Destination, Origin
from learnpolicy_operator.cluster.coverage.catalog import Lane, StoredPolicy
from learnpolicy_operator.cluster.coverage.storage import Volume, WorkloadData
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.kube.client import Json
from learnpolicy_operator.cluster.objects.pod import FileOwner
from learnpolicy_operator.cluster.objects.workload import Key, Workload, claim_family, claim_names
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.cluster_erasure.scope import NamedBucket, bucket_id, key_of, named_buckets
from learnpolicy_operator.resolve import Effective

DATABASES = "its databases, whose URLs went with it; create it again, even with no replicas"


def settings(policies: Iterable[StoredPolicy], destination: Destination | None) -> Effective:
    """Of the policies' settings, only those that a Job needs in order to run and to search."""
    effective = Effective(list(policies), audit=False, holds=[], releases=[])
    for policy in reversed(effective.policies):
        for path in ("prune.serviceAccountName", "prune.resources", "storage.ignore"):
            effective.take(path, policy)
    if destination:
        effective.values["archive.s3"] = destination.s3.wire()
    return effective


def _with_holds(world: World, key: Key, effective: Effective, labels: Mapping[str, str] | None) -> Effective:
    """The pods' labels are lost, so any cluster policy's hold on the namespace counts. `labels` are the namespace's."""
    own, workload = world.catalog.policies.group(key), world.workloads.get(key)
    holds = world.catalog.past_holds(key, workload.labels if workload else None)
    effective.holds = sorted({*holds, *(policy.key for policy in own if policy.spec.legal_hold)})
    effective.possible_holds = sorted(
        name
        for name, hold in world.catalog.ledger.cluster_holds.items()
        if labels is None or hold.namespace_selector is None or hold.namespace_selector.matches(labels)
    )
    effective.releases = sorted(
        each.key for each in (*world.catalog.cluster_policies, *own) if each.spec.legal_hold is False
    )
    return effective


def lane(world: World, key: Key, labels: Mapping[str, str] | None) -> Lane:
    """For a workload that is gone from a namespace that is not, and that no LearnPolicy names."""
    tied = [
        policy
        for policy in map(world.catalog.policy, sorted(world.catalog.ledger.ties.of(key)))
        if policy and not policy.namespace
    ]
    named = named_buckets(world)
    # Any other is visited as an earlier bucket: its Secret may have gone too, and would then be waited for in vain.
    used = world.catalog.ledger.past.destinations(key, besides=None)
    current = next((each for each in used if (bucket := named.get(bucket_id(each))) and bucket.current), None)
    return Lane("", _with_holds(world, key, settings(tied, current), labels), tied)


def in_bucket(world: World, key: Key, bucket: NamedBucket, labels: Mapping[str, str] | None) -> Subject:
    """The workload as a Job in the operator's namespace sees it: one prefix in one bucket."""
    destination, policies = bucket.destination, [bucket.policy] if bucket.policy else []
    effective = _with_holds(world, key, settings(policies, destination if bucket.current else None), labels)
    origin = Origin(cluster=destination.cluster, namespace=key.namespace, workload=key.slug, volume="")
    own = Lane(bucket_id(destination), effective, policies)
    earlier = [] if bucket.current else [destination]
    return Subject(key, own, origin, None, {"metadata": {}, "spec": {}}, [], [], WorkloadData(), earlier)


def with_past_claims(world: World, subject: Subject) -> Subject:
    """Reaches the claims that `World.subject` only names, as an erasure of one workload must."""
    key, storage, containers = subject.key, subject.storage, list(subject.containers)
    present, past = [volume for volume in storage.volumes if not volume.retired], world.catalog.ledger.past.used(key)
    reached: set[str] = set()
    left: set[str] = set()
    for name, used in past.volumes.items():
        claim = world.workloads.claims.get(key.namespace, used.claim)
        if claim is None or claim.deleting or any(volume.name == name for volume in storage.volumes):
            continue
        volume = Volume(claim, used.sub_path, "", used.paths, used.store_paths, retired=True)
        if heirs := [other for other in _mounting(world, key.namespace, claim.name) if other.key != key]:
            searched = {directory for heir in heirs for directory in _searched_directories(world, heir.key)}
            (reached if volume.directories() <= searched else left).add(claim.name)
            continue
        if claim.bound and present:
            volume.container = present[0].container
        elif claim.bound and used.identity and subject.workload is None:
            volume.container = name
            containers.append(_container(name, used.identity))
        else:
            left.add(claim.name)
            continue
        storage.volumes.append(volume)
        reached.add(claim.name)
        for other in past_users(world, key.namespace, {claim.name}):
            subject.effective.possible_holds += world.catalog.past_holds(other, None)
    stems = tuple(f"claim {name}, " for name in reached - left)
    storage.left_behind = [what for what in storage.left_behind if not what.startswith(stems)]
    if past.databases and subject.workload is None:
        storage.left_behind.append(DATABASES)
    return replace(subject, containers=containers)


def past_users(world: World, namespace: str, claims: set[str]) -> list[Key]:
    past = world.catalog.ledger.past.root.get(namespace)
    users = (
        slug
        for slug, used in (past.workloads.items() if past else ())
        if any(volume.claim in claims for volume in used.volumes.values())
    )
    return list(filter(None, (key_of(namespace, slug) for slug in users)))


def _mounting(world: World, namespace: str, claim: str) -> list[Workload]:
    return [
        other
        for other in world.workloads.users_of(namespace, claim_family(claim))
        if other.claim_templates
        or claim in claim_names(other.template["spec"]).values()
        or any(policy.claim_name == claim for policy in world.catalog.policies.group(other.key))
    ]


def _searched_directories(world: World, key: Key) -> set[tuple[str, str]]:
    enforced = world.resolver.covering(key).enforced
    return world.resolver.subject(key, enforced).storage.directories() if enforced else set()


def _container(name: str, identity: FileOwner) -> Json:
    """Stands in for the agent's, with all that `checks.identity` reads."""
    ids = {"runAsUser": identity.user, "runAsGroup": identity.group, "supplementalGroups": list(identity.groups)}
    return {"name": name, "securityContext": ids}

"""Runs once, before the first reconcile.

It works everything out in memory and only adds, so after a kill it can start again. A ConfigMap that is written last
says that it is complete. Until then no Job is started, and nothing is deleted.
"""

import itertools
import json
from collections.abc import Callable
from datetime import datetime, timedelta

from learnpolicy_operator.api.location import Access, FileAccess, LearnLocationSpec, ReceiptHead
from learnpolicy_operator.api.task import Destination, Origin
from learnpolicy_operator.archive import chain, keys
from learnpolicy_operator.cluster import retained
from learnpolicy_operator.cluster.coverage.buckets import key_of_policy, named_buckets
from learnpolicy_operator.cluster.coverage.catalog import Protection
from learnpolicy_operator.cluster.installation import DROPPED_ERASURES, MIGRATION
from learnpolicy_operator.cluster.kube.client import CONFIG_MAPS, Kube
from learnpolicy_operator.cluster.mirrors.records import HoldRecord, Rollout
from learnpolicy_operator.cluster.objects import location
from learnpolicy_operator.cluster.objects.kinds import key_of
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.migration import earlier, erasures, ties
from learnpolicy_operator.controller.migration.earlier import Evidence, Ledger, Past, Used
from learnpolicy_operator.controller.recording import tracking

_CLAIM_IS_GONE = "unknown"
"""In place of a claim's uid. It has the controller look for the claim's volume."""


def migrate(kube: Kube, world: World, now: datetime, beat: Callable[[], None]) -> None:
    """Call when the mirrors are complete. `beat` is called between writes, to show that the controller is alive."""
    home = world.installation.namespace
    if kube.get(CONFIG_MAPS, home, MIGRATION):
        return
    memory = earlier.read(kube, home)
    for ledger in memory.ledgers:
        _records(world, ledger)
    volumes = kube.each(retained.VOLUMES, None) if any(past.retained for _, past in memory.pasts) else ()
    names = {body["metadata"]["uid"]: body["metadata"]["name"] for body in volumes}
    for namespace, past in memory.pasts:
        _past(world, namespace, past, names, now)
    all_ties = {namespace: own for ledger in memory.ledgers for namespace, own in ledger.ties.items()}
    for namespace in {*all_ties, *(namespace for namespace, _ in memory.pasts)} - {""}:
        _protect(world, namespace, all_ties.get(namespace, {}), now)
        beat()
    for name, since in (item for ledger in memory.ledgers for item in ledger.behind.items()):
        world.locations.set_owed_since(Key(*name.split("/")), since)
    for namespace, evidence in memory.evidence.items():
        _heads(world, namespace, evidence)
    erasures.adopt(kube, world, (each for evidence in memory.evidence.values() for each in evidence.erasures), now)
    for owned in world.owned:
        for namespace in owned.unsaved_namespaces:
            owned.save(kube, namespace, beat)
    for receipt in (receipt for evidence in memory.evidence.values() for receipt in evidence.erasures):
        receipt.save(kube, home)
        beat()
    dropped = {namespace: evidence.dropped for namespace, evidence in memory.evidence.items() if evidence.dropped}
    kube.create(CONFIG_MAPS, home, {"metadata": {"name": MIGRATION}, "data": {DROPPED_ERASURES: json.dumps(dropped)}})


def _records(world: World, ledger: Ledger) -> None:
    holds = [{"policy": policy, **selectors} for policy, selectors in ledger.cluster_holds.items()]
    holds += [{"policy": each, "workload": name.split("/")} for name, own in ledger.holds.items() for each in own]
    for hold in holds:
        world.catalog.holds.write(HoldRecord.model_validate(hold))
    for name, rollout in ledger.rollouts.items():
        world.catalog.rollouts.write(Rollout.model_validate(rollout | {"workload": name.split("/")}))


def _past(world: World, namespace: str, past: Past, volumes: dict[str, str], now: datetime) -> None:
    order = itertools.count()

    def add(spec: LearnLocationSpec, key: Key | None, access: Access, **fields: object) -> None:
        with world.locations.editing(spec) as status:
            if key:
                tracking.set_user(status, key, current=False, enforced=True)
            # Only the order of a workload's buckets is known.
            status.since = status.since or now + timedelta(microseconds=next(order))
            status.access = access if access != Access() else status.access
            status.namespace_labels = past.labels if past.labels is not None else status.namespace_labels
            for name, value in fields.items():
                setattr(status, name, value)

    for slug, used in past.workloads.items():
        if (key := key_of(namespace, slug) if namespace else key_of_policy(slug.partition(".")[2])) is None:
            continue
        directories = _directories(namespace, used)
        for name, reached in used.buckets.items():
            prefix = location.prefix(key, past.destinations[name])
            add(prefix, key, Access(bucket=past.destinations[name]), reached=reached)
            with world.locations.editing(prefix) as status:
                tracking.add_sources(status, (spec for spec, _ in directories))
        for spec, files in directories:
            claim = world.workloads.claims.get(namespace, spec.claim or "")
            uid, volume = (claim.uid, claim.volume_name) if claim else (_CLAIM_IS_GONE, None)
            add(spec, key, Access(files=files), claim_uid=uid, volume_name=volume)
        if used.databases:  # If the workload still lists them, its first reconcile replaces this with each of them.
            add(location.database(namespace, f"the spec of {key.local}"), key, Access())
    if namespace and (past.overflowed or any(used.overflowed for used in past.workloads.values())):
        add(location.unrecorded(namespace), None, Access())
    for name in filter(None, map(volumes.get, past.retained)):
        add(location.volume(namespace, name), None, Access(), volume_name=name)


def _directories(namespace: str, used: Used) -> list[tuple[LearnLocationSpec, FileAccess]]:
    found = []
    for volume in used.volumes.values():
        files = FileAccess(sub_path=volume.sub_path)
        if owner := volume.identity:
            files.user, files.group, files.groups = owner.user, owner.group, list(owner.groups)
        for each in (volume, volume.former):
            for is_store_path, paths in ((False, each.paths), (True, each.store_paths)):
                for path in (f"{volume.sub_path}/{path}" for path in paths):
                    found.append(
                        (location.directory(namespace, volume.claim, path, is_store_path=is_store_path), files)
                    )
    return found


def _protect(world: World, namespace: str, own_ties: dict[str, set[str]], now: datetime) -> None:
    users = (user for each in world.locations.group(namespace) for user in each.users)
    known = list(dict.fromkeys([*world.workloads.targets(namespace), *users]))
    for key in known:
        tied = ties.of_workload(world, key, own_ties)
        tracking.track(world, key, world.resolver.covering(key).enforced, [], now, tied)
        # Also where the policy is lifting its hold, so that Jobs still remove the markers.
        tracking.protect_all(world, key, Protection(holds=tied.holds), now)
    ties.protect_directories(world, namespace, known, own_ties, now)


def _name_in_a_chain(key: Key, bucket: Destination) -> str:
    origin = Origin(cluster=bucket.cluster, namespace=key.namespace, workload=key.slug, volume="")
    return chain.name_of_prefix(bucket.s3.bucket, keys.workload_prefix(bucket.s3, origin))


def _heads(world: World, namespace: str, evidence: Evidence) -> None:
    """A head in a cluster policy's bucket gets a Prefix if it has none. Any other without a location is of no data."""
    locations, named = (
        world.locations,
        [each.destination for each in named_buckets(world.catalog, world.locations).values()],
    )
    for slug, volumes in evidence.workloads.items():
        if (key := key_of(namespace, slug)) is None:
            continue
        used = [each.status.access.bucket for each in locations.group(key)]
        buckets = {_name_in_a_chain(key, each): each for each in (*named, *filter(None, used))}
        for volume, head in ((volume, head) for volume, heads in volumes.items() for head in heads):
            own = sorted(
                locations.group(key), key=lambda each: (each.spec.claim or "") not in volume or not each.spec.claim
            )
            bucket = buckets.get(head.place)
            if spec := location.prefix(key, bucket) if bucket else own[0].spec if own else None:
                with locations.editing(spec) as status:
                    if not status.users:
                        tracking.set_user(status, key, current=False, enforced=True)
                        status.access.bucket = bucket
                    receipt = ReceiptHead(workload=key.local, volume=volume, head=head)
                    status.receipts += [receipt] * (receipt not in status.receipts)

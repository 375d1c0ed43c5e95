"""Takes what a finished Job has found into the locations that it visited.

A result comes from a tenant's pod, so it changes only that workload's own locations.
"""

import re
from datetime import datetime

from learnpolicy_operator.api.chain import Head, Link
from learnpolicy_operator.api.location import ReceiptHead
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.cluster.coverage.catalog import Protection
from learnpolicy_operator.cluster.mirrors.locations import Locations
from learnpolicy_operator.cluster.objects.job import LaunchedJob, Purpose
from learnpolicy_operator.cluster.objects.kinds import key_of
from learnpolicy_operator.cluster.objects.location import Location
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.recording import tracking

MAX_HEADS = 1000
"""For one location. Old heads are not dropped to make room, or a tenant could push them out."""
MAX_HEADS_OF_A_VOLUME = 16
MAX_HOLDS_FROM_MARKERS = 20
_NAME = r"[a-z0-9][-a-z0-9.]{0,252}"


def heads_for_job(locations: Locations, key: Key, volume: str, visited: list[str]) -> list[Head] | None:
    """None if there is nowhere to keep the head that the Job would report."""
    heads, found = locations.heads(key, volume), [each for each in map(locations.named, visited) if each]
    return heads if heads or (found and all(len(each.status.receipts) < MAX_HEADS for each in found)) else None


def take_in(world: World, run: LaunchedJob, now: datetime) -> None:
    """Save this before the Job is marked as read, so that a controller that stops in between does it again."""
    purpose, result, locations = run.purpose, run.result, world.locations
    if result is None:
        return
    visited = [each for each in map(locations.named, purpose.locations) if each]
    for each in visited:
        with locations.editing(each.spec) as status:
            if purpose.action in ("prune", "sweep") and purpose.workload in (each.keeper, None):
                status.last_prune = run.as_last_prune
    if key := purpose.workload:
        _put_back_holds(locations, key, visited, set(result.held_by) - set(purpose.holds), now)
        for each in (each for each in visited if each.spec.type == "Prefix"):
            _note_prefix(world, run, result, each)
        for each in (each for each in visited if not each.status.reached and result.outcome != "Failed"):
            if each.spec.type == "Database":
                with locations.editing(each.spec) as status:
                    status.reached = not (status.access.url and status.access.url.name in result.absent_databases)
        if purpose.heads is not None and result.head:
            _advance_chain(locations, key, purpose, result.head)
    elif purpose.action == "sweep":
        _note_vacated(world, result, {each.destination.id for each in visited if each.destination})


def _put_back_holds(locations: Locations, key: Key, visited: list[Location], found: set[str], now: datetime) -> None:
    """Markers name a hold that the Job was not told of, as after a location was lost."""
    ours = rf"(ClusterLearnPolicy|LearnPolicy/{re.escape(key.namespace)})/{_NAME}"
    for each in visited if found else ():
        with locations.editing(each.spec) as status:
            if len(status.holds) < MAX_HOLDS_FROM_MARKERS:
                new = {name for name in found if re.fullmatch(ours, name)} - {hold.policy for hold in status.holds}
                tracking.protect(status, Protection(holds=set(sorted(new)[:MAX_HOLDS_FROM_MARKERS])), now)


def _note_prefix(world: World, run: LaunchedJob, result: Result, prefix: Location) -> None:
    others = (other for other in world.jobs.group(run.purpose.workload) if other.uid != run.uid)
    # A Job that overlapped this one may have shipped after this one looked.
    was_alone = not any(
        other.purpose.prefix == prefix.name and (other.finished is None or other.finished >= run.created)
        for other in others
    )
    was_refused = not result.shipped and any(p.reason.startswith(("Bucket", "NoCredentials")) for p in result.problems)
    with world.locations.editing(prefix.spec) as status:
        if prefix.name == run.purpose.prefix and not status.reached:
            status.reached = (False if was_alone else None) if was_refused else True
        if run.purpose.action == "prune" and status.access.bucket:
            is_empty = was_alone and status.access.bucket.id in result.empty_buckets
            # A Job on a volume does not always look.
            status.empty = True if is_empty else None if run.purpose.claim else False


def _note_vacated(world: World, result: Result, buckets: set[str]) -> None:
    for namespace, _, slug in (found.partition("/") for found in result.found):
        key = key_of(namespace, slug)
        for each in world.locations.kept_by(key) if key and not world.catalog.namespaces.get(None, namespace) else ():
            if each.destination and each.destination.id in buckets:
                with world.locations.editing(each.spec) as status:
                    status.empty = True


def _advance_chain(locations: Locations, key: Key, purpose: Purpose, link: Link) -> None:
    """A head is replaced only by one in the same bucket or claim, so that losing one leaves the others' chain."""
    new = ReceiptHead(workload=key.local, volume=purpose.volume, head=Head.after(purpose.heads or (), link))

    def is_replaced(old: ReceiptHead) -> bool:
        same = (old.workload, old.volume, old.head.place) == (new.workload, new.volume, link.place)
        return same and old.head.proof in (purpose.heads or ())

    own, wanted = locations.group(key), "Directory" if link.is_on_a_volume else "Prefix"
    if any(new in each.status.receipts for each in own):
        return
    # The location of the head that it replaces, or else one of the right type that the Job visited.
    home = min(
        own,
        key=lambda each: (
            not any(map(is_replaced, each.status.receipts)),
            each.spec.type != wanted,
            each.name not in purpose.locations,
            each.name != purpose.prefix,
        ),
        default=None,
    )
    if home is None:
        return
    with locations.editing(home.spec) as status:
        listed = {user.workload for user in status.users}
        kept = [old for old in status.receipts if old.workload in listed and not is_replaced(old)]
        same = [old for old in kept if (old.workload, old.volume) == (new.workload, new.volume)]
        if len(same) >= MAX_HEADS_OF_A_VOLUME and same[0].head.is_on_a_volume:
            kept.remove(same.pop(0))  # It was written to an earlier claim of this name.
        if len(same) < MAX_HEADS_OF_A_VOLUME and (len(kept) < MAX_HEADS or len(kept) < len(status.receipts)):
            status.receipts = [*kept, new]

"""Says how each of a workload's locations fares. Nothing here calls the API."""

from collections.abc import Sequence

from learnpolicy_operator.api.location import State
from learnpolicy_operator.api.status import MAX_MESSAGE, Verdict
from learnpolicy_operator.cluster import retained
from learnpolicy_operator.cluster.coverage.catalog import Lane
from learnpolicy_operator.cluster.objects.location import Location, how_to_give_up
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.loop.observation import LeftBehind


def note(world: World, key: Key, lane: Lane | None, pending: Sequence[Verdict]) -> LeftBehind | None:
    """`lane` is what is enforced. Returns what its cluster policies need to know of those that it has left."""
    kept, is_there = world.locations.kept_by(key), world.workloads.get(key) is not None
    unreached = {}
    if not all(each.is_in_use for each in kept):
        unreached = world.resolver.subject(key, lane).storage.unreached
    stuck = next((verdict.message for verdict in pending if verdict.status == "False"), None)
    failing = {}
    for each in kept:
        state, message = _state(world, key, each, lane, unreached.get(each.name), stuck)
        with world.locations.editing(each.spec) as status:
            status.state, status.message = state, message and message[:MAX_MESSAGE]
        # A policy with no purge time has nothing to enforce in a bucket.
        matters = each.spec.type != "Prefix" or (lane and lane.effective.settings.archive.purge_after_days)
        if matters and (state == "OutOfReach" or (state == "Failing" and not is_there)):
            said = unreached.get(each.name) or f"{each.spec.address}: {message}"
            failing[each.name] = f"In namespace {key.namespace}, {said}"
    if not (lane and kept):
        return None
    policies = frozenset(policy.uid for policy in lane.policies)
    if is_there:  # Its own conditions tell of those that its Jobs visit.
        return LeftBehind(policies, len(failing), failing, False) if failing else None
    revisions = (each.status.last_prune and each.status.last_prune.revision for each in kept)
    is_waiting = bool(pending) and any(revision != lane.effective.revision for revision in revisions)
    return LeftBehind(policies, len(kept), failing, is_waiting)


def _state(
    world: World, key: Key, location: Location, lane: Lane | None, unreached: str | None, stuck: str | None
) -> tuple[State, str | None]:
    spec, last = location.spec, location.status.last_prune
    if spec.type == "Volume":
        return "OutOfReach", retained.ADVICE
    if spec.claim and world.workloads.claims.get(key.namespace, spec.claim) is None:
        return "Left", "Its claim is gone. It is listed while it is held, or while a workload names that claim"
    if unreached:
        return "OutOfReach", unreached
    if lane is None:
        advice = f"apply a LearnPolicy for it, or to give it up, run {how_to_give_up(world.locations.home, [location])}"
        return "NotCovered", f"No policy is enforced on {key.described}" + f"; {advice}" * (not location.is_in_use)
    if location.is_in_use:
        return "InUse", None
    if world.catalog.namespaces.get(None, key.namespace) is None:
        return "Left", "Its namespace is gone, so only a cluster policy's sweep purges it"
    problem = stuck or next((each.message for each in last.result.problems) if last else iter(()), None)
    if problem and spec.type == "Database":  # Its Secret often goes with the workload.
        problem += f"; to give it up, run {how_to_give_up(world.locations.home, [location])}"
    return ("Failing", problem) if problem else ("Left", f"The Jobs of {lane.policies[0].key} still visit it")

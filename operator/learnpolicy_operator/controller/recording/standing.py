"""Keeps the erasures that have run, and gives them to later Jobs. `archive/standing.py` has the Job's side.

A cutoff comes from a tenant's pod, so it is used only for that workload's own data.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from datetime import datetime

from learnpolicy.layout import user_key
from learnpolicy_operator.api.standing import DATA_BACK, PENDING, Order, StandingOrders, WentBack
from learnpolicy_operator.api.summary import name_digest, request_name
from learnpolicy_operator.cluster.coverage.storage import Volume
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.mirrors.standing import Erased
from learnpolicy_operator.cluster.objects.job import LaunchedJob
from learnpolicy_operator.cluster.objects.request import StoredRequest
from learnpolicy_operator.cluster.world import World

PAGE_BYTES = 64 << 10
"""A Job's orders are one variable, of at most 128 KiB."""
LATEST_ORDERS = 20
"""Every prune gets these, so that one run is enough after most restores."""


def _digest(request: StoredRequest) -> str:
    return name_digest(request_name(request.name) if request.is_cluster_wide else request.name)


def keep(world: World, request: StoredRequest, done: Sequence[LaunchedJob], now: datetime) -> None:
    """Call once an erasure's Jobs in the workload's own namespace have all succeeded.

    A Job may only repeat a receipt, which the agent can write. That counts where the first Job's result never came.
    """
    name, results = _digest(request), [(run.purpose.volume, run.result) for run in done if run.result]
    repeated = {volume: result.cutoff for volume, result in results if result.cutoff and result.already_done}
    new = {volume: result.cutoff for volume, result in results if result.cutoff and not result.already_done}
    known = {each.user_key: each.cutoffs for each in world.standing.of(request.target) if each.request == name}
    visited = (world.locations.named(each) for run in done for each in run.purpose.locations)
    directories = sorted(each.name for each in visited if each and each.spec.type == "Directory")
    erased = [
        Erased(user_key=key, request=name, cutoffs=cutoffs, directories=directories)
        for key in map(user_key, request.user_ids)
        if (cutoffs := repeated | known.get(key, {}) | new)
    ]
    world.standing.add(request.target, erased, now)


def for_an_erasure(world: World, request: StoredRequest, volume: Volume) -> StandingOrders:
    """What a LearnErasure of this name has done. A restore may have taken its receipt, and it must not run twice."""
    name, keys = _digest(request), set(map(user_key, request.user_ids))
    own = (
        [] if request.is_cluster_wide else [each for each in world.standing.of(request.target) if each.request == name]
    )
    orders = [each.order_for(volume.name).model_copy(update={"position": 0}) for each in own if each.user_key in keys]
    return StandingOrders(orders=orders if keys == {order.user_key for order in orders} else [])


def for_a_prune(world: World, subject: Subject, volume: Volume) -> StandingOrders:
    """The orders that the volume lacked at the last prune. Other users of its directories may have erased there too."""
    directories = [each for each in world.locations.visited(subject, volume) if each.spec.type == "Directory"]
    names = {each.name for each in directories}
    theirs = world.standing.of_others(subject.key, names)
    listed = sorted([*world.standing.of(subject.key), *theirs], key=lambda each: each.position)

    runs = [run for run in world.jobs.history(subject, "prune") if names.intersection(run.purpose.locations)]
    results = [each.status.last_prune.result for each in directories if each.status.last_prune]
    results += [run.result for run in runs if run.result]
    states = [result.volume for result in results if result.volume]
    lacking = bisect_right(listed, states[-1].position if states else 0, key=lambda each: each.position)
    # An order that is on the volume alone destroys nothing in a database, and with no volume there are no others.
    needs_more = not directories or any(p.reason == DATA_BACK for result in results[-1:] for p in result.problems)
    latest = len(listed) - len(_page(reversed(listed if needs_more else listed[-LATEST_ORDERS:]), volume))
    start = min(lacking, latest) if directories else latest
    return StandingOrders(
        orders=_page(listed[start:], volume),
        after=listed[start - 1].position if start else 0,
        newest=listed[-1].position if listed else 0,
        visits=max((state.visits for state in states), default=0),
        held=bool(subject.effective.possible_holds),
    )


def for_an_audit(world: World, subject: Subject, volume: Volume) -> StandingOrders:
    """The newest orders. A dry run saves nothing on the volume, so it cannot follow pages or note a restore once."""
    newest = _page(reversed(world.standing.of(subject.key)), volume)
    return StandingOrders(orders=[each.model_copy(update={"position": 0, "ran_here": False}) for each in newest])


def _page(listed: Iterable[Erased], volume: Volume) -> list[Order]:
    """As many of the first as fit."""
    orders, size = [], 0
    for order in (each.order_for(volume.name) for each in listed):
        if (size := size + len(order.model_dump_json())) > PAGE_BYTES:
            break
        orders.append(order)
    return orders


def is_catching_up(history: Sequence[LaunchedJob]) -> bool:
    """Whether a volume's last prune lacked some orders, and one that follows at once would get further."""
    results = [run.result for run in history[-2:] if run.result]
    positions = [result.volume and result.volume.position for result in results]
    is_behind = any(problem.reason == PENDING for result in results[-1:] for problem in result.problems)
    return is_behind and len(set(positions)) == len(positions)


def newly_went_back(run: LaunchedJob, history: Sequence[LaunchedJob]) -> WentBack | None:
    """A volume repeats it for a day, and only the first time is news."""
    said = [other.went_back for other in history if other.purpose.sequence < run.purpose.sequence]
    return None if run.went_back in said else run.went_back

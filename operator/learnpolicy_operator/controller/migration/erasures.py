"""Makes standing orders of the erasures that 0.1.0 carried out. It kept no cutoffs, only each request's times."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from pydantic import ValidationError

from learnpolicy_operator.api import summary
from learnpolicy_operator.api.selector import LabelSelector
from learnpolicy_operator.api.standing import Cutoff
from learnpolicy_operator.cluster.coverage.catalog import NAME_LABEL
from learnpolicy_operator.cluster.erasure_receipts import ErasureReceipt
from learnpolicy_operator.cluster.kube.client import CONFIG_MAPS, Kube
from learnpolicy_operator.cluster.mirrors.standing import ANY_VOLUME, Erased
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World

_Found = Iterator[tuple[Key, Erased]]


def adopt(kube: Kube, world: World, receipts: Iterable[ErasureReceipt], now: datetime) -> None:
    by_workload: defaultdict[Key, list[Erased]] = defaultdict(list)
    for key, erased in (*_of_workloads(receipts), *_of_the_cluster(kube, world)):
        by_workload[key].append(erased)
    for key, found in by_workload.items():
        world.standing.add(key, found, now)


def _erased(user_key: str, request: str, cutoff: Cutoff) -> Erased:
    return Erased(user_key=user_key, request=summary.name_digest(request), cutoffs={ANY_VOLUME: cutoff})


def _of_workloads(receipts: Iterable[ErasureReceipt]) -> _Found:
    """A request that was applied again did nothing, and has later times. With no entries, it does not say so."""
    for each in receipts:
        has_run = each.phase in ("Completed", "Partial") and each.entries and "has run before" not in each.message
        if has_run and each.finished:
            cutoff = Cutoff.between(each.created.timestamp(), each.finished.timestamp())
            yield Key(*each.workload.split("/")), _erased(each.user_key, each.name, cutoff)


def _of_the_cluster(kube: Kube, world: World) -> _Found:
    """A summary does not list the workloads that were erased. Where one may not have been, records are only named."""
    workloads = set(world.locations.keepers())
    for body in kube.each(CONFIG_MAPS, world.installation.namespace, summary.SELECTOR):
        try:
            receipt = summary.SummaryReceipt.from_config_map(body)
            selector = LabelSelector.model_validate(receipt.namespace_selector) if receipt.namespace_selector else None
        except (ValidationError, KeyError):
            continue  # The report names it.
        cutoff = Cutoff.between(receipt.created.timestamp(), receipt.completion_time.timestamp())
        # A namespace may have got the labels since.
        if receipt.incomplete_omitted or (selector and not selector.keys <= {NAME_LABEL}):
            cutoff.through = -1
        skipped = {(each.namespace, each.workload) for each in receipt.incomplete if each.reason != "Partial"}
        for key in workloads if receipt.phase != "Failed" else ():
            was_skipped = (key.namespace, f"{key.kind.lower()}/{key.name}") in skipped
            if not was_skipped and world.catalog.matches_namespace(selector, key.namespace):
                yield key, _erased(receipt.user_key, summary.request_name(receipt.name), cutoff)

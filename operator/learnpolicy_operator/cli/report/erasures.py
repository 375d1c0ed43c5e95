"""Lists erasures from their receipts, and from the requests that are still in the cluster."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from learnpolicy_operator.api import summary
from learnpolicy_operator.api.kinds import ROLE_LABEL
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.status import Incomplete
from learnpolicy_operator.archive.receipts import Receipt, run_of
from learnpolicy_operator.cli.report.model import Erasure
from learnpolicy_operator.cli.report.reading import Omissions
from learnpolicy_operator.cluster.erasure_receipts import Begun, ErasureReceipt, asked
from learnpolicy_operator.cluster.installation import DROPPED_ERASURES, MIGRATION
from learnpolicy_operator.cluster.kube.client import CONFIG_MAPS, ApiError, Json, Kube
from learnpolicy_operator.cluster.objects.kinds.base import query
from learnpolicy_operator.cluster.objects.location import NAMESPACE_LABEL
from learnpolicy_operator.cluster.objects.request import StoredClusterErasure
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.job.actions.audit import Audit

_WITHDRAWN = "The request was deleted before it finished, so the person's data may still be there"


def of_workloads(kube: Kube, world: World, namespace: str | None, unread: Omissions) -> list[Erasure]:
    """Call after the world is read, so that a request that has been deleted since is in one or the other."""
    present = {request.uid: ErasureReceipt.of(request) for request in world.requests.erasures}
    kept: dict[str, ErasureReceipt] = {}
    with unread.noting("The receipts of LearnErasures that have been deleted"):
        home, own = world.installation.namespace, f",{NAMESPACE_LABEL}={namespace}" * bool(namespace)
        for body in kube.each(CONFIG_MAPS, home, ErasureReceipt.SELECTOR + own):
            with unread.noting(f"ConfigMap {body['metadata']['name']}"):
                receipt = ErasureReceipt.from_config_map(body)
                kept[receipt.uid] = receipt
        for name, count in json.loads((kube.get(CONFIG_MAPS, home, MIGRATION) or {})["data"][DROPPED_ERASURES]).items():
            advice = "--verify looks for them in the workloads' own receipts"
            unread += [f"The {count:,} oldest erasures in {name} are no longer kept; {advice}"] * (
                namespace in (None, name)
            )
    found = []
    for uid, each in (kept | present).items():
        withdrawn = {} if each.finished or uid in present else {"phase": "Withdrawn", "message": _WITHDRAWN}
        found.append(Erasure(**each.model_dump(by_alias=False, exclude={"uid"}) | withdrawn))
    return found


def of_the_cluster(kube: Kube, world: World, namespace: str | None, unread: Omissions) -> list[Erasure]:
    """A record stands for an erasure only if its request is gone, and a receipt replaces both."""
    found: dict[tuple[str, frozenset[str], str], Erasure] = {}

    def add(name_digest: str, each: Erasure) -> None:
        found[name_digest, each.user_keys, each.namespaces] = each

    def add_kept(what: str, selector: str, prefix: str, parse: Callable[[Json], Erasure]) -> None:
        with unread.noting(f"The {what} of ClusterLearnErasures"):
            for body in kube.each(CONFIG_MAPS, world.installation.namespace, selector):
                if (name := body["metadata"]["name"]).startswith(prefix):
                    with unread.noting(f"ConfigMap {name}"):
                        add(name.removeprefix(prefix), parse(body))

    add_kept("records", f"{ROLE_LABEL}={Begun.ROLE}", Begun.PREFIX, _withdrawn)
    try:
        world.requests.cluster_erasures.replace(world.requests.cluster_erasures.fetch(kube))
    except ApiError as error:
        unread.append(f"ClusterLearnErasures that have not finished could not be read: {error}")
        found.clear()
    for request in world.requests.cluster_erasures:
        add(summary.name_digest(request.name), _requested(request))
    add_kept("receipts", summary.SELECTOR, summary.PREFIX, _summed_up)
    for each in found.values() if namespace else ():
        each.incomplete = [where for where in each.incomplete if where.namespace == namespace]
    return list(found.values())


def _requested(request: StoredClusterErasure) -> Erasure:
    status = request.status
    return Erasure(
        **asked(request),
        workload="",
        namespaces=query(request.spec.get("namespaceSelector") or {}),
        phase=status.get("phase", "Waiting"),
        entries=status.get("entries"),
        created=request.created,
        deadline=status.get("deadline"),
        finished=request.finished,
        message=next((each["message"] for each in status.get("conditions", ()) if each["type"] == "Ready"), ""),
        incomplete=[Incomplete.model_validate(each) for each in status.get("incomplete", ())],
        incomplete_omitted=status.get("incompleteOmitted", 0),
    )


def _withdrawn(body: Json) -> Erasure:
    record = Begun.from_config_map(body)
    same = record.model_dump(by_alias=False, include=set(Erasure.model_fields))
    namespaces = query(record.namespace_selector or {})
    return Erasure(workload="", namespaces=namespaces, phase="Withdrawn", message=_WITHDRAWN, finished=None, **same)


def _summed_up(body: Json) -> Erasure:
    receipt = summary.SummaryReceipt.from_config_map(body)
    same = receipt.model_dump(by_alias=False, include=set(Erasure.model_fields))
    return Erasure(
        workload="", namespaces=query(receipt.namespace_selector or {}), finished=receipt.completion_time, **same
    )


def note_what_is_back(found: Sequence[Erasure], prunes: Mapping[str, Sequence[Result]]) -> None:
    """`prunes` are each workload's last. An erasure does not count as done while one names its person."""
    back = [(key, workload) for workload, own in prunes.items() for result in own for key in result.still_back]
    for each in (each for each in found if each.phase in ("Completed", "Partial")):
        keys = {key[:8] for key in (each.user_key, *each.alias_keys)}
        if where := sorted({workload for key, workload in back if key in keys and each.workload in ("", workload)}):
            each.phase = "DataBack"
            each.message = f"{', '.join(where[:5])} may have the person's data again. It had ended with: {each.message}"


def in_receipts(workload: str, audit: Audit, known: Sequence[Erasure]) -> Iterator[Erasure]:
    """Those that the controller has no receipt of: local ones, and those from before it kept any."""
    seen = {
        (each.name if each.workload else summary.request_name(each.name), each.user_keys)
        for each in known
        if each.workload in ("", workload)
    }
    requests: dict[tuple[str, frozenset[str]], list[Receipt]] = defaultdict(list)
    for receipt in audit.receipts:
        if receipt.action == "erase" and (key := (receipt.request or "", receipt.user_keys)) not in seen:
            requests[key].append(receipt)
    chain = audit.verification.chain if audit.verification else None
    doubted = set(map(run_of, [*chain.changed, *chain.inserted, *chain.unconfirmed] if chain else ()))
    for (name, _), runs in requests.items():
        latest = list({run.origin.volume: run for run in runs}.values())
        left = [f"out of reach: {what}" for run in latest for what in run.result.out_of_reach]
        finished = all(run.finished for run in latest)
        phase = "Unfinished" if not finished else "Partial" if left else "Recorded"
        volumes = ", ".join(sorted(run.origin.volume or "the bucket" for run in latest))
        yield Erasure(
            name=name,
            workload=workload,
            user_key=runs[-1].user_key or "",
            alias_keys=runs[-1].alias_keys or [],
            reference=runs[-1].reference,
            phase="Unconfirmed" if any(run.run in doubted for run in latest) else phase,
            entries=sum(run.result.erased for run in latest),
            finished=runs[-1].at if finished else None,
            message="; ".join([f"Known only from the workload's own receipts, which cover {volumes}", *left]),
        )

"""Reads a cluster as the controller does, and keeps what a compliance owner asks about."""

from datetime import datetime

from learnpolicy.layout import user_key
from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.status import PruneSummary, Setting
from learnpolicy_operator.cli.errors import CommandError
from learnpolicy_operator.cluster.catalog import Lane
from learnpolicy_operator.cluster.client import CLUSTER_POLICIES, DEPLOYMENTS, NAMESPACES, Kube
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.ledger_store import LedgerStore
from learnpolicy_operator.cluster.request import StoredRequest
from learnpolicy_operator.cluster.run import summarize
from learnpolicy_operator.cluster.workload import Key, Workload
from learnpolicy_operator.cluster.world import World

LIMITS = ("maxEntries", "retentionDays", "maxAgeDays", "archive.purgeAfterDays")


class Covered(Model):
    workload: str
    limits: dict[str, Setting]
    bucket: str | None
    pods: int
    injected_pods: int
    last_prune: PruneSummary | None
    oldest_days: float | None
    """The age today of the oldest live entry that the last prune saw."""
    holds: list[str]
    problems: list[str]
    out_of_reach: list[str]
    ignored: list[str] = []
    """What storage.ignore declares to hold no personal data."""


class Uncovered(Model):
    workload: str
    why: str


class Hold(Model):
    policy: str
    policy_exists: bool
    workloads: list[str]


class Erasure(Model):
    workload: str
    user_key: str
    """The SHA-256 of the user id, as in receipts."""
    phase: str
    entries: int | None
    finished: datetime | None
    message: str


class Findings(Model):
    cluster: str
    namespace: str | None
    time: datetime
    covered: list[Covered]
    uncovered: list[Uncovered]
    """Workloads that show signs of PraisonAI, or that a policy only audits."""
    others: list[str]
    """Every other workload with no policy. An image can run an agent with no sign of it in the spec."""
    holds: list[Hold]
    erasures: list[Erasure]


def gather(kube: Kube, namespace: str | None, now: datetime) -> Findings:
    world = World(_installation(kube))
    world.ledger = LedgerStore(kube, world.installation.namespace).load()
    for mirror in world.mirrors:
        mirror.replace(mirror.fetch(kube, None if mirror.resource in (NAMESPACES, CLUSTER_POLICIES) else namespace))
    keys = {workload.key for workload in world.workloads()} | {p.target for p in world.policies if p.target}
    covered, uncovered, others = [], [], []
    for key in sorted(keys):
        coverage, workload = world.covering(key), world.workload(key)
        if coverage.enforced:
            covered.append(_covered(kube, world, key, coverage.enforced, now))
        elif why := _why_uncovered(world, key, workload, audited=bool(coverage.audits)):
            uncovered.append(Uncovered(workload=str(key), why=why))
        elif not world.installation.excludes(key.namespace):
            others.append(str(key))
    return Findings(
        cluster=world.installation.cluster_name,
        namespace=namespace,
        time=now,
        covered=covered,
        uncovered=uncovered,
        others=others,
        holds=_holds(world, namespace, covered),
        erasures=[_erasure(request) for request in sorted(world.erasures, key=lambda r: (r.target, r.name))],
    )


def _installation(kube: Kube) -> Installation:
    found = list(
        kube.each(DEPLOYMENTS, None, "app.kubernetes.io/name=learnpolicy", "metadata.name=learnpolicy-controller")
    )
    if len(found) != 1:
        raise CommandError(f"the cluster has {len(found)} learnpolicy-controller Deployments, and a report needs one")
    env = found[0]["spec"]["template"]["spec"]["containers"][0]["env"]
    return Installation.model_validate_json(next(v["value"] for v in env if v["name"] == "LEARNPOLICY_INSTALLATION"))


def _covered(kube: Kube, world: World, key: Key, lane: Lane, now: datetime) -> Covered:
    subject, effective = world.subject(key, lane), lane.effective
    runs = world.last_prunes(subject)
    summary, explained = summarize(runs), effective.explained()
    pods = (
        [pod for pod in world.current_pods(kube, subject.workload) if not pod.terminating] if subject.workload else []
    )
    injected = sum(map(subject.has_library, pods))
    problems = [problem.message for run in runs if run.result for problem in run.result.problems]
    for policy in lane.policies:
        problems += [f["message"] for f in policy.status.get("failingWorkloads", ()) if f["workload"] == str(key)]
        conditions = policy.status.get("conditions", ()) if policy.namespace else ()
        problems += [c["message"] for c in conditions if c["type"] == "Ready" and c["status"] == "False"]
    if not problems and (injected < len(pods) or not summary):
        problems.append("Not every pod has the library yet" if summary else "No prune has finished yet")
    oldest = summary.oldest_entry if summary else None
    return Covered(
        workload=str(key),
        limits={path: Setting(value=explained[path][0], source=explained[path][1]) for path in LIMITS},
        bucket=effective.s3.bucket if effective.s3 else None,
        pods=len(pods),
        injected_pods=injected,
        last_prune=summary,
        oldest_days=round((now - oldest).total_seconds() / 86_400, 1) if oldest else None,
        holds=effective.holds or (["a marker"] if any(run.result and run.result.held for run in runs) else []),
        problems=list(dict.fromkeys(problems)),
        out_of_reach=subject.out_of_reach(runs),
        ignored=effective.settings.storage.ignore or [],
    )


def _why_uncovered(world: World, key: Key, workload: Workload | None, *, audited: bool) -> str | None:
    if audited:
        return "Its policy is in Audit mode, and enforces nothing."
    if world.policies.group(key):
        return "Its LearnPolicy is in conflict with another, or its namespace is excluded."
    if any(pod.injected for pod in world.watched_pods(key)):
        return "It was covered until recently: its pods still have the library, and no policy matches it."
    if workload and "praison" in workload.template_text.lower():
        return "Its spec mentions PraisonAI, and no policy matches it."
    return None


def _holds(world: World, namespace: str | None, covered: list[Covered]) -> list[Hold]:
    held: dict[str, set[str]] = {policy: set() for policy in world.ledger.cluster_holds}
    pairs = [
        (w, p) for w, policies in world.ledger.holds.items() for p in policies if namespace in (None, w.split("/")[0])
    ]
    for workload, policy in pairs + [(each.workload, policy) for each in covered for policy in each.holds]:
        held.setdefault(policy, set()).add(workload)
    present = {policy.key for policy in (*world.policies, *world.cluster_policies)}
    return [Hold(policy=name, policy_exists=name in present, workloads=sorted(held[name])) for name in sorted(held)]


def _erasure(request: StoredRequest) -> Erasure:
    return Erasure(
        workload=str(request.target),
        user_key=user_key(request.spec["userId"]),
        phase=request.status.get("phase", "Waiting"),
        entries=request.status.get("entries"),
        finished=request.finished,
        message=next((condition["message"] for condition in request.status.get("conditions", ())), ""),
    )

"""Reads a cluster as the controller does, and keeps what a compliance owner asks about."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from learnpolicy_operator.api.status import MAX_LISTED, Setting
from learnpolicy_operator.cli.remote import controller
from learnpolicy_operator.cli.remote.view import add_namespace, controllers_world
from learnpolicy_operator.cli.report import erasures
from learnpolicy_operator.cli.report.model import LIMITS, ArchiveAge, Audited, Covered, Findings, Hold, Uncovered
from learnpolicy_operator.cli.report.reading import Omissions
from learnpolicy_operator.cli.terminal.errors import CommandError
from learnpolicy_operator.cluster import retained
from learnpolicy_operator.cluster.coverage import gaps
from learnpolicy_operator.cluster.coverage.catalog import Lane
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.kube.client import Kube
from learnpolicy_operator.cluster.objects.job import LaunchedJob, summarize
from learnpolicy_operator.cluster.objects.location import Location
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World

_GRACE_DAYS = 1
"""Data passes its limit between two prunes, which is no fault."""


def gather(kube: Kube, namespace: str | None, now: datetime) -> Findings:
    world, unread = controllers_world(kube), Omissions()
    add_namespace(kube, world, namespace)
    world.requests.erasures.replace(world.requests.erasures.fetch(kube, namespace))
    stopped = controller.why_not_running(kube)
    unread += [f"What is shown may be out of date, since {stopped}"] * bool(stopped)
    left = {key: own for key in world.locations.keepers(namespace) if (own := _with_data(world, key))}
    covered, uncovered, others, prunes = [], [], [], {}
    audited: list[Audited] = []
    for key in sorted({*world.workloads.targets(), *left}):
        coverage = world.resolver.covering(key)
        audited += [_audited(world, key, lane) for lane in coverage.audits if not world.is_left(key)]
        has_namespace = world.catalog.namespaces.get(None, key.namespace) or world.workloads.get(key)
        if coverage.enforced and has_namespace:
            covered.append(each := _covered(kube, world, key, coverage.enforced, now))
            each.unknown += ["No controller is running"] * bool(stopped)
            runs = world.last_prunes(world.resolver.subject(key, coverage.enforced))
            prunes[str(key)] = [run.result for run in runs if run.result]
        elif gap := None if world.is_left(key) else gaps.gap(world.catalog, world.workloads, key, coverage):
            uncovered.append(Uncovered(workload=str(key), why=gaps.EXPLANATIONS[gap]))
        elif key in left:
            uncovered.append(_left_behind(world, key, left[key]))
        elif not world.installation.excludes(key.namespace):
            others.append(str(key))
    uncovered += _loose_pods(world, namespace, unread)
    with unread.noting("The volumes that have outlived their claims"):
        for home, name in retained.everywhere(kube, world.locations, world.workloads.claims):
            if namespace in (None, home):
                uncovered.append(Uncovered(workload=f"{home}/PersistentVolume/{name}", why=f"{retained.ADVICE}."))
    for unrecorded in (
        each for each in world.locations.of_type("Unrecorded") if namespace in (None, each.spec.namespace)
    ):
        why = f"It has {unrecorded.spec.address}."
        uncovered.append(Uncovered(workload=unrecorded.spec.namespace, why=why, locations=[unrecorded.name]))
    why = "Its spec cannot be read, so it is skipped. Correct it."
    uncovered += [Uncovered(workload=name, why=why) for name in world.unreadable()]
    ours = world.installation
    found = Findings(
        cluster=ours.cluster_name,
        namespace=namespace,
        time=now,
        covered=covered,
        uncovered=uncovered,
        audited=sorted(audited, key=lambda each: (-(each.purged or 0), -(each.evicted or 0))),
        others=others,
        excluded_namespaces=sorted(
            name for name in {ours.namespace, "kube-system", *ours.excluded_namespaces} if namespace in (None, name)
        ),
        holds=_holds(world, namespace, covered),
        erasures=[
            *erasures.of_the_cluster(kube, world, namespace, unread),
            *erasures.of_workloads(kube, world, namespace, unread),
        ],
        unread=unread,
    )
    erasures.note_what_is_back(found.erasures, prunes)
    has_traces = uncovered or unread or any(each.workload for each in found.erasures)
    if namespace and not (world.catalog.namespaces.get(None, namespace) or has_traces):
        raise CommandError(f"there is no namespace {namespace}, and nothing is left of one; check -n")
    return found


def _covered(kube: Kube, world: World, key: Key, lane: Lane, now: datetime) -> Covered:
    subject, effective = world.resolver.subject(key, lane), lane.effective
    runs = world.last_prunes(subject)
    summary, explained = summarize(runs), effective.explained()
    pods = (
        [pod for pod in world.workloads.current_pods(kube, subject.workload) if not pod.terminating]
        if subject.workload
        else []
    )
    injected = sum(map(subject.has_library, pods))
    problems = [problem.message for run in runs if run.result for problem in run.result.problems]
    problems += filter(None, (run.result.hold_failure for run in runs if run.result))
    kept = [] if subject.workload else _with_data(world, key)
    problems += [each.status.message or "" for each in kept if each.status.state == "Failing"]
    unknown = []
    for policy in lane.policies:
        failing = policy.status.get("failingWorkloads", ())
        problems += [each["message"] for each in failing if each["workload"] == str(key)]
        if (count := policy.status.get("failing", 0)) > len(failing):
            unknown.append(f"{policy.key} names only {len(failing)} of its {count:,} failing workloads")
        conditions = policy.status.get("conditions", ()) if policy.namespace else ()
        problems += [c["message"] for c in conditions if c["type"] == "Ready" and c["status"] == "False"]
    if not problems and (injected < len(pods) or not summary):
        problems.append("Not every pod has the library yet" if summary else "No prune has finished yet")
    if summary and len(runs) < len(subject.storage.volumes):
        unknown.append("Not every volume has been pruned yet")
    if effective.settings.prune.suspend:
        unknown.append("Its prunes are suspended, so nothing is shipped or purged")
    holds = effective.holds or (["a marker"] if any(run.result and run.result.held for run in runs) else [])
    oldest, max_age = _days(summary.oldest_entry if summary else None, now), explained["maxAgeDays"][0]
    archive = _archive(subject, runs, explained["archive.purgeAfterDays"][0], now)
    if max_age and oldest and oldest > max_age + _GRACE_DAYS:
        problems.append("Data in use is older than its limit")
    if archive.overdue and not holds:
        problems.append("Archived data is past its purge time")
    out_of_reach = subject.out_of_reach(runs)
    seen_whole = bool(max_age and runs and not out_of_reach) and subject.was_pruned_by(runs)
    seen_whole = seen_whole and all(run.pruned for run in runs)
    return Covered(
        workload=str(key),
        limits={path: Setting(value=explained[path][0], source=explained[path][1]) for path in LIMITS},
        left=[each.spec.address for each in kept],
        bucket=effective.s3.bucket if effective.s3 else None,
        pods=len(pods),
        injected_pods=injected,
        last_prune=summary,
        oldest_days=oldest if seen_whole else None,
        oldest_seen_days=oldest,
        seen_whole=seen_whole,
        archive=archive,
        holds=holds,
        problems=_without_repeats(problems),
        unknown=[] if problems else unknown,
        out_of_reach=out_of_reach,
        ignored=effective.settings.storage.ignore or [],
    )


def _audited(world: World, key: Key, lane: Lane) -> Audited:
    subject = world.resolver.subject(key, lane)
    verdict = subject.audited(runs := world.last_prunes(subject))
    summary = summarize(runs) if verdict.status == "True" else None
    return Audited(
        workload=str(key),
        policy=lane.name,
        limits=lane.effective.limits,
        evicted=sum(summary.evicted.values()) if summary else None,
        purged=summary.purged if summary else None,
        message=verdict.message,
    )


def _without_repeats(problems: list[str]) -> list[str]:
    """A condition's message often quotes that of a Job."""
    return [each for each in dict.fromkeys(problems) if not any(other in each and other != each for other in problems)]


def _archive(subject: Subject, runs: Sequence[LaunchedJob], limit: int | None, now: datetime) -> ArchiveAge:
    results = [run.result for run in runs if run.result]
    oldest = _days(min((each.oldest_archived for each in results if each.oldest_archived), default=None), now)
    every_volume = len(results) >= max(1, len(subject.storage.volumes)) and not subject.storage.left_behind
    return ArchiveAge(
        earlier=list(dict.fromkeys(each.s3.bucket for each in subject.earlier)),
        oldest_days=oldest,
        seen_whole=every_volume and all(each.archive_seen for each in results),
        overdue=bool(limit and oldest and oldest > limit + 1 + _GRACE_DAYS),
    )


def _days(since: datetime | None, now: datetime) -> float | None:
    return max(0, round((now - since).total_seconds() / 86_400, 1)) if since else None


def _with_data(world: World, key: Key) -> list[Location]:
    """The locations that a workload keeps, and that may have data. Retained volumes have rows of their own."""
    return [
        each
        for each in world.locations.kept_by(key)
        if each.destination
        or each.spec.type == "Database"
        or world.workloads.claims.get(key.namespace, each.spec.claim or "")
    ]


def _left_behind(world: World, key: Key, kept: list[Location]) -> Uncovered:
    claims = sorted({f"claim {each.spec.claim}" for each in kept if each.spec.claim})
    buckets = sorted({f"bucket {each.destination.s3.bucket}" for each in kept if each.destination})
    where = [*claims, *buckets, *(each.spec.address for each in kept if each.spec.type == "Database")]
    state = "No policy matches it any longer" if world.workloads.get(key) else "It is gone"
    why = f"{state}, and its data may remain in {', '.join(where)}."
    return Uncovered(workload=str(key), why=why, locations=[each.name for each in kept])


def _loose_pods(world: World, namespace: str | None, unread: Omissions) -> Iterator[Uncovered]:
    for policy in world.catalog.cluster_policies:
        if len(pods := policy.status.get("uncoveredPods") or ()) >= MAX_LISTED:
            unread.append(f"{policy.key} names only the first {MAX_LISTED} pods that it selects and cannot cover")
        for pod in pods:
            where, _, name = pod.partition("/")
            if namespace in (None, where):
                why = f"{policy.key} selects it, and it belongs to no workload that can be covered."
                yield Uncovered(workload=f"{where}/Pod/{name}", why=why)


def _holds(world: World, namespace: str | None, covered: list[Covered]) -> list[Hold]:
    held: dict[str, set[str]] = {hold.policy: set() for hold in world.catalog.holds.of_cluster_policies}
    named = [(hold.workload, hold.policy) for hold in world.catalog.holds]
    named += [(each.keeper, policy) for each in world.locations for policy in each.holds]
    pairs = [(str(key), policy) for key, policy in named if key and namespace in (None, key.namespace)]
    for workload, policy in pairs + [(each.workload, policy) for each in covered for policy in each.holds]:
        held.setdefault(policy, set()).add(workload)
    present = {policy.key for policy in (*world.catalog.policies, *world.catalog.cluster_policies)}
    return [
        Hold(policy=name, policy_exists=name in present, since=_since(world, name), workloads=sorted(held[name]))
        for name in sorted(held)
    ]


def _since(world: World, policy: str) -> datetime | None:
    """A location's own time is not used: for a hold that a marker or an upgrade has brought, it is too late."""
    starts = [record.since for record in world.catalog.holds.group(policy)]
    return min(filter(None, starts)) if starts and all(starts) else None

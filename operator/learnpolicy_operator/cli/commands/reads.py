"""export and audit through a cluster: of one workload, or with no name of all."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import closing

from learnpolicy_operator.api.chain import Head
from learnpolicy_operator.api.task import Origin, Task
from learnpolicy_operator.cli.commands import audit as shown
from learnpolicy_operator.cli.commands.exporting import Export
from learnpolicy_operator.cli.local import destinations
from learnpolicy_operator.cli.remote import audits, readers, sources, targets
from learnpolicy_operator.cli.remote.connection import connected, learn_policy, ready_of
from learnpolicy_operator.cli.remote.sources import Plan
from learnpolicy_operator.cli.remote.view import View, controllers_world
from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.cli.terminal.errors import DONE, FAILED, CommandError
from learnpolicy_operator.cli.terminal.where import Where
from learnpolicy_operator.cluster.kube.client import ApiError, Json, Kube
from learnpolicy_operator.cluster.objects.kinds import key_of
from learnpolicy_operator.cluster.objects.workload import Key


def export(name: str | None, where: Where, wanted: Export) -> int:
    def rows(answers: Iterable[readers.Answer]) -> Iterator[Json]:
        for answer in answers:
            if answer.row is None:
                wanted.unread.append((answer.workload, str(answer.unread)))
            else:
                whose = {"workload": answer.workload, "volume": answer.volume or None}
                # Twice: first for the order of the fields, and last so that no reader can speak for another.
                yield whose | answer.row | whose

    with connected(where) as (kube, namespace), output.progress() as show:
        show("Finding the data")
        plan, (user, *aliases) = _plan(kube, namespace, name), wanted.users
        with closing(readers.read(kube, plan, verb="export", user=user, aliases=aliases, progress=show)) as found:
            wanted.print(rows(found))
    return wanted.conclude()


def audit(name: str | None, where: Where, *, verify: bool, as_json: bool) -> int:
    with connected(where) as (kube, namespace):
        if name and "/" not in name and (task := _of_the_buckets(learn_policy(kube, namespace, name))):
            task.heads = _heads(kube, namespace, task.origin.workload) if verify else None
            return shown.audit(task, verify=verify, as_json=as_json)
        with output.progress() as show:
            show("Finding the receipts")
            plan = _plan(kube, namespace, name)
            found = audits.gather(kube, plan, verify=verify, progress=show)
    if as_json:
        documents = [{"workload": workload} | shown.document(each) for workload, each in found.items()]
        output.print_json(documents[0] if name else documents)
    for workload, each in () if as_json else found.items():
        lines = [workload, *shown.lines(each, has_bucket=plan.has_bucket(workload)), ""]
        print(*map(output.plain, lines), sep="\n")
    if faulty := [workload for workload, each in found.items() if not each.is_clean]:
        sys.stdout.flush()
        output.error(f"not in order, or not read whole: {', '.join(faulty)}")
    return FAILED if faulty else DONE


def _plan(kube: Kube, namespace: str, name: str | None) -> Plan:
    if name:
        target = targets.named(kube, namespace, name)
        return sources.of(target.view, target.key)
    plan = sources.everything(View.load(kube, None))
    if plan.is_empty:
        raise CommandError("no policy covers any workload, so there is nothing to read; see `learnpolicy status -A`")
    return plan


def _heads(kube: Kube, namespace: str, slug: str) -> list[Head] | None:
    try:
        key = key_of(namespace, slug)
        return controllers_world(kube).locations.heads(key) if key else None
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def _of_the_buckets(policy: Json) -> Task | None:
    """Enough to find the workload's objects with the caller's own keys. None if it has never had a bucket."""
    metadata, status, target = policy["metadata"], policy.get("status", {}), policy["spec"]["targetRef"]
    if "cluster" not in status:
        raise CommandError(f"{metadata['name']} is not in force: {ready_of(policy)['message']}")
    if not (places := destinations.in_status(status)):
        return None
    workload = Key.of(metadata["namespace"], target["kind"], target["name"]).slug
    return Task(
        action="prune",
        origin=Origin(cluster=status["cluster"], namespace=metadata["namespace"], workload=workload, volume=""),
        policies=[],
        revision=status["revision"],
        s3=places[0].s3 if status.get("effective", {}).get("archive.s3", {}).get("value") else None,
        earlier=places,
    )

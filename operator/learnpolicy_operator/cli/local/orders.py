"""Turns a policy file and the options beside it into the task that the controller would give a Job."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from learnpolicy_operator.api.policy import Settings
from learnpolicy_operator.api.task import Destination, Origin, RequestOrders, Task
from learnpolicy_operator.cli.local import destinations, policy_file
from learnpolicy_operator.cli.terminal.errors import UsageError
from learnpolicy_operator.cli.terminal.output import warn
from learnpolicy_operator.resolve import DEFAULT_ITEM, Effective, PolicyObject, resolve, resolve_audit


@dataclass(frozen=True)
class Local:
    """What --policy, --data, --cluster and --volume said."""

    policy: Path
    data: list[Path] = field(default_factory=list)
    cluster: str | None = None
    volume: str = "local"


def settings(file: Path) -> Effective:
    """Cluster policies in the file all apply, since there are no labels for their selectors to match."""
    policies = [
        PolicyObject(
            resource.metadata.name,
            resource.metadata.namespace or "default" if resource.kind == "LearnPolicy" else None,
            resource.spec,
            created=f"{position:06}",
        )
        for position, resource in enumerate(policy_file.load(file))
        if isinstance(resource.spec, Settings)
    ]
    own = [policy.name for policy in policies if policy.namespace]
    if not policies:
        raise UsageError(f"{file}: there is no LearnPolicy in it")
    if len(own) > 1:
        raise UsageError(f"{file}: it has several LearnPolicies ({', '.join(own)}); give a file with the one to apply")
    effective = resolve(policies) or resolve_audit(policies)
    if effective.purge_conflict:
        warn(effective.purge_conflict)
    return effective


def task_for(
    local: Local,
    action: Literal["prune", "erase", "restore"],
    request: RequestOrders | None = None,
    *,
    needs_data: bool = True,
) -> Task:
    effective = settings(local.policy)
    listed = [path for path in effective.settings.storage.paths or () if path != DEFAULT_ITEM]
    paths = [os.path.abspath(path.expanduser()) for path in local.data] or listed * needs_data
    if not paths and needs_data and effective.settings.storage.databases:
        warn("no --data was given, so this covers the databases and the bucket, and none of the agent's files")
    elif not paths and (needs_data or not effective.s3):
        raise UsageError("say where the data is with --data, such as --data ~/.praisonai")
    for path in paths:
        _check_directory(Path(path))
    own = next((policy for policy in effective.policies if policy.namespace), effective.policies[0])
    target = own.get("targetRef")
    saved_cluster, saved = _saved_status(local.policy)
    origin = Origin(
        cluster=local.cluster or saved_cluster or "default",
        namespace=own.namespace or "default",
        workload=f"{target['kind'].lower()}.{target['name']}" if target else f"local.{own.name}",
        volume=local.volume,
    )
    store_paths = effective.settings.storage.store_paths or ()
    task = effective.task(action, origin, paths=paths, store_paths=store_paths, request=request)
    # A saved policy's own purge time may not be the one that rules the archives in its status.
    earlier = [] if action == "prune" and needs_data else saved
    # The endpoint in the file may have been changed to one that works from outside the cluster.
    if earlier and task.destination and earlier[0].identity[1:] == task.destination.identity[1:]:
        earlier = earlier[1:]
    return task.model_copy(update={"earlier": earlier, "cluster_assumed": not (local.cluster or saved_cluster)})


def _saved_status(file: Path) -> tuple[str | None, list[Destination]]:
    """The cluster's name and the workload's archives, if the LearnPolicy was saved from a cluster with its status."""
    status = next((each.status for each in policy_file.load(file) if each.kind == "LearnPolicy"), None)
    try:
        return (
            (str(status["cluster"]), destinations.in_status(status)) if status and "cluster" in status else (None, [])
        )
    except (ValueError, TypeError):
        raise UsageError(
            f"{file}: its status is not one that the operator wrote; remove it, and pass --cluster"
        ) from None


def _check_directory(path: Path) -> None:
    """A slip here would otherwise look like a run that found nothing to do, or an erasure with nothing to erase."""
    if not path.is_dir():
        raise UsageError(f"{path} is not a directory; --data is PraisonAI's data directory, such as ~/.praisonai")
    if not any((path / name).exists() for name in ("learn", "memory", ".learnpolicy")):
        if (path / ".praisonai").is_dir():
            raise UsageError(f"{path} holds no stores itself; did you mean --data {path / '.praisonai'}?")
        if path.name == "learn" and any(path.glob("*/*/*.json")):
            raise UsageError(f"{path} is inside a data directory; did you mean --data {path.parent}?")

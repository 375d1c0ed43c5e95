"""Which cluster and namespace a command acts on, and which options cannot go with them."""

from dataclasses import dataclass
from pathlib import Path

from learnpolicy_operator.cli.terminal.errors import UsageError


@dataclass(frozen=True)
class Where:
    """What -n, --context and --kubeconfig said. None leaves the choice to the kubeconfig, as kubectl does."""

    namespace: str | None = None
    context: str | None = None
    kubeconfig: Path | None = None


def only_policy_file(name: str | None, policy: Path | None) -> Path:
    if name and policy:
        raise UsageError("give a NAME or --policy FILE, not both")
    if not policy:
        raise UsageError("give the NAME of a workload in the cluster, such as deployment/support, or --policy FILE")
    return policy


def whole_cluster(name: str | None, policy: Path | None, where: Where, **local_options: object) -> None:
    """Whoever also gives a NAME or -n means less than the whole cluster."""
    if name is not None or policy or where.namespace is not None:
        raise UsageError("-A is the whole cluster, so it goes with no NAME, -n or --policy")
    in_cluster("", **local_options)


def in_cluster(name: str, **local_options: object) -> str:
    """A --dry-run that was passed over would do for real what was only to be shown."""
    for option, value in local_options.items():
        if value:
            raise UsageError(f"--{option.replace('_', '-')} goes with --policy FILE, and not with a NAME or -A")
    if name.endswith((".yaml", ".yml")) and Path(name).is_file():
        raise UsageError(f"{name} is a file; did you mean --policy {name}?")
    return name

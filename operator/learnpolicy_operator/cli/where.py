"""Which cluster and namespace a command acts on."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Where:
    """What -n, --context and --kubeconfig said. None leaves the choice to the kubeconfig, as kubectl does."""

    namespace: str | None = None
    context: str | None = None
    kubeconfig: Path | None = None

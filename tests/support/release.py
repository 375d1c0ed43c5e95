"""The chart, installed from the working tree."""

import hashlib
import json
from pathlib import Path

from hack.cluster.base import Cluster
from hack.images import snapshot
from hack.paths import ROOT
from hack.shell import locked

CHART = ROOT / "charts/learnpolicy"


def merged(base: dict, extra: dict) -> dict:
    nested = {key for key in extra if isinstance(extra[key], dict) and isinstance(base.get(key), dict)}
    return base | extra | {key: merged(base[key], extra[key]) for key in nested}


class Release:
    name = "learnpolicy"
    namespace = "learnpolicy-system"

    def __init__(self, cluster: Cluster, image: str, chart: Path = CHART):
        self.cluster, self.image, self.chart = cluster, image, chart
        repository, tag = image.rsplit(":", 1)
        self.values = {
            "image": {"repository": repository, "tag": tag, "pullPolicy": "IfNotPresent"},
            "clusterName": "e2e",
        }
        self._stamp = cluster.directory / "installed"

    @classmethod
    def installed_image(cls, cluster: Cluster) -> str:
        controller = cluster.get("Deployment", f"{cls.name}-controller", cls.namespace)
        assert controller, "The operator is not installed; run `make install`"
        return controller["spec"]["template"]["spec"]["containers"][0]["image"]

    def install(self, **extra) -> None:
        self._stamp.unlink(missing_ok=True)
        self.cluster.load(self.image)
        self._helm("upgrade", "--install", "--create-namespace", "--wait", "--timeout=180s", **extra)
        self._stamp.write_text(self._fingerprint(extra))

    def ensure(self) -> None:
        """Install, unless this very image, chart and values are what was last installed."""
        with locked(self.cluster.directory / "install.lock"):
            if not self._stamp.exists() or self._stamp.read_text() != self._fingerprint({}):
                self.install()

    def template(self, **extra) -> str:
        return self._helm("template", **extra)

    def uninstall(self) -> None:
        self._stamp.unlink(missing_ok=True)
        self.cluster.helm("uninstall", self.name, f"--namespace={self.namespace}", "--wait")

    def remove_every_trace(self) -> None:
        """The operator, and all that it remembers."""
        if self.cluster.get("Deployment", f"{self.name}-controller", self.namespace):
            self.uninstall()
        self.cluster.kubectl("delete", "--all", f"--namespace={self.namespace}", "pods,configmaps")
        self.cluster.kubectl("delete", "--ignore-not-found", "crd", "learnlocations.learnpolicy.dev")
        self.cluster.delete("Secret", "learnpolicy-seal", self.namespace)

    def pods(self, component: str) -> list[dict]:
        """The pods of "controller" or "webhook" that are not being deleted."""
        return [
            pod
            for pod in self.cluster.list("Pod", self.namespace)
            if pod["metadata"]["name"].startswith(f"{self.name}-{component}-")
            and "deletionTimestamp" not in pod["metadata"]
        ]

    def _helm(self, *action: str, **extra) -> str:
        values = json.dumps(merged(self.values, extra))
        return self.cluster.helm(
            *action, self.name, self.chart, f"--namespace={self.namespace}", "--values=-", input=values
        )

    def _fingerprint(self, extra: dict) -> str:
        chart = sorted(snapshot(self.chart, "**/*").items())
        return hashlib.sha256(repr((chart, merged(self.values, extra))).encode()).hexdigest()

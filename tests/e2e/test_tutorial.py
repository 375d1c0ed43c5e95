"""docs/tutorial.md, typed into a shell as it is written, with the examples as they are."""

import re
import subprocess

import pytest

from hack.cluster.base import LOCAL_VOLUMES
from hack.paths import ROOT
from tests.support.manual import steps
from tests.support.waiting import until

# It installs the chart itself, and erases across the whole cluster.
pytestmark = [pytest.mark.disruptive, pytest.mark.xdist_group("disruptive")]

# Times, digests, generated names and ids, and an entry's use, which the pod saves some time after a read.
VARYING = re.compile(
    r"(?<=LAST DEPLOYED: ).*|\d{4}-\d\d-\d\d[T ][\d:.+Z]+|\b[0-9a-f]{8,}\b|(?<=erasure-)\w{5}\b"
    r'|(?<="id": ).*|(?<="use_count": ).*|(?<="last_used": ).*'
)
# If another test has started the scripted model, an erasure names it: its variables switch PraisonAI's telemetry off.
OUR_MODEL = ". Not searched, since no policy covers what may be an agent: test-services/Deployment/model\n"


def steady(output):
    return VARYING.sub("*", output.replace(OUR_MODEL, "\n")).split()


@pytest.fixture
def unused_cluster(cluster, operator):
    """With no operator, nothing that it remembers of other tests, and a volume for the example's claim."""
    until(lambda: all(each["status"]["phase"] == "Active" for each in cluster.list("Namespace")), "namespaces to go")
    operator.remove_every_trace()
    node, directory = cluster.nodes[0], f"{LOCAL_VOLUMES}/tutorial"
    cluster.on_node(node, f"rm -rf {directory}; mkdir -p {directory}")
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "claimRef": {"namespace": "agents", "name": "support"},
        "local": {"path": directory},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    cluster.apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "tutorial"}, "spec": spec})
    yield cluster
    cluster.kubectl("delete", "--ignore-not-found", "namespace/agents", "persistentvolume/tutorial")
    operator.ensure()


@pytest.mark.timeout(480)
def test_the_tutorial_prints_what_it_shows_and_the_examples_apply(unused_cluster, images, tmp_path):
    for name in ("charts", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    registry, tag = images.operator.split("/learnpolicy:")
    env = unused_cluster.env | {"REGISTRY": registry, "TAG": tag, "AGENT_IMAGE": images.agent}
    different = []
    assert len(steps("tutorial.md")) > 10
    for command, shown in steps("tutorial.md"):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(["bash", "-ec", command], cwd=tmp_path, env=env, check=False, **options)
        print(f"$ {command}\n{done.stdout}", end="", flush=True)
        if done.returncode or steady(done.stdout) != steady(shown):
            different.append((command, done.returncode))
    # The page does not apply the cluster policy, whose bucket does not exist.
    assert "clusterlearnpolicy" in unused_cluster.kubectl("apply", "--dry-run=server", "-f", ROOT / "examples")
    assert different == []

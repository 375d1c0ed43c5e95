"""`make cluster-up`, `make install` and `make cluster-down`."""

import argparse
import sys

from hack import images
from hack.cluster.lifetime import local_cluster, use_cluster
from hack.environment import isolate
from hack.system import obstacle
from tests.support.release import Release

parser = argparse.ArgumentParser(prog="python -m hack.cluster")
parser.add_argument("action", choices=["up", "install", "down"])
action = parser.parse_args().action
isolate()
if action == "down":
    local_cluster().down()
elif reason := obstacle():
    sys.exit(f"No cluster can run here: {reason}.")
else:
    with use_cluster(keep=True) as cluster:
        if action == "install":
            Release(cluster, images.operator()).install()
        print(f"export KUBECONFIG={cluster.kubeconfig}")

"""`make demo`: the product on a throwaway cluster. Each step checks what it prints."""

import argparse
import functools
import secrets
import sys

from hack import images
from hack.cluster.lifetime import use_cluster
from hack.environment import isolate
from hack.paths import STATE
from hack.system import obstacle
from tests.stories import compliance
from tests.stories import main as main_story
from tests.support.command import in_cluster
from tests.support.namespace import Namespace
from tests.support.release import Release
from tests.support.services import minio_in_cluster, model_in_cluster

say = functools.partial(print, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hack.demo")
    parser.add_argument("--keep", action="store_true", help="leave the cluster running")
    keep = parser.parse_args().keep
    isolate()
    if reason := obstacle():
        sys.exit(f"No cluster can run here: {reason}.")
    say("The model is a small scripted server. Kubernetes, S3 (MinIO) and PraisonAI are the real things.")
    say("Building the images, which takes a few minutes the first time.")
    operator, agent, *_ = images.build_all()
    with use_cluster(keep=keep) as cluster, minio_in_cluster(cluster) as s3:
        say(f"The cluster: {cluster.description}.")
        cluster.load(agent)
        model_in_cluster(cluster)
        say("\n== The main job ==\n\n1. helm install")
        Release(cluster, operator).install()
        say(cluster.kubectl("get", "deployments", f"--namespace={Release.namespace}").strip())
        ns = Namespace(cluster, prefix="agents")
        main_story.tell(ns, s3, say)
        if not keep:
            ns.remove()

        say("\n== Compliance ==\n")
        name, report = f"retention-{secrets.token_hex(2)}", STATE / "report.html"
        page = compliance.tell(functools.partial(Namespace, cluster), name, s3, say, in_cluster(cluster, s3))
        report.write_text(page)
        say(f"\nEvery step passed. `learnpolicy report` is in {report.relative_to(STATE.parent)}.")
        if keep:
            say(f"export KUBECONFIG={cluster.kubeconfig}   # `make cluster-down` removes the cluster")


if __name__ == "__main__":
    main()

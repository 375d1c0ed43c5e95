"""The demo's second half: the operator on a throwaway cluster."""

import functools
import secrets
from contextlib import ExitStack

from hack import images
from hack.cluster.lifetime import use_cluster
from hack.paths import STATE
from hack.progress import say, step
from tests.stories import compliance, served
from tests.stories import main as main_story
from tests.support.command import in_cluster
from tests.support.namespace import Namespace
from tests.support.release import Release
from tests.support.services import minio_in_cluster, model_in_cluster


def show(*, keep: bool) -> None:
    with step("Building the images of the operator, the example agent and MinIO"):
        operator, agent, *_ = images.build_all()
    with ExitStack() as stack:
        with step("Starting the cluster"):
            cluster = stack.enter_context(use_cluster(keep=keep))
        say(f"It is {cluster.description}.")
        with step("Starting MinIO, an S3 server, and the scripted model in it"):
            s3 = stack.enter_context(minio_in_cluster(cluster))
            cluster.load(agent)
            model_in_cluster(cluster)

        say("\n== The main job, on the cluster ==\n")
        with step("1. helm install"):
            Release(cluster, operator).install()
        say(cluster.kubectl("get", "deployments", f"--namespace={Release.namespace}").strip())
        ns = Namespace(cluster, prefix="agents")
        main_story.tell(ns, s3, say)
        if not keep:
            ns.remove()

        say("\n== One Agent behind PraisonAI's own server ==\n")
        ns = Namespace(cluster, prefix="served")
        served.tell(ns, say)
        if not keep:
            ns.remove()

        say("\n== Compliance ==\n")
        name, report = f"retention-{secrets.token_hex(2)}", STATE / "report.html"
        page = compliance.tell(functools.partial(Namespace, cluster), name, s3, say, in_cluster(cluster, s3))
        report.write_text(page)
        say(f"\nEvery step passed. `learnpolicy report` is in {report.relative_to(STATE.parent)}.")
        if keep:
            say(f"export KUBECONFIG={cluster.kubeconfig}   # `make cluster-down` removes the cluster")

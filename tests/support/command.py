"""The installed `learnpolicy` command."""

import os
import subprocess
import sys
from pathlib import Path

from hack.shell import run

LEARNPOLICY = Path(sys.executable).with_name("learnpolicy")


def learnpolicy(*arguments, env=None, **options) -> subprocess.CompletedProcess:
    return run(LEARNPOLICY, *arguments, env={**os.environ, **(env or {})}, **{"check": False, **options})


def in_cluster(cluster, s3):
    """A function that runs it against the cluster and its S3 server, and returns the output of a success."""
    env = {**cluster.env, **s3.env, "AWS_ENDPOINT_URL": s3.endpoint}
    return lambda *arguments: learnpolicy(*arguments, env=env, check=True).stdout

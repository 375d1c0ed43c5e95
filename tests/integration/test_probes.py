"""The programs' probes, with an API server that takes connections and never answers."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import requests

from hack.shell import free_port
from hack.waiting import answers, until
from tests.support.waiting import stays


@contextmanager
def waiting_for_the_api_server(tmp_path, program, prelude=""):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        kubeconfig = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": f"http://127.0.0.1:{silent.getsockname()[1]}"}}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
        port = free_port()
        installation = {"namespace": "operator", "image": "ours", "address": "127.0.0.1", "healthPort": port}
        env = {"KUBECONFIG": str(tmp_path / "kubeconfig"), "LEARNPOLICY_INSTALLATION": json.dumps(installation)}
        script = f"{prelude}\nimport runpy\nrunpy.run_module('learnpolicy_operator.{program}', run_name='__main__')"
        with subprocess.Popen([sys.executable, "-c", script], env=os.environ | env) as process:
            try:
                until(lambda: answers(f"http://127.0.0.1:{port}/healthz"), f"the {program} to be alive")
                yield lambda probe: requests.get(f"http://127.0.0.1:{port}/{probe}", timeout=30).status_code
            finally:
                process.kill()


def test_the_webhook_is_not_ready_until_it_knows_the_policies(tmp_path):
    with waiting_for_the_api_server(tmp_path, "webhook") as status:
        stays(lambda: (status("healthz"), status("readyz")) == (200, 503), "alive, and not ready", 2)


def test_a_stuck_controller_fails_its_liveness_probe(tmp_path):
    sooner = "from learnpolicy_operator.controller import worker; worker.STUCK_SECONDS = 5"
    with waiting_for_the_api_server(tmp_path, "controller", sooner) as status:
        assert status("readyz") == 503
        until(lambda: status("healthz") == 503, "the probe to fail", 30)

"""The Kubernetes client, against a small HTTP server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from learnpolicy_operator.cli.remote.connection import connected
from learnpolicy_operator.cli.terminal.errors import UsageError
from learnpolicy_operator.cli.terminal.where import Where
from learnpolicy_operator.cluster.kube.client import CONFIG_MAPS, ApiError, Kube


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        if status := self.server.statuses.pop(0):
            self.send_response(status)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(b'{"message": "said the server"}')

    do_POST = do_PATCH = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("urllib3.Retry.sleep", lambda *_: None)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def kubeconfig(server, tmp_path):
    users = {"plain": {}, "acting": {"as": "dpo"}, "grouped": {"as-groups": ["dpos"]}}
    document = {
        "current-context": "plain",
        "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
        "contexts": [{"name": name, "context": {"cluster": "c", "user": name}} for name in users],
        "users": [{"name": name, "user": {"token": "t"} | user} for name, user in users.items()],
    }
    (file := tmp_path / "kubeconfig").write_text(json.dumps(document))
    return file


@pytest.mark.parametrize("context", ["acting", "grouped"])
def test_a_kubeconfig_that_impersonates_is_refused(kubeconfig, context):
    with pytest.raises(UsageError, match="impersonation"), connected(Where(None, context, kubeconfig)):
        pass


def test_a_write_that_is_throttled_is_repeated(server, kubeconfig):
    kube, server.statuses = Kube.connect(kubeconfig), [429, 429, 201, 429, 200]
    assert kube.create(CONFIG_MAPS, "ns", {"data": {}})
    assert kube.merge(CONFIG_MAPS, "ns", "one", {"data": {}})
    assert [server.bodies.count(body) for body in dict.fromkeys(server.bodies)] == [3, 2]


@pytest.mark.parametrize("statuses", [[429] * 5, [503], [0]], ids=["throttled for good", "failed", "unanswered"])
def test_a_write_is_not_repeated_for_ever_nor_if_it_may_have_been_done(server, kubeconfig, statuses):
    server.statuses = [*statuses, 201]
    with pytest.raises(ApiError) as raised:
        Kube.connect(kubeconfig).create(CONFIG_MAPS, "ns", {})
    assert (raised.value.status, server.statuses) == (statuses[0], [201])

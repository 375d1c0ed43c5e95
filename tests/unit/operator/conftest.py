from types import SimpleNamespace

import pytest

from learnpolicy_operator.cli import main
from learnpolicy_operator.cli.remote import following, pods
from learnpolicy_operator.cluster.kube.client import Kube
from tests.support.controller import NAMESPACE, Controller
from tests.support.records import PERSONA, numbered, write
from tests.support.terminal import Caller


@pytest.fixture
def cluster():
    return Controller()


@pytest.fixture
def caller(cluster, tmp_path):
    """One workload with two of alice's entries, which only a cluster policy covers."""
    caller = Caller(cluster, tmp_path)
    cluster.deployment()
    cluster.cluster_policy(maxEntries=5)
    cluster.run_jobs()
    write(caller.volume(NAMESPACE) / PERSONA, numbered(2))
    caller.result = None
    return caller


@pytest.fixture
def learnpolicy(cluster, caller, monkeypatch, capsys):
    """Runs a command in this process. While it waits, the controller works and Jobs end with `caller.result`."""

    def pass_time(seconds):
        cluster.wait(seconds=seconds)
        cluster.run_jobs(caller.result)

    def exit_now(code):
        raise SystemExit(code)

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["learnpolicy", *arguments])
        with pytest.raises(SystemExit) as ended:
            main.main()
        return SimpleNamespace(code=ended.value.code, **capsys.readouterr()._asdict())

    clock = SimpleNamespace(sleep=pass_time, monotonic=lambda: cluster.api.ahead.total_seconds())
    monkeypatch.setattr(following, "time", clock)
    monkeypatch.setattr(pods, "_POLL_SECONDS", 0)
    monkeypatch.setattr(Kube, "connect", lambda *_: caller)
    monkeypatch.setattr(main, "exit_now", exit_now)
    monkeypatch.setattr(main, "stop_on_signals", lambda: None)
    return run

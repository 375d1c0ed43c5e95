"""Rules for every test: nothing ambient is used, what is skipped is named, and under CI=true nothing is."""

import json
import os
from collections import Counter

import pytest

from hack.environment import isolate
from hack.paths import ROOT
from tests.support.properties import fix_inputs
from tests.support.starting import take_shortcuts

E2E_SECONDS = 300

isolate()
fix_inputs()
take_shortcuts()
pytest.register_assert_rewrite("tests.stories")


@pytest.fixture
def set_policy(tmp_path, monkeypatch):
    path = tmp_path / "policy.json"
    monkeypatch.setenv("LEARNPOLICY_FILE", str(path))
    return lambda **settings: path.write_text(json.dumps({"format": 1, **settings}))


def pytest_configure(config):
    config.addinivalue_line("markers", "disruptive: disturbs the whole cluster, so no other test uses it meanwhile")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(ROOT / "tests/e2e") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(E2E_SECONDS))
        # These share a process that is slow to start, so each file stays with one worker.
        if "program" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
        # They run one at a time anyway, and a second worker would only wait for the first.
        if item.get_closest_marker("disruptive") and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group("disruptive"))
    items.sort(key=lambda item: (stage(item), not is_long(item)))


def stage(item):
    """Disruptive tests need the cluster to themselves. The unit tests give the others time to leave it, and the
    integration tests keep the remaining workers busy meanwhile."""
    kind = "disruptive" if item.get_closest_marker("disruptive") else item.path.relative_to(ROOT / "tests").parts[0]
    return ("e2e", "unit", "disruptive", "integration").index(kind)


def is_long(item):
    """These start first in their stage, so that no worker is left with one while the others wait."""
    if item.get_closest_marker("disruptive"):
        return False
    if item.path.is_relative_to(ROOT / "tests/e2e"):
        return item.get_closest_marker("timeout").args[0] > E2E_SECONDS
    return bool(item.get_closest_marker("xdist_group"))


def pytest_terminal_summary(terminalreporter):
    """One line for each reason. pytest's own list has one for each test, which buries the rarer reasons."""
    skipped = terminalreporter.stats.get("skipped", [])
    if reasons := Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped):
        terminalreporter.section("what was skipped", yellow=True)
        for reason, count in reasons.most_common():
            terminalreporter.line(f"{count} skipped: {reason}")


def refuse_skip(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"Under CI=true a skip is a failure. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return refuse_skip((yield))

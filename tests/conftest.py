"""Rules for every test: nothing ambient is used, and under CI=true nothing is skipped."""

import os

import pytest

from hack.environment import isolate

isolate()


def pytest_configure(config):
    config.addinivalue_line("markers", "disruptive: disturbs the whole cluster, so it runs alone, after the others")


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

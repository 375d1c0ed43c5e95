import sysconfig
import venv
from pathlib import Path

import pytest

from hack.paths import ROOT
from hack.shell import run
from tests.support.command import LEARNPOLICY

# What `make demo` has not installed when its first part runs.
THE_TESTS_PACKAGES = ("pytest", "rattler", "hypothesis", "litellm")
WITH_NO_CLUSTER = """
import runpy
import hack.system
hack.system.obstacle = lambda: "there is none here"
runpy.run_module("hack.demo", run_name="__main__")
"""


@pytest.fixture
def python(tmp_path):
    """An interpreter without the tests' packages, for the demo and for the agents that it starts."""
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    for installed in Path(sysconfig.get_path("purelib")).iterdir():
        if installed.name.partition("-")[0] not in THE_TESTS_PACKAGES:
            (packages / installed.name).symlink_to(installed)
    (tmp_path / "bin" / LEARNPOLICY.name).symlink_to(LEARNPOLICY)
    return tmp_path / "bin/python"


def test_with_no_cluster_the_demo_does_the_main_job_and_says_what_it_left_out(python):
    done = run(python, "-c", WITH_NO_CLUSTER, cwd=ROOT)
    assert "'alice': 'I do not know your city.'" in done.stdout
    assert "was NOT run: there is none here" in done.stdout

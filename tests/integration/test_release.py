"""The steps of the release workflow that need neither GitHub nor a registry."""

import os
import re
import shutil
import subprocess

import pytest
import yaml

from hack.paths import ROOT
from hack.shell import run
from learnpolicy import __version__
from tests.support.tools import tool

STEPS = yaml.safe_load((ROOT / ".github/workflows/release.yaml").read_text())["jobs"]["release"]["steps"]
VERSIONED = ["pyproject.toml", "lib/pyproject.toml", "lib/learnpolicy/__init__.py", "charts/learnpolicy/Chart.yaml"]
DIGEST = "sha256:" + "ab" * 32


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(ROOT / "charts", tmp_path / "charts")
    for name in VERSIONED:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "variables").touch()
    return tmp_path


def step(name, checkout):
    (script,) = (each["run"] for each in STEPS if each.get("name") == name)
    variables = {
        "PATH": f"{tool('helm').parent}:{os.environ['PATH']}",
        "GITHUB_REF_NAME": f"v{__version__}",
        "GITHUB_REPOSITORY": "Example/LearnPolicy",
        "GITHUB_ENV": "variables",
        "DIGEST": DIGEST,
    }
    variables |= dict(line.split("=") for line in (checkout / "variables").read_text().splitlines())
    command = ["bash", "-eo", "pipefail", "-c", script]
    return subprocess.run(command, cwd=checkout, env=variables, capture_output=True, text=True)


def test_the_workflows_pass_actionlint():
    assert run(tool("actionlint"), *ROOT.glob(".github/workflows/*"), cwd=ROOT).stdout == ""


def test_the_changelog_begins_with_this_version():
    assert re.findall(r"^## (.+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == __version__


@pytest.mark.parametrize("name", VERSIONED)
def test_a_tag_that_is_not_the_version_in_a_file_is_refused(checkout, name):
    (checkout / name).write_text((checkout / name).read_text().replace(__version__, f"{__version__}1"))
    checked = step("Check the version", checkout)
    assert checked.returncode == 1
    assert f"{name} lacks the line" in checked.stdout


def test_the_packaged_chart_runs_the_signed_image_unless_told_otherwise(checkout):
    for name in ("Check the version", "Package the chart"):
        done = step(name, checkout)
        assert done.returncode == 0, done.stdout + done.stderr

    def images(*settings):
        text = run(tool("helm"), "template", checkout / f"dist/learnpolicy-{__version__}.tgz", *settings).stdout
        return set(re.findall(r'image(?:: |\\":\\)"([^"\\]+)', text))

    assert images() == {f"ghcr.io/example/learnpolicy:{__version__}@{DIGEST}"}
    assert images("--set=image.tag=next") == {"ghcr.io/example/learnpolicy:next"}
    assert images("--set=image.repository=mirror") == {f"mirror:{__version__}"}

import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from hack.paths import ROOT


@pytest.mark.parametrize("name", ["operator.txt", "dev.txt"])
def test_the_pins_satisfy_the_projects_dependencies(name):
    """The image installs operator.txt with --no-deps, so a missing pin would show only when it runs."""
    pins = [Requirement(line) for line in (ROOT / "requirements" / name).read_text().splitlines()]
    versions = {canonicalize_name(pin.name): next(iter(pin.specifier)).version for pin in pins}
    for wanted in map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]):
        assert wanted.specifier.contains(versions[canonicalize_name(wanted.name)]), wanted

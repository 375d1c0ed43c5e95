"""The manual's programs run, and its links lead somewhere."""

import re
import sys

import pytest

from hack.paths import ROOT
from hack.shell import run

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", ["stores.md", "flush.md"])
def test_the_program_on_a_page_runs(page, tmp_path):
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    ran = run(sys.executable, "-c", program, cwd=tmp_path, check=False)
    assert (ran.returncode, ran.stderr) == (0, "")


def test_every_link_to_a_file_resolves():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []

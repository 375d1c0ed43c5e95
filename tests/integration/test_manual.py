"""The manual's programs run, and its links lead somewhere."""

import os
import re
import sys

import pytest

from hack.paths import ROOT
from hack.shell import run
from tests.support.command import LEARNPOLICY
from tests.support.pages import Page
from tests.support.records import numbered, write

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


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_to_a_heading_resolves():
    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([\w./-]*)#([^)]+)", page.read_text())]
    assert links
    assert [(p.name, file, to) for p, file, to in links if to not in anchors(p.parent / file if file else p)] == []


def test_the_commands_that_answer_a_request_print_what_the_page_shows(tmp_path):
    (tmp_path / "policy.yaml").write_text((ROOT / "examples/policy.yaml").read_text())
    for user in ("alice@example.com", "telegram:4711", "bob"):
        write(tmp_path / f"data/learn/private/{user}/persona.json", numbered(2, user))
    env = {**os.environ, "PATH": f"{LEARNPOLICY.parent}:{os.environ['PATH']}", "PYTHONUNBUFFERED": "1"}
    steps = re.findall(r"```console\n\$ (.*?[^\\])\n(.*?)```", (ROOT / "docs/requests.md").read_text(), re.DOTALL)
    assert len(steps) == 3
    for command, printed in steps:
        assert run("sh", "-c", f"exec 2>&1; {command}", cwd=tmp_path, env=env).stdout == printed
    hers, ticket = (Page((tmp_path / name).read_text()) for name in ("alice.html", "DSR-4711.html"))
    assert (len(hers.texts["preferences"]), "bob" in hers.words) == (4, False)
    assert (ticket.headings[0], "DSR-4711" in ticket.words, "alice" in ticket.words) == ("Erased", True, False)

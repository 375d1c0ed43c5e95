"""docs/enforcing.md, typed into a shell as it is written."""

import os
import re
import time

from hack.paths import ROOT
from hack.shell import run
from tests.support.command import LEARNPOLICY
from tests.support.manual import steps
from tests.support.records import PERSONA, numbered, write


def undated(text):
    return re.sub(r"\(as of .*?\)", "", text)


def test_going_from_audit_to_enforce_prints_what_the_page_shows(tmp_path):
    (policy,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/enforcing.md").read_text(), re.DOTALL)
    (tmp_path / "policy.yaml").write_text(policy)
    write(tmp_path / "data" / PERSONA.removeprefix(".praisonai/"), numbered(5))
    said = {"content": "Hello", "timestamp": time.time() - 400 * 86400}
    write(tmp_path / "data/sessions/old.json", {"messages": [said | {"role": "user"}, said | {"role": "assistant"}]})
    env = os.environ | {"PATH": f"{LEARNPOLICY.parent}{os.pathsep}{os.environ['PATH']}"}
    assert steps("enforcing.md")
    for command, shown in steps("enforcing.md"):
        done = run("bash", "-eo", "pipefail", "-c", command, cwd=tmp_path, env=env, check=False)
        assert (done.returncode, undated(done.stdout), done.stderr) == (0, undated(shown), ""), command

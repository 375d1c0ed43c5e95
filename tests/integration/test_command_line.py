import json
import os
import pty
import subprocess
import sys

import pytest

from hack.paths import ROOT
from hack.shell import run
from tests.support.command import LEARNPOLICY, learnpolicy
from tests.support.records import ARCHIVE, PERSONA, ago, contents, numbered, record, snapshot, write
from tests.support.storing import holding
from tests.support.tools import tool

HEAD = "apiVersion: learnpolicy.dev/v1alpha1\nkind: LearnPolicy\nmetadata: {name: support}\n"
LEARN = """
from praisonaiagents.memory.learn.stores import PersonaStore
for number in range(5):
    PersonaStore(user_id="alice").add(f"fact {number}")
raise SystemExit(7)
"""


@pytest.fixture
def local(tmp_path):
    """Writes a policy, and gives the options that name it and the data."""

    def local(spec):
        (tmp_path / "policy.yaml").write_text(f"{HEAD}spec: {spec}\n")
        return "--policy", tmp_path / "policy.yaml", "--data", tmp_path / ".praisonai"

    return local


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_run_and_prune_work_when_installed_outside_the_checkout(local, tmp_path, source):
    uv, environment = tool("uv"), tmp_path / "environment"
    package = f"learnpolicy @ git+file://{ROOT}"
    if source == "wheel":
        run(uv, "build", "--out-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    run(uv, "venv", "--no-project", "--python", sys.executable, environment)
    run(uv, "pip", "install", "--python", environment, "-c", ROOT / "requirements/dev.txt", package, "praisonaiagents")
    command, python = environment / "bin/learnpolicy", environment / "bin/python"
    done = run(command, "run", *local("{maxEntries: 3}"), "--", python, "-c", LEARN, cwd=tmp_path, check=False)
    assert (done.returncode, contents(tmp_path / PERSONA)) == (7, ["fact 2", "fact 3", "fact 4"])
    result = json.loads(run(command, "prune", *local("{max_entries: 1}"), "--json", cwd=tmp_path).stdout)
    assert (result["evicted"], result["archived"], result["reports"]["evicted"]) == ({"cap": 2}, 4, {"cap": 2})
    plugin = run(
        tool("kubectl"), "learnpolicy", "validate", "policy.yaml", cwd=tmp_path, env={"PATH": str(command.parent)}
    )
    assert "is valid" in plugin.stdout
    assert list(environment.glob("lib/*/site-packages/learnpolicy_operator/cli/report/page.html"))


def test_the_library_installs_alone(tmp_path):
    run(tool("uv"), "pip", "install", "--python", tool("python3.10"), "--target", tmp_path / "site", ROOT / "lib")
    script = "import learnpolicy; print(learnpolicy.Store('persona.json').add('tea')['content'])"
    assert run(tool("python3.10"), "-c", script, cwd=tmp_path, env={"PYTHONPATH": "site"}).stdout == "tea\n"
    assert [path.name for path in (tmp_path / "site").glob("[a-z]*") if "-" not in path.name] == ["learnpolicy"]


@pytest.mark.parametrize(("command", "shown"), [(["prune"], "1 entry"), (["erase", "--user", "alice"], "3 entries")])
def test_a_destructive_command_shows_what_it_will_destroy_and_asks(local, tmp_path, command, shown):
    write(tmp_path / PERSONA, numbered(2))
    archive = write(tmp_path / ARCHIVE, [record("due", evicted_at=ago(9))])
    command = [*command, *local("{archive: {purgeAfterDays: 1}}")]
    before = snapshot(tmp_path)
    declined = learnpolicy(*command, input="n\n")
    assert (declined.returncode, shown in declined.stderr) == (1, True)
    assert [learnpolicy(*command).returncode, learnpolicy(*command, "--dry-run").returncode] == [2, 0]
    assert snapshot(tmp_path) == before
    assert (learnpolicy(*command, input="y\n").returncode, archive.exists()) == (0, False)


def test_export_restore_a_hold_and_audit_work_with_no_cluster(local, tmp_path):
    write(tmp_path / PERSONA, numbered(3))
    assert learnpolicy("prune", *local("{maxEntries: 1, legalHold: true}")).returncode == 0
    rows = map(json.loads, learnpolicy("export", *local("{}"), "--user", "alice").stdout.splitlines())
    assert [row["state"] for row in rows] == ["live", "archived", "archived"]
    held = learnpolicy("erase", *local("{}"), "--user", "alice", "--yes")
    assert (held.returncode, "legal hold" in held.stdout) == (1, True)
    assert learnpolicy("restore", *local("{}"), "--id", "fact 0").returncode == 0
    assert contents(tmp_path / PERSONA) == ["fact 2", "fact 0"]
    receipts = json.loads(learnpolicy("audit", *local("{}"), "--json").stdout)["receipts"]
    assert [receipt["action"] for receipt in receipts] == ["prune", "restore"]


@pytest.fixture
def three_people(tmp_path):
    return [write(tmp_path / PERSONA.replace("alice", name), numbered(1, name)) for name in ("alice", "bob", "carol")]


def test_every_id_that_is_given_is_exported_and_erased(local, three_people):
    users = ("--user", "nobody", "--user", "alice", "--user", "bob")
    exported = learnpolicy("export", *local("{}"), *users)
    rows = [(row["user"], row["record"]["content"]) for row in map(json.loads, exported.stdout.splitlines())]
    assert (exported.returncode, rows) == (0, [("alice", "alice 0"), ("bob", "bob 0")])
    assert "'nobody'" in exported.stderr
    done = learnpolicy("erase", *local("{}"), *users, input="y\n")
    assert (done.returncode, done.stderr.count("Erase?"), "2 entries" in done.stderr) == (0, 1, True)
    assert [file.exists() for file in three_people] == [False, False, True]


def test_an_erasure_of_several_ids_fails_if_that_of_any_one_is_partial(local, three_people):
    (three_people[0].parent / "notes").symlink_to("elsewhere")
    done = learnpolicy("erase", *local("{}"), "--user", "alice", "--user", "bob", "--yes")
    assert (done.returncode, [file.exists() for file in three_people]) == (1, [False, False, True])


@pytest.mark.parametrize("second", ["", " ", "alice", "a\tb", "x" * 1025], ids=lambda text: repr(text[:5]))
def test_an_empty_repeated_or_impossible_id_is_refused_and_nothing_is_erased(local, three_people, tmp_path, second):
    options = local("{}")
    before = snapshot(tmp_path)
    done = learnpolicy("erase", *options, "--user", second, "--user", "alice", "--yes")
    assert (done.returncode, "--user" in done.stderr, snapshot(tmp_path)) == (2, True, before)


def test_run_gives_the_program_the_identity_and_the_idle_time(local, tmp_path):
    options = local("{identity: {header: X-User}, flush: {idleSeconds: 7}}")
    script = "from learnpolicy.policy import current; print(current().identity.header, int(current().idle_seconds))"
    assert learnpolicy("run", *options, "--", sys.executable, "-c", script, cwd=tmp_path).stdout == "X-User 7\n"


REMEMBER = """
from praisonaiagents.memory.file_memory import FileMemory
FileMemory(user_id="alice").add_long_term("zebrafinch")
"""


@pytest.mark.parametrize("before", ["nothing", "data", "stock memory", "a dangling link", "its own link"])
def test_the_readmes_commands_reach_the_memory_in_the_working_directory(tmp_path, before):
    if before == "data":
        write(tmp_path / "data/memory/bob/long_term.json", [record("wolverine")])
    elif before == "stock memory":
        write(tmp_path / ".praisonai/memory/bob/long_term.json", [record("wolverine")])
    elif before == "a dangling link":
        (tmp_path / ".praisonai").symlink_to("removed")
    elif before == "its own link":
        (tmp_path / "data").symlink_to(".praisonai")
    options = ("--policy", ROOT / "examples/policy.yaml", "--data", "./data")
    for _ in range(2):
        assert learnpolicy("run", *options, "--", sys.executable, "-c", REMEMBER, cwd=tmp_path).returncode == 0
    assert learnpolicy("prune", *options, cwd=tmp_path).returncode == 0
    assert "zebrafinch" in learnpolicy("export", *options, "--user", "alice", cwd=tmp_path).stdout
    assert learnpolicy("erase", *options, "--user", "alice", "--yes", cwd=tmp_path).returncode == 0
    assert holding(tmp_path, "zebrafinch") == []
    for name in ("data", ".praisonai") if before in ("data", "stock memory") else ():
        assert contents(tmp_path / name / "memory/bob/long_term.json") == ["wolverine"]


def test_run_leaves_two_directories_that_both_have_data_and_says_to_give_both(tmp_path):
    files = [write(tmp_path / name / "memory/bob/long_term.json", [record(name)]) for name in ("data", ".praisonai")]
    options = ("--policy", ROOT / "examples/policy.yaml", "--data", "./data")
    done = learnpolicy("run", *options, "--", "true", cwd=tmp_path)
    assert (done.returncode, "--data .praisonai" in done.stderr) == (0, True)
    assert [contents(file) for file in files] == [["data"], [".praisonai"]]
    assert learnpolicy("run", *options, "--data", ".praisonai", "--", "true", cwd=tmp_path).stderr == ""


def test_progress_is_shown_on_a_terminal_only(local, tmp_path):
    write(tmp_path / PERSONA, numbered(1))
    assert learnpolicy("prune", *local("{}")).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run(
        [LEARNPOLICY, "prune", *local("{}")], stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True
    )
    assert b"Pruning" in os.read(screen, 1 << 16)


def test_an_export_to_a_terminal_shows_progress_and_keeps_each_record_on_one_line(local, tmp_path):
    content = "[bold]" + "long " * 50
    write(tmp_path / PERSONA, {"one": record(content, id="one")})
    screen, terminal = pty.openpty()
    command = [LEARNPOLICY, "export", *local("{}"), "--user", "alice"]
    subprocess.run(command, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = os.read(screen, 1 << 16).decode()
    assert (content in shown, "\N{BRAILLE PATTERN DOTS-124}" in shown) == (True, True)


def test_a_cluster_command_with_no_cluster_says_so():
    done = learnpolicy("status")
    assert (done.returncode, done.stderr.startswith("error: no usable kubeconfig")) == (2, True)

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from learnpolicy import report
from learnpolicy.bootstrap import SITE_DIRECTORY
from tests.support.environments import environment
from tests.support.program import Program

CAPPED = """
    from praisonaiagents.memory.learn.stores import PersonaStore
    persona = PersonaStore(user_id="alice")
    for number in range(9):
        persona.add(f"fact {time.time()} {number}")
    len(persona.list_all())
"""
NEWEST = [("attaching", python) for python in ("3.10", "3.11", "3.12", "3.13", "3.14")]

FreshProgram = partial(Program, fresh=True)


@pytest.fixture
def env(tmp_path, model):
    (tmp_path / "policy.json").write_text(json.dumps({"format": 1, "maxEntries": 2, "maxAgeDays": 9, "flush": {}}))
    return {"LEARNPOLICY_FILE": str(tmp_path / "policy.json"), "OPENAI_BASE_URL": model.url}


def last_report(program, tmp_path):
    assert program.finish() == 0
    return report.read(tmp_path / ".praisonai")[-1]


@pytest.mark.parametrize(("name", "python"), [*NEWEST, ("praisonai-1.6.168", "3.11"), ("praisonai-1.7.0", "3.11")])
def test_stores_are_capped_and_facts_flushed(tmp_path, env, name, python):
    with FreshProgram(tmp_path, python=environment(name, python), env=env) as program:
        assert program.run(CAPPED) == 2
        facts = program.run("agent = new_agent(flush=False); converse(agent, 'My customer id is C-1.'); facts(agent)")
        assert facts == ["The user's customer id is C-1"]
        left = last_report(program, tmp_path)
    assert (left.failed_hooks, left.evictions, left.agents) == ({}, {"cap": 7}, {"ready": 1})
    assert left.versions["python"].startswith(python)
    assert left.flushes["completed"] >= 1


def test_a_version_with_no_flush_runs_as_stock_with_one_warning_and_a_report(tmp_path, env):
    with FreshProgram(tmp_path, python=environment("praisonai-1.6.100"), env=env) as program:
        assert program.run(CAPPED) == 2
        assert (
            program.run("import praisonaiagents as p; p.Agent(instructions='Help.', output='silent').chat('Hi')")
            == "Noted."
        )
        assert list(last_report(program, tmp_path).failed_hooks) == ["flush"]
        assert program.log.count("learnpolicy could not attach") == 1


def test_a_store_of_another_shape_is_left_as_it_is(tmp_path, env):
    module = tmp_path / "praisonaiagents/memory/learn/stores.py"
    module.parent.mkdir(parents=True)
    for package in module.parents[:3]:
        (package / "__init__.py").touch()
    module.write_text("LearnEntry = BaseJSONStore = None\nclass BaseStore:\n    def add(self, text): return 'stock'\n")
    env["LEARNPOLICY_FILE"] = str(tmp_path / "paths.json")
    Path(env["LEARNPOLICY_FILE"]).write_text(json.dumps({"format": 1, "dataPaths": [str(tmp_path / ".praisonai")]}))
    (module.parent / "manager.py").touch()
    with FreshProgram(tmp_path, env=env) as program:
        assert program.run("from praisonaiagents.memory.learn.stores import BaseStore; BaseStore().add('a')") == "stock"
        assert "limits" in last_report(program, tmp_path).failed_hooks


def test_a_missing_or_half_written_policy_file_keeps_the_last_good_policy(tmp_path, env):
    file = Path(env["LEARNPOLICY_FILE"])
    with FreshProgram(tmp_path, env=env) as program:
        assert program.run(CAPPED) == 2
        for damage in (lambda: file.write_text('{"format": 1, "maxEn'), lambda: file.write_text(""), file.unlink):
            damage()
            assert program.run(CAPPED) == 2
        file.write_text('{"format": 1, "maxEntries": 4}')
        assert program.run(CAPPED) == 4
        assert program.log.count("keeping the last good policy") == 1


def test_an_existing_sitecustomize_still_runs(tmp_path, env):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/sitecustomize.py").write_text("THEIRS = True")
    with FreshProgram(tmp_path, env=env | {"PYTHONPATH": f"{SITE_DIRECTORY}:{tmp_path}/theirs"}) as program:
        assert (program.run("import sitecustomize; sitecustomize.THEIRS"), program.run(CAPPED)) == (True, 2)


@pytest.mark.parametrize("order", ["ours first", "theirs first", "their launcher"])
def test_opentelemetry_runs_beside_us(tmp_path, env, order):
    python = environment("attaching")
    (theirs,) = python.parents[1].glob("lib/*/site-packages/opentelemetry/instrumentation/auto_instrumentation")
    paths = {"ours first": f"{SITE_DIRECTORY}:{theirs}", "theirs first": f"{theirs}:{SITE_DIRECTORY}"}
    launcher = [] if order in paths else [python.with_name("opentelemetry-instrument")]
    env |= {f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")}
    env["PYTHONPATH"] = paths.get(order, SITE_DIRECTORY)
    with FreshProgram(tmp_path, python=python, env=env, launcher=launcher) as program:
        assert program.run("import sqlite3; hasattr(sqlite3.connect, '__wrapped__')")
        assert program.run(CAPPED) == 2


def test_a_program_without_praisonai_imports_nothing_more():
    def modules(**env):
        return set(subprocess.check_output([sys.executable, "-c", "import sys; print(*sys.modules)"], env=env).split())

    # Debian's Python has a sitecustomize of its own.
    assert modules(PYTHONPATH=SITE_DIRECTORY) == modules() | {b"sitecustomize"}


def test_the_library_imports_only_the_standard_library():
    script = """if True:
        import importlib, pkgutil, sys, learnpolicy
        for module in pkgutil.walk_packages(learnpolicy.__path__, "learnpolicy."):
            importlib.import_module(module.name)
        print(*{name.split(".")[0] for name in sys.modules} - sys.stdlib_module_names - {"__main__"})
    """
    library = Path(SITE_DIRECTORY).parents[2]
    assert subprocess.check_output([sys.executable, "-S", "-c", script], cwd=library, text=True).split() == [
        "learnpolicy"
    ]

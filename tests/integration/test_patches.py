"""The table of patches, against a copy of PraisonAI that is edited as a later release might be."""

import contextlib
import importlib
import inspect
import json
import os
import re
import shutil

import pytest

from learnpolicy.praisonai.patches import PATCHES
from tests.support.environments import environment
from tests.support.model_server import ModelServer
from tests.support.program import Program

PACKAGES = ("praisonaiagents", "praisonai_bot", "praisonai")
OURS = [patch for patch in PATCHES if patch.module.partition(".")[0] in PACKAGES]
# Every class can be called, so that row cannot go missing.
ROWS = {f"{p.module} {row.shape}": (p, row) for p in OURS for row in p.rows if "__call__" not in row.shape}

# PraisonAI is imported only in forked children, so that each sees the copy as it then is.
FORKING = """
    import importlib

    def in_child(source):
        answers, answering = os.pipe()
        if not (child := os.fork()):
            scope = dict(globals())
            try:
                exec(source, scope)
                answer = {"result": scope.get("result"), "hooks": reported("hooks")}
            except BaseException:
                answer = {"raised": traceback.format_exc()}
            os.write(answering, json.dumps(answer).encode())
            os._exit(0)
        os.close(answering)
        with open(answers) as file:
            answer = json.load(file)
        os.waitpid(child, 0)
        return answer
"""
PRELOADING = """
    for name in others:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    sys.dont_write_bytecode = True
    assert "praisonaiagents" not in sys.modules
"""
TURN = """
with speaking("alice"):
    result = new_agent(MemoryConfig(user_id="support", learn=False, history=True), compaction=False).chat("Hello.")
"""

pytestmark = pytest.mark.xdist_group("patches")


class Copy:
    def __init__(self, root, program):
        self.root, self._program = root, program
        self.sources = {file: file.read_text() for file in root.rglob("*.py")}

    def run(self, source):
        answer = self._program.run("in_child(source_)", source_=source)
        assert "raised" not in answer, answer["raised"]
        return answer["result"], {
            name: why for name, why in answer["hooks"].items() if why not in ("attached", "waiting")
        }

    def file_of(self, module):
        return self.root / f"{module.replace('.', '/')}.py"

    @contextlib.contextmanager
    def edited(self, edits):
        assert edits
        times = {file: file.stat().st_mtime for file in edits}
        try:
            for file, text in edits.items():
                file.write_text(text)
            yield
        finally:
            for file, when in times.items():
                file.write_text(self.sources[file])
                os.utime(file, (when, when))

    def renaming(self, name, package):
        word = re.compile(rf"\b{name}\b")
        own = {file: text for file, text in self.sources.items() if file.is_relative_to(self.root / package)}
        return self.edited({file: word.sub(f"{name}2", text) for file, text in own.items() if name in text})


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    directory, python = tmp_path_factory.mktemp("patches"), environment("servers")
    (installed,) = python.parents[1].glob("lib/*/site-packages")
    for package in PACKAGES:
        shutil.copytree(installed / package, directory / "copy" / package)
    (directory / "policy.json").write_text(json.dumps({"format": 1, "flush": {}, "maxEntries": 5}))
    with ModelServer() as model:
        env = {"LEARNPOLICY_FILE": str(directory / "policy.json"), "OPENAI_BASE_URL": model.url}
        with Program(directory, python=python, env=env, fresh=True) as program:
            program.run("sys.path.insert(0, 'copy')\n" + inspect.cleandoc(FORKING))
            copy = Copy(directory / "copy", program)
            everything = "".join(f"import {patch.module}\n" for patch in OURS)
            modules, failed = copy.run(f"{everything}{TURN}result = list(sys.modules)")
            assert failed == {}
            others = [name for name in modules if not name.startswith("praisonai")]
            program.run(PRELOADING, others=others)
            yield copy


@pytest.mark.parametrize("key", ROWS)
def test_a_row_that_no_longer_fits_fails_its_guarantees_by_name(copy, key):
    """A private name is changed throughout, so PraisonAI still works, and must. A public one is taken away."""
    patch, row = ROWS[key]
    _, owner, name, parameters = row.parts
    file, still_works = copy.file_of(patch.module), parameters is None or re.match("_[a-zA-Z]", name)
    if still_works:
        edit = copy.renaming(name.removeprefix("_Agent"), patch.module.partition(".")[0])
    else:
        edit = copy.edited({file: f"{copy.sources[file]}\n{'.'.join(filter(None, (owner, name)))} = None\n"})
    with edit:
        reply, failed = copy.run(f"import {patch.module}\n{TURN if still_works else ''}")
    assert reply == ("Noted." if still_works else None)
    assert set(patch.guarantees) <= set(failed)
    assert any(name in why for why in failed.values())


def test_a_module_that_is_gone_fails_its_guarantees(copy):
    file = copy.file_of("praisonaiagents.session.sqlite_store")
    with copy.edited({file: ""}):
        file.unlink()
        assert set(copy.run("import praisonaiagents")[1]) == {"holds", "ties"}


def test_an_argument_that_a_later_release_adds_is_passed_on(copy):
    defined, called = (copy.file_of(f"praisonaiagents.agent.{name}") for name in ("agent", "chat_mixin"))
    edits = {
        defined: copy.sources[defined].replace(
            "def get_memory_context(self, ", "def get_memory_context(self, limit=0, "
        ),
        called: copy.sources[called].replace("get_memory_context()", "get_memory_context(limit=5)"),
    }
    assert all(text != copy.sources[file] for file, text in edits.items())
    with copy.edited(edits):
        assert copy.run(TURN) == ("Noted.", {})


def test_every_wrapper_takes_arguments_that_it_does_not_know():
    def kinds(patch, row):
        wrapper = getattr(importlib.import_module(patch.adapter), row.around)
        return {parameter.kind.name for parameter in inspect.signature(wrapper).parameters.values()}

    wrapped = [(patch, row) for patch in PATCHES for row in patch.rows if row.around and "=" not in row.shape]
    assert [row.shape for patch, row in wrapped if not kinds(patch, row) >= {"VAR_POSITIONAL", "VAR_KEYWORD"}] == []


def test_the_library_changes_nothing_that_the_table_lacks(copy):
    changed, _ = copy.run(
        "".join(f"import {patch.module}\n" for patch in OURS)
        + TURN
        + """
def is_ours(value):
    value = getattr(value, "fget", None) or getattr(value, "__func__", value)
    return "/learnpolicy/" in getattr(getattr(value, "__code__", None), "co_filename", "")
modules = [module for name, module in list(sys.modules.items()) if name.startswith("praisonai")]
owners = {each for module in modules for each in vars(module).values() if isinstance(each, type)}
owners = [each for each in owners if each.__module__.startswith("praisonai")]
result = [f"{each.__name__}.{name}" for each in owners for name, value in vars(each).items() if is_ours(value)]
result += [name for module in modules for name, value in vars(module).items() if is_ours(value)]
"""
    )
    patched = {".".join(filter(None, row.parts[1:3])) for p in OURS for row in p.rows if row.around or row.replace}
    assert set(changed) == patched

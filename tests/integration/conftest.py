import json

import pytest

from tests.support.model_server import ModelServer
from tests.support.program import Program


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="session")
def shared_program(tmp_path_factory):
    """Fresh, so that litellm is imported after the library has attached, as in most programs."""
    with Program(tmp_path_factory.mktemp("program"), fresh=True) as program:
        program.run("import praisonaiagents, litellm")  # On a busy machine this outlasts a flush's timeout.
        yield program


@pytest.fixture
def program(shared_program, tmp_path, model):
    """The newest PraisonAI, with litellm and the library."""
    return shared_program.begin(tmp_path, model.url)


@pytest.fixture
def under_policy(program, tmp_path):
    """Puts the program under a policy, or changes it."""

    def write(**settings):
        (tmp_path / "policy.json").write_text(json.dumps({"format": 1, **settings}))
        program.run("os.environ['LEARNPOLICY_FILE'] = path", path=str(tmp_path / "policy.json"))

    return write

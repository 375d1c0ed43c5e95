import json

import pytest

from learnpolicy.flush import Flusher
from tests.support.flushing import ListMemory, ScriptedModel


@pytest.fixture
def model():
    return ScriptedModel()


@pytest.fixture
def memory():
    return ListMemory()


@pytest.fixture
def flusher(model, memory):
    return Flusher(model, memory)


@pytest.fixture
def set_policy(tmp_path, monkeypatch):
    path = tmp_path / "policy.json"
    monkeypatch.setenv("LEARNPOLICY_FILE", str(path))
    return lambda **settings: path.write_text(json.dumps({"format": 1, **settings}))

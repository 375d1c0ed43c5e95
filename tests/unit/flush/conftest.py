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

import pytest

from tests.support.controller import Controller


@pytest.fixture
def cluster():
    return Controller()

import pytest


@pytest.fixture
def path(tmp_path):
    return tmp_path / "learn/private/alice/persona.json"


@pytest.fixture
def archive(path):
    return path.with_name("persona.archive.json")

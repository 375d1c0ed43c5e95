import importlib

from hypothesis import given
from hypothesis import strategies as st


def inputs():
    seen = []

    @given(st.text(), st.integers())
    def record(text, number):
        seen.append((text, number))

    record()
    return seen


def test_a_property_gets_the_same_inputs_whatever_has_been_imported(tmp_path, monkeypatch):
    before = inputs()
    (tmp_path / "literals.py").write_text(f"VALUES = {[(f'word{n}', 1000 + n) for n in range(200)]}")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("literals")
    assert inputs() == before

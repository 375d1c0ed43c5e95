"""Records whose owner PraisonAI does not record, or records wrongly."""

import json
from datetime import UTC, datetime

import pytest

from learnpolicy_operator.job.actions.export import export as held_on
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome
from tests.support.environments import environment
from tests.support.program import Program
from tests.support.storing import holding, load_writers

SAID = {"alice": "zebrafinch", "bob": "wolverine"}


@pytest.fixture(scope="module")
def shared_program(tmp_path_factory):
    with Program(tmp_path_factory.mktemp("program"), python=environment("learn-backends")) as program:
        load_writers(program)
        yield program


@pytest.fixture(scope="module")
def shared_stock(tmp_path_factory):
    with Program(tmp_path_factory.mktemp("stock"), python=environment("learn-backends"), attached=False) as program:
        load_writers(program)
        yield program


@pytest.fixture
def stock(shared_stock, model, tmp_path):
    shared_stock.begin(tmp_path, model.url)
    return shared_stock


@pytest.fixture
def export(task):
    def export(user):
        orders = Orders(task("erase", dry_run=True), datetime.now(UTC))
        return json.dumps(list(held_on(user, orders, Outcome(dry_run=True))))

    return export


@pytest.mark.parametrize("then_with_the_library", [False, True])
def test_a_session_named_after_the_agent_is_not_its_last_users(
    stock, program, erase, export, data, then_with_the_library
):
    stock.run("one_session_for_all(said)", said=SAID)
    if then_with_the_library:
        program.run("one_session_for_all({'bob': 'Hello.'})")
    assert "zebrafinch" not in export("bob")
    assert "Saved sessions that name no user" in " ".join(erase("alice").out_of_reach)
    assert "zebrafinch" not in export("bob")
    assert "Saved sessions that name no user" in " ".join(erase("bob", "two").out_of_reach)
    assert holding(data / "sessions", "zebrafinch")


def test_a_session_named_after_the_agent_is_its_only_users(stock, program, erase, export, data):
    stock.run("one_session_for_all({'alice': 'zebrafinch'})")
    program.run("one_session_for_all({'alice': 'Hello.'})")
    assert erase("nobody", "typo").out_of_reach == []
    assert "history_" in export("alice")
    assert erase("alice").out_of_reach == holding(data, "zebrafinch") == []

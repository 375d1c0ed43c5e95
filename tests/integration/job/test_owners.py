"""Records whose owner PraisonAI does not record, or records wrongly."""

import json
from datetime import UTC, datetime

import pytest

from learnpolicy_operator.job.actions.export import export as held_on
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome
from tests.support.environments import environment
from tests.support.program import Program
from tests.support.storing import holding, load_writers, looking_things_up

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


@pytest.mark.parametrize(
    "derive",
    [
        "store.create_snapshot('room')",
        "store.append_compaction_checkpoint('room', 'Summary: zebrafinch')",
        "store.set_title('room', 'zebrafinch')",
        "store.update_session_metadata('room', note='zebrafinch')",
    ],
)
def test_what_was_made_from_a_persons_turns_stays_theirs_when_the_turns_are_gone(program, erase, export, data, derive):
    program.run(f"""
        from praisonaiagents.session.hierarchy import HierarchicalSessionStore
        store = HierarchicalSessionStore(active_window=2, retention="truncate")
        as_speaker("web:ann", lambda: store.add_user_message("room", "zebrafinch"))
        {derive}
        for _ in range(3):
            as_speaker("web:bob", lambda: store.add_user_message("room", "wolverine"))
    """)
    assert holding(data, "zebrafinch") and "zebrafinch" not in export("web:bob")
    assert erase("web:ann").out_of_reach == holding(data, "zebrafinch") == []
    assert export("web:bob").count("wolverine") == 2
    assert erase("web:bob", "two").out_of_reach == holding(data / "sessions", "room") == []


def test_a_summary_of_turns_that_named_nobody_is_named_when_they_are_gone(stock, program, erase, export):
    opening = """
        from praisonaiagents.session.store import DefaultSessionStore
        store = DefaultSessionStore(active_window=1, retention="truncate")
    """
    stock.run(opening)
    stock.run("store.add_user_message('room', 'hi'); store.append_compaction_checkpoint('room', 'zebrafinch')")
    program.run(opening)
    program.run("as_speaker('web:bob', lambda: store.add_user_message('room', 'wolverine'))")
    assert "zebrafinch" not in export("web:bob")
    assert "name no user" in " ".join(erase("web:ann").out_of_reach)


@pytest.mark.parametrize("memory", ["history=True, session_id='r'", "backend='sqlite'"])
def test_what_an_agent_passes_to_one_with_another_id_is_named(program, model, erase, data, memory):
    model.script = looking_things_up
    program.run(f"""
        def ask(text: str) -> str:
            "Ask a researcher."
            return agent(MemoryConfig(user_id="researcher", {memory})).chat("Research " + text)
        ask.__name__ = "look_up"
        agent(MemoryConfig(user_id="alice"), tools=[ask]).chat("Look up zebrafinch")
    """)
    assert "name no user" in " ".join(erase("alice").out_of_reach)
    assert erase("researcher", "two").out_of_reach == holding(data, "zebrafinch") == []

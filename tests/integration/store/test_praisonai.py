"""The stores through PraisonAI's own interface, with the library attached."""

import json

import pytest

from learnpolicy.layout import STORE_NAMES
from tests.support.program import Program
from tests.support.records import ARCHIVE, PERSONA, ago, contents, numbered, record, store, write

IMPORTS = """
    from praisonaiagents import Agent, LearnConfig, MemoryConfig
    from praisonaiagents.memory.learn import LearnManager, stores
"""
# Run with the library and without it. Ids and times differ, and nothing else may.
EVERY_METHOD = """
    def shown(value):
        if isinstance(value, list):
            return [shown(each) for each in value]
        return [type(value).__name__, value.content, value.metadata, value.use_count] if hasattr(value, "id") else value

    seen, persona = [], stores.PersonaStore(user_id="alice")
    first = persona.add_preference("Likes tea")
    for call in (
        lambda: persona.add("likes TEA ", {"more": 1}), lambda: persona.add("Likes tea"),
        lambda: persona.add_profile("Chef"), lambda: persona.get(first.id),
        lambda: persona.get("absent"), lambda: persona.search("TEA"),
        lambda: persona.search("absent"), lambda: persona.list_all(limit=1),
        lambda: persona.update(first.id, "Coffee", {"a": 2}),
        lambda: persona.update("absent", "x"), lambda: persona.list_all(), lambda: len(persona._entries), persona.prune,
        lambda: persona.delete(first.id), lambda: persona.delete(first.id), persona.clear, persona.list_all,
    ):
        persona.reset_updated()
        seen.append([shown(call()), persona.was_updated])
    seen
"""


@pytest.fixture(autouse=True)
def imported(program):
    program.run(IMPORTS)


def test_every_method_answers_as_stock_does(program, tmp_path):
    with Program(tmp_path / "stock", attached=False, fresh=True) as stock:
        stock.run(IMPORTS)
        assert program.run(EVERY_METHOD) == stock.run(EVERY_METHOD)
    assert (tmp_path / PERSONA).stat().st_mode == (tmp_path / "stock" / PERSONA).stat().st_mode


# Likewise. Each script starts with the entries "tea" and "cats", and ends with `_save()`.
EDITS = """
    import json, pathlib

    def saved(number, script):
        persona = stores.PersonaStore(user_id=f"user{number}")
        tea, cats = persona.add("tea", {"tags": ["a"]}).id, persona.add("cats").id
        exec(script, {"persona": persona, "tea": tea, "cats": cats, "stores": stores})
        persona._save()
        records = json.loads(pathlib.Path(persona.store_path).read_text()).values()
        return [script, [[record["content"], record["metadata"]] for record in records]]

    [saved(number, script) for number, script in enumerate(scripts)]
"""
SCRIPTS = [
    "persona.add('new').content = 'edited'",
    "persona.add('TEA').metadata['tags'].append('b')",
    "persona.get(tea).content = 'edited'; persona.get(cats).metadata['b'] = 1",
    "persona.search('tea')[0].content = 'edited'",
    "for entry in persona.list_all(): entry.metadata['seen'] = True",
    "persona.update(tea, 'coffee').metadata = {}",
    "entry = persona.add('new'); entry.content = 'once'; persona._save(); entry.content = 'twice'",
    "entry = persona.get(tea); persona.prune(); entry.content = 'edited'",
    "entry = persona.get(tea); entry.content = 'edited'; assert persona.get(tea) is entry is persona._entries[tea]",
    "entry = persona._entries[tea]; len(persona._entries); entry.content = 'edited'",
    "persona.get(tea).content = 'edited'; del persona._entries[cats]; assert persona.get(cats) is None",
    "persona._entries['x'] = stores.LearnEntry('x', 'by hand'); persona.get('x').content = 'edited'",
    "entry = persona.get(tea); persona._entries = {tea: entry}; entry.content = 'alone'",
    "for key in persona._entries: persona._entries[key].content = persona.get(key).content.upper()",
    "persona.get(tea).content = 'forgotten'; persona.search('absent')",
    "entry = persona.get(tea); persona.add('new'); entry.content = 'too late'",
    "entry = persona.get(tea); persona.delete(tea); entry.content = 'deleted'",
]


def test_an_edit_to_a_returned_entry_is_saved_as_stock_saves_it(program, tmp_path):
    with Program(tmp_path / "stock", attached=False, fresh=True) as stock:
        stock.run(IMPORTS)
        assert program.run(EDITS, scripts=SCRIPTS) == stock.run(EDITS, scripts=SCRIPTS)


def test_saving_a_returned_entry_undoes_no_other_writers_edit_or_erasure(program, tmp_path):
    path = write(tmp_path / PERSONA, store("a", "erased"))
    program.run("persona = stores.PersonaStore(user_id='alice'); a, erased = persona.get('a'), persona.get('erased')")
    write(path, store(record("a") | {"content": "theirs"}, "new"))
    program.run("a.metadata['ours'] = 1; erased.content = 'back'")
    assert program.run("persona.get('a').content, persona.get('erased')") == ["theirs", None]
    program.run("persona._save()")
    assert (contents(path), json.loads(path.read_bytes())["a"]["metadata"]) == (["theirs", "new"], {"ours": 1})


@pytest.mark.parametrize("call", ["writer.add(str(number))", "reader.get(writer.add(str(number)).id)"])
def test_returned_entries_do_not_pile_up(program, call):
    alive = program.run(f"""
        import weakref
        writer, reader = (stores.PersonaStore(user_id="alice", max_entries=2) for _ in range(2))
        returned = [weakref.ref({call}) for number in range(400)]
        sum(entry() is not None for entry in returned)
    """)
    assert alive < 150


@pytest.mark.parametrize("store_path", [None, "shared"])
def test_all_seven_stores_of_a_manager_are_capped_by_the_policy(program, under_policy, tmp_path, store_path):
    under_policy(maxEntries=2)
    stats = program.run(
        """
        names = ("persona", "insights", "thread", "patterns", "decisions", "feedback", "improvements")
        flags = dict.fromkeys(names, True)
        manager = LearnManager(LearnConfig(**flags, max_entries=100, store_path=store_path), user_id="alice")
        for each in manager._stores.values():
            for number in range(3):
                each.add(f"fact {number}")
        manager.get_stats()
        """,
        store_path=store_path,
    )
    assert stats == dict.fromkeys(STORE_NAMES, 2)
    directory = tmp_path / store_path if store_path else (tmp_path / PERSONA).parent
    assert [contents(directory / f"{name}.archive.json") for name in STORE_NAMES] == [["fact 0"]] * 7


@pytest.mark.parametrize("arguments", ["learn=config", "memory=MemoryConfig(user_id='alice', learn=config)"])
def test_the_documented_prune_call_works(program, arguments):
    counts = program.run(f"""
        config = LearnConfig(max_entries=2)
        agent = Agent(instructions="Help.", {arguments})
        uncapped = stores.PersonaStore(store_path=agent._memory_instance.learn._stores["persona"].store_path)
        for number in range(5):
            uncapped.add(str(number))
        agent.memory.learn().prune()
    """)
    assert counts["persona"] == 3


def test_a_chat_turn_neither_shows_nor_revives_an_expired_entry(program, model, tmp_path):
    write(tmp_path / PERSONA, store(record("Stale fact", 40), record("Fresh fact")))
    program.run("""
        agent = new_agent(MemoryConfig(user_id="alice", learn=LearnConfig(retention_days=30)))
        agent.chat("Hello")
        agent.memory.learn().prune()
    """)
    prompt = model.exchanges[0][0].text()
    assert ("Fresh fact" in prompt, "Stale fact" in prompt) == (True, False)
    assert contents(tmp_path / ARCHIVE) == ["Stale fact"]


def test_a_reader_and_a_prune_with_an_old_view_lose_no_other_writers_entry(program, tmp_path):
    path = write(tmp_path / PERSONA, store(record("stale", 40), "a"))
    program.run("old = stores.PersonaStore(user_id='alice', retention_days=30); len(old._entries)")
    write(path, json.loads(path.read_bytes()) | store("theirs"))
    assert program.run("old.prune(), len(old.search('a')), old.add('ours').content") == [1, 1, "ours"]
    assert contents(path) == ["a", "theirs", "ours"]


def test_a_subclass_that_edits_its_entries_saves_only_its_own_changes(program, tmp_path):
    path = write(tmp_path / PERSONA, store(record("a", colour="red"), "b", "erased"))
    program.run("persona = stores.PersonaStore(user_id='alice'); held = persona._entries")
    write(path, store(record("a", colour="red"), "b", "theirs"))
    program.run("held['a'].last_used = when; del held['b']; held['erased'].use_count = 1; persona._save()", when=ago(1))
    saved = json.loads(path.read_bytes())
    assert (list(saved), saved["a"]["colour"], saved["a"]["last_used"][:10]) == (["a", "theirs"], "red", ago(1)[:10])


def test_one_null_content_a_bom_and_a_torn_archive_do_not_stop_the_cap(program, tmp_path):
    path = write(tmp_path / PERSONA, {})
    path.write_bytes(json.dumps(numbered(2) | {"bad": record("x") | {"content": None}}).encode("utf-8-sig"))
    (tmp_path / ARCHIVE).write_text('[{"id": "tor')
    program.run("stores.PersonaStore(user_id='alice', max_entries=2).add('new')")
    assert (contents(path), contents(tmp_path / ARCHIVE)) == (["fact 1", "new"], [None, "fact 0"])
    assert [file.read_text() for file in path.parent.glob("*.corrupt")] == ['[{"id": "tor']


def test_a_user_id_cannot_read_another_users_store(program, tmp_path):
    write(tmp_path / PERSONA, numbered(1))
    (tmp_path / PERSONA).parents[1].joinpath("bob").mkdir()
    assert program.run("[len(stores.PersonaStore(user_id=user).list_all()) for user in ('alice', 'bob/../alice')]") == [
        1,
        0,
    ]


def test_uses_are_written_at_exit(tmp_path):
    path = write(tmp_path / "own" / PERSONA, numbered(1))
    with Program(tmp_path / "own", fresh=True) as brief:
        brief.run(
            "from praisonaiagents.memory.learn import stores; stores.PersonaStore(user_id='alice').search('fact')"
        )
        assert brief.finish() == 0
    assert json.loads(path.read_bytes())["fact 0"]["use_count"] == 1

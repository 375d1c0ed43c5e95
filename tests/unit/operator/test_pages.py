"""The page for the person, and the confirmation for the ticket."""

import json

import pytest
from praisonaiagents.memory.file_memory import FileMemory

from learnpolicy.layout import user_key
from learnpolicy_operator.api.result import PodReports, Problem, Result
from learnpolicy_operator.cli.pages import export
from learnpolicy_operator.cli.pages.confirmation import Ticket
from learnpolicy_operator.cli.terminal.errors import UsageError
from tests.support.pages import Page
from tests.support.remembering import fact

NOON, KEY = 1772366400, user_key("alice")


def row(store, state="live", **record):
    return {"store": store, "state": state, "place": "/data/somewhere", "record": record}


def message(session, text, at, role="user"):
    return row("sessions", part=session, message={"role": role, "content": text, "timestamp": at})


@pytest.fixture
def page(capsysbinary):
    def page(*rows, unread=()):
        export.write(rows, list(unread), ["alice"], None)
        return Page(capsysbinary.readouterr().out.decode())

    return page


def test_records_are_grouped_and_dated_and_show_nothing_of_ours(page):
    shown = page(
        row("long_term", **fact("5f1c09ab7d3e2c41", "Lives in Oslo", said="I live in Oslo") | {"created_at": NOON}),
        row("persona", "shipped", content="Likes tea", metadata={"learnpolicy_owner": KEY}),
        row("short_term", content="User: Hi\nAssistant: Hello", timestamp="2026-03-01 12:00:00"),
    )
    assert shown.texts == {"facts": ["Lives in Oslo"], "preferences": ["Likes tea"], "conversations": ["Hi", "Hello"]}
    assert "1 March 2026 Lives in Oslo" in shown.words
    assert "No date Archived, not in use Likes tea" in shown.words
    assert "1 March 2026 12:00 You Hi 12:00 Assistant Hello" in shown.words
    assert shown.internals == []


def test_copies_of_a_turn_are_one_and_what_was_said_again_is_not(page):
    turns = [message(session, "Yes", at) for session in ("one", "its copy") for at in (NOON, NOON + 30)]
    verbatim = row("long_term", content="User: Yes\nAssistant: Done", created_at=NOON + 40)
    facts = [row(store, content="Has a cat", created_at=at) for store, at in (("long_term", NOON), ("insights", 1))]
    shown = page(*turns, *turns, verbatim, message("another", "Yes", NOON + 86400), *facts)
    assert shown.texts == {"facts": ["Has a cat"], "conversations": ["Yes", "Yes", "Done", "Yes"]}


@pytest.mark.parametrize(
    "text", ["<script>alert(1)</script></div>&amp;", "{{ 7 * 7 }}", "a\n  b", "مرحبا 👋", '{"id": 1}', "/home/me/a.txt"]
)
def test_the_persons_text_stays_text(page, text):
    shown = page(message("one", text, NOON), row("insights", content="x", metadata={"note": text}))
    assert shown.texts == {"facts": ["x", f"Note: {text}"], "conversations": [text]}


def test_what_has_no_known_shape_is_still_shown(page):
    shown = page(
        row("entities", name="Rex", attributes={"id": "chip 7", "status": "ill"}),
        row("long_term", content="half \ud83d", metadata=json.dumps({"status": "pregnant"})),
        row("file", "file", name="s.json", text=json.dumps({"long_term": [{"content": "Saved"}]})),
        row("persona", "file", name="p.json", text=f'[{{"content": "Torn", "learnpolicy_owner": "{KEY}"'),
    )
    assert all(each in shown.words for each in ("Rex", "chip 7", "ill", "half", "pregnant", "Saved", "Torn"))
    assert shown.internals == []


def test_saved_sessions_and_checkpoints_of_file_memory_repeat_nothing(page, tmp_path):
    memory = FileMemory(user_id="alice", base_path=str(tmp_path))
    memory.add_short_term(turn := "User: Hi\nAssistant: Hello")
    memory.add_long_term(turn)
    memory.add_entity("Rex", "pet", {})
    memory.save_session("lunch")
    memory.create_checkpoint()
    saved = [row("file", "file", text=file.read_text()) | {"place": file} for file in tmp_path.glob("alice/*/*.json")]
    shown = page(*saved, row("entities", **memory.get_entity("Rex").to_dict()))
    facts, other = ["Name: Rex\nEntity type: pet"], ["Name: lunch"]
    assert (len(saved), shown.texts) == (2, {"facts": facts, "conversations": ["Hi", "Hello"], "other": other})


def test_what_could_not_be_read_is_said_without_paths(page):
    gaps = ["exports/bob.csv holds what we cannot erase: files (2); add it", f"Store of user {KEY[:8]} is locked"]
    shown = page(row("chroma", "file", text="SQLite\0"), unread=[("shop/Deployment/support", what) for what in gaps])
    for said in ("This copy is incomplete", "support (shop):", "is locked", "not text", "in what could be read"):
        assert said in shown.words
    assert (shown.internals, "bob" in shown.words) == ([], False)


@pytest.mark.parametrize(
    ("result", "headline", "said"),
    [
        (Result(erased=2, unmatched=["aliases[0]"]), "Erased", "Erased 2 entries; nothing matched aliases[0]"),
        (Result(erased=2, out_of_reach=["notes/alice.txt"]), "Not everything was erased", "notes/*.txt"),
        (Result(erased=2, reports=PodReports(notes={"olderLibrary": 1})), "Erased", "Their words can come back"),
        (Result(held=True), "Stopped by a legal hold", "Erase again"),
        (Result(not_found=True), "Nothing matched, so nothing was erased", "Erased 0 entries"),
        (Result(erased=2, dry_run=True), "Nothing was erased", "Erased 0 entries"),
        (Result(problems=[Problem(step="erase", reason="R", message="It is full")]), "Not finished", "It is full"),
    ],
)
def test_a_confirmation_says_how_the_erasure_ended_and_holds_no_id(tmp_path, result, headline, said):
    Ticket(["alice", "web:7"], "DSR-1 of web:7", file := tmp_path / "page.html").confirm_run("one", "/data", result)
    shown = Page(file.read_text())
    assert (shown.headings[0], said in shown.words, "DSR-1 of *" in shown.words) == (headline, True, True)
    assert ("alice" in shown.words, KEY[:12] in shown.words) == (False, True)


@pytest.mark.parametrize("name", ["", "absent/page.html"])
def test_a_confirmation_that_cannot_be_written_is_refused_at_once(tmp_path, name):
    with pytest.raises(UsageError, match="--confirmation"):
        Ticket(["alice"], None, tmp_path / name)

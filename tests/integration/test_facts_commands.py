"""`learnpolicy facts` and `learnpolicy forget`, with no cluster."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from learnpolicy.fact import digest_of, stored_fact
from learnpolicy.recall import Recaller
from tests.support.command import LEARNPOLICY, learnpolicy
from tests.support.model_server import Reply
from tests.support.prompts import facts_in, recalled
from tests.support.records import contents, snapshot, write
from tests.support.remembering import LONG_TERM, fact, verbatim, waiting

NUTS, OSLO = "I am allergic to peanuts.", "I live in Oslo."
ALLERGY, CITY = "The user is allergic to peanuts", "The user lives in Oslo"
ALICE = ("--user", "alice")


@pytest.fixture
def data(tmp_path):
    return tmp_path / ".praisonai"


@pytest.fixture
def options(tmp_path, data):
    def under(spec="{flush: {}}"):
        head = "apiVersion: learnpolicy.dev/v1alpha1\nkind: LearnPolicy\nmetadata: {name: support}\n"
        (tmp_path / "policy.yaml").write_text(f"{head}spec: {spec}\n")
        return "--policy", tmp_path / "policy.yaml", "--data", data

    return under


@pytest.fixture
def memory(tmp_path):
    items = [fact("a", ALLERGY, NUTS), fact("c", CITY, OSLO), verbatim("va", NUTS), verbatim("vc", OSLO)]
    return write(tmp_path / LONG_TERM, items)


def answer(*arguments):
    done = learnpolicy(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def ids_in(file):
    return [item["id"] for item in json.loads(file.read_text())]


@pytest.mark.parametrize("backend", ["file", "sqlite"])
def test_a_running_agent_forgets_at_once_and_only_a_restore_by_id_undoes_it(
    program, model, under_policy, options, data, backend
):
    def recalled_now():
        program.run("agent.chat('What do you know of me?')")
        return recalled(model)

    def live():
        rows = map(json.loads, learnpolicy("export", *ALICE, *options()).stdout.splitlines())
        return json.dumps([row for row in rows if row["state"] == "live"])

    under_policy(flush={}, identity={"memoryUserId": True})
    program.run("agent = new_agent({'backend': backend, 'user_id': 'alice'}, compaction=False)", backend=backend)
    facts = [{"text": ALLERGY, "quote": NUTS}, {"text": CITY, "quote": OSLO}]
    model.answer_flushes(Reply(calls=[("store_memory", {"facts": facts})]))
    assert program.run("flush(agent, *said)", said=[NUTS, OSLO])["completed"]
    program.run("agent.chat(said)", said=NUTS)
    assert recalled_now() == [ALLERGY, CITY]
    ids = {row["text"]: row["id"] for row in answer("facts", *ALICE, *options())["facts"]}
    assert list(ids) == [ALLERGY, CITY]

    done = answer("forget", *ALICE, "--id", ids[ALLERGY], "--yes", *options())
    assert {row["kind"] for row in done["matched"]} == {"fact", "verbatim", "waiting"}
    assert done["evicted"] == len(done["matched"])
    assert recalled_now() == [CITY]
    assert ("peanuts" in live(), "Oslo" in live()) == (False, True)

    (receipt,) = answer("audit", "--verify", *options())["receipts"]
    assert (receipt["action"], receipt["result"]["evicted"]) == ("forget", {"forgotten": done["evicted"]})
    written = b"".join(file.read_bytes() for file in data.glob(".learnpolicy/receipts/*"))
    assert (b"alice" in written, b"peanuts" in written) == (False, False)

    assert answer("restore", *ALICE, *options())["restored"] == 0
    assert answer("restore", *ALICE, "--id", ids[ALLERGY], "--store", "long_term", *options())["restored"] == 1
    assert recalled_now() == [ALLERGY, CITY]


def test_a_text_takes_its_facts_their_turns_and_whole_waiting_turns_and_nobody_elses(options, data, tmp_path):
    said = "Nothing with groundnuts, please."
    items = [fact("a", ALLERGY, said), fact("c", CITY, said), verbatim("va", said), verbatim("vc", OSLO)]
    ours = write(tmp_path / LONG_TERM, [*items, verbatim("old", "No PEANUTS!")])
    bobs = write(tmp_path / LONG_TERM.replace("alice", "bob"), items)
    backlog, bobs_backlog = waiting(data, "alice", said, OSLO, "Any peanuts?"), waiting(data, "bob", NUTS)
    done = learnpolicy("forget", *ALICE, "--matching", "Peanuts", *options(), input="y\n")
    assert (done.returncode, f"User: {said}\\nAssistant" in done.stdout, "Evicted 7" in done.stdout) == (0, True, True)
    assert (ids_in(ours), [each["id"] for each in backlog.read()]) == (["c", "vc"], ["user-1", "assistant-1"])
    assert (len(ids_in(bobs)), len(bobs_backlog.read())) == (4, 2)
    assert answer("restore", *ALICE, "--id", "user-2", *options())["restored"] == 1
    assert backlog.read()[-1]["text"] == "Any peanuts?"


def test_an_id_takes_every_turn_in_which_the_fact_was_said(options, tmp_path):
    again, item = "No peanuts, as I said.", fact("a", ALLERGY, NUTS)
    item["metadata"]["turn"] += f" {digest_of(again)}"
    file = write(tmp_path / LONG_TERM, [item, verbatim("va", NUTS), verbatim("vb", again), verbatim("vc", OSLO)])
    assert (answer("forget", *ALICE, "--id", "a", "--yes", *options())["evicted"], ids_in(file)) == (3, ["vc"])


def test_in_a_database_that_people_share_only_the_persons_own_rows_go(options, data):
    data.mkdir()
    item = fact("", ALLERGY, NUTS)
    with closing(sqlite3.connect(data / "long_term.db", isolation_level=None)) as database:
        database.execute("CREATE TABLE long_term_memory (id INTEGER PRIMARY KEY, content, metadata, timestamp)")
        for user in ("alice", "bob"):
            for each in (item, verbatim("", NUTS)):
                row = (each["content"], json.dumps(each["metadata"] | {"user_id": user}))
                database.execute("INSERT INTO long_term_memory VALUES (NULL, ?, ?, CURRENT_TIMESTAMP)", row)
        assert answer("forget", *ALICE, "--id", "3", "--yes", *options())["matched"] == []
        assert answer("forget", *ALICE, "--id", "1", "--yes", *options())["evicted"] == 2
        assert database.execute("SELECT id FROM long_term_memory").fetchall() == [(3,), (4,)]


@pytest.mark.parametrize(
    ("arguments", "spec", "typed", "code", "said"),
    [
        (["--matching", "caviar", "--yes"], "{}", "", 0, "Nothing matched"),
        (["--id", "va", "--yes"], "{}", "", 0, "Nothing matched"),
        (["--id", "a"], "{}", "n\n", 1, "cancelled"),
        (["--id", "a"], "{}", "", 2, "nobody to ask"),
        (["--id", "a", "--yes"], "{mode: Audit}", "", 1, "Enforce"),
        (["--matching", " ", "--yes"], "{}", "", 2, "must not be empty"),
        (["--id", "a", "--id", "c", "--yes"], "{}", "", 2, "give one --id"),
    ],
)
def test_a_forget_that_does_not_go_ahead_says_why_and_changes_nothing(
    options, memory, data, arguments, spec, typed, code, said
):
    before = snapshot(data)
    done = learnpolicy("forget", *ALICE, *arguments, *options(spec), input=typed)
    assert (done.returncode, said in done.stdout + done.stderr, snapshot(data)) == (code, True, before)


def test_a_fact_stays_while_its_turn_is_being_flushed_so_that_it_can_be_named_again(options, memory, data):
    backlog, arguments = waiting(data, "alice", NUTS), ("forget", *ALICE, "--id", "a", "--yes", *options())
    with backlog.flushing():
        done = learnpolicy(*arguments)
    assert (done.returncode, "being flushed" in done.stderr, ALLERGY in contents(memory)) == (1, True, True)
    assert (answer(*arguments)["evicted"], backlog.read(), ids_in(memory)) == (4, [], ["c", "vc"])


def test_what_was_not_shown_is_not_evicted_and_is_reported(options, memory):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([LEARNPOLICY, "forget", *ALICE, "--matching", "peanuts", *options()], **pipes) as asking:
        assert asking.stdout.readline().startswith(b"KIND")
        write(memory, [*json.loads(memory.read_text()), fact("new", "The user fears peanuts")])
        _, errors = asking.communicate(b"y\n")
    assert (asking.returncode, b"still matches (1)" in errors, ids_in(memory)) == (1, True, ["c", "vc", "new"])


def test_facts_are_listed_as_text_with_no_hidden_one_and_no_turn(options, tmp_path):
    odd = fact("odd", "Likes \x1b[2J\n\ud800tea") | {"created_at": "2026-03-01T12:00:00Z"}
    write(tmp_path / LONG_TERM, [odd, fact("h", CITY, hidden="replaced"), verbatim("v", OSLO), "junk"])
    done = learnpolicy("facts", *ALICE, *options())
    assert done.stdout.splitlines()[1:] == ["odd  2026-03-01T12:00:00Z  Likes \\x1b[2J\\n?tea"]


def test_a_message_shows_what_recall_gives_within_the_budget_and_the_age_limit(options, tmp_path):
    items = [fact(str(number), f"The user keeps parcel {number} on a shelf", days=1) for number in range(60)]
    items.insert(30, fact("a", ALLERGY, days=1, cues="restaurant table"))
    write(tmp_path / LONG_TERM, [fact("old", "The user books a table weekly", days=9), *items])
    policy = options("{flush: {}, recall: {maxTokens: 90}, maxAgeDays: 5}")
    rows = answer("facts", *ALICE, "--message", "Book a table", *policy)["facts"]
    assert (rows[0]["id"], rows[0]["score"] > rows[1]["score"], len(rows) < 10) == ("a", True, True)

    class Stored:
        def facts(self):
            return [stored_fact(item["content"], item["metadata"]) for item in items]

    assert {row["text"] for row in rows} == set(facts_in(Recaller(Stored()).recall("Book a table", 90)))


@pytest.mark.parametrize("command", [["facts"], ["forget", "--matching", "peanuts", "--yes"]])
def test_another_memory_is_named_as_out_of_reach(options, data, command):
    places = [{"kind": "memory", "backend": "mem0", "path": ""}]
    write(data / ".learnpolicy/reports/one.json", {"format": 1, "places": places})
    (data / "chroma_db").mkdir()
    done = learnpolicy(*command, *ALICE, *options())
    assert (done.returncode, "mem0 memory" in done.stderr, "chroma memory" in done.stderr) == (1, True, True)
    assert "verbatim turns are not listed and all stay" in done.stderr

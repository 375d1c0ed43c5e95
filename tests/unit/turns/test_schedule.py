"""Backlogs on a real directory, flushed by the schedule's own threads, with no PraisonAI."""

import shutil
import threading
import time

import pytest

from learnpolicy.flush import FlushConfig
from learnpolicy.flush.transcript import Utterance
from learnpolicy.turns import backlog as backlogs
from learnpolicy.turns import backlog_file
from learnpolicy.turns.backlog import Backlog, records
from learnpolicy.turns.backlog_file import BacklogFile
from learnpolicy.turns.route import Route
from learnpolicy.turns.schedule import WORKERS, FlushSchedule
from tests.support.flushing import ListMemory, ScriptedModel, storing
from tests.support.waiting import until


class Memory(ListMemory):
    tokens = frozenset()

    def erasure_tokens(self):
        return self.tokens

    def bookmarks(self):
        return {fact.through for fact in self.facts}


class Refused(Exception):
    status_code = 400


@pytest.fixture
def memory():
    return Memory()


@pytest.fixture
def route(tmp_path, memory, set_policy):
    set_policy(flush={"timeoutSeconds": 60})
    return Route(backlog_file.directory_of(tmp_path, "m", "a"), ScriptedModel(), lambda owner: memory, FlushConfig())


def left_by_another(route, user, *said, at=None):
    file = BacklogFile.of(route.directory, user)
    for text in said:
        turns = [
            Utterance(role, each, at=at or time.time()) for role, each in (("user", text), ("assistant", "Noted."))
        ]
        Backlog(file).append(records(turns, user, frozenset()))
    return file


def flush_all(route, times=1):
    for _ in range(times):
        schedule = FlushSchedule()
        schedule.use(route)
        schedule.flush_all(60)


def test_facts_are_dated_by_the_day_of_their_message(route, memory):
    days = [time.time() - 3 * 86_400, time.time()]
    for number, at in enumerate(days):
        left_by_another(route, "a", f"My item is {number}.", at=at)
    flush_all(route)
    assert [fact.said_at for fact in memory.facts] == days


def test_a_kill_after_the_commit_does_not_have_the_model_word_the_fact_again(route, memory):
    file = left_by_another(route, "a", "My city is Oslo.")
    before = file.path.read_bytes()
    route.model = ScriptedModel(storing("Lives in Oslo"), storing("Resides in Oslo"))
    flush_all(route)
    file.path.write_bytes(before)
    flush_all(route)
    assert (memory.facts, file.path.exists()) == (["Lives in Oslo"], False)


def test_two_replicas_flush_a_backlog_once_and_keep_what_is_added_meanwhile(route, memory):
    file, asked, go_on, usual = (
        left_by_another(route, "a", "My a is 1."),
        threading.Event(),
        threading.Event(),
        route.model,
    )
    route.model = lambda request: asked.set() or (go_on.wait(60) and usual(request))
    first, second = FlushSchedule(), FlushSchedule()
    first.use(route)
    assert asked.wait(60)
    second.use(route)
    left_by_another(route, "a", "My b is 2.")
    go_on.set()
    until(lambda: not file.path.exists(), "both flushes")
    assert memory.facts == ["The user's a is 1", "The user's b is 2"]
    assert "".join(usual.transcripts).count("My a is 1.") == 1


def test_many_backlogs_take_a_bounded_number_of_requests_at_once(route, memory):
    usual, open_requests, most = route.model, [], []

    def model(request):
        open_requests.append(request)
        most.append(len(open_requests))
        time.sleep(0.02)
        open_requests.pop()
        return usual(request)

    route.model = model
    for number in range(60):
        left_by_another(route, str(number), f"My item is {number}.")
    flush_all(route)
    assert (len(memory.facts), 1 < max(most) <= WORKERS) == (60, True)


def test_a_model_that_is_down_is_not_asked_for_every_backlog(route):
    route.model = ScriptedModel(*[ConnectionError()] * 1000)
    files = [left_by_another(route, str(number), "My a is 1.") for number in range(200)]
    FlushSchedule().use(route)
    until(lambda: route.paused_until, "the pause")
    time.sleep(0.3)
    assert len(route.model.requests) < 2 * WORKERS
    assert all(file.read() for file in files)
    shutil.rmtree(route.directory)  # Or the schedule would go on failing during later tests.


@pytest.mark.parametrize("held", [False, True])
def test_only_an_exchange_that_is_rejected_alone_is_given_up_and_a_hold_keeps_it(route, memory, set_policy, held):
    set_policy(flush={"idleSeconds": 0.001, "timeoutSeconds": 60}, legalHold=held)
    usual = route.model

    def model(request):
        if "forbidden" in request.messages[-1]["content"]:
            raise Refused
        return usual(request)

    route.model, file = model, left_by_another(route, "a", "My a is 1.", "My b is forbidden.", "My c is 3.")
    FlushSchedule().use(route)
    until(lambda: not file.path.exists(), "the backlog to drain")
    assert memory.facts == ["The user's a is 1", "The user's c is 3"]
    assert [each["text"] for each in file.evicted.read()] == ["My b is forbidden.", "Noted."] * held


def test_what_was_said_before_an_erasure_is_dropped_unsent(route, memory):
    file, memory.tokens = left_by_another(route, "a", "My a is 1."), frozenset([b"token"])
    flush_all(route)
    assert (route.model.requests, file.path.exists()) == ([], False)


def test_a_backlog_that_is_wiped_while_the_model_thinks_leaves_no_fact(route, memory):
    file, usual = left_by_another(route, "a", "My a is 1."), route.model
    route.model = lambda request: Backlog(file).wipe() or usual(request)
    flush_all(route)
    assert (len(usual.requests), memory.facts) == (1, [])


def test_past_its_limit_a_backlog_keeps_its_newest_and_a_hold_the_rest(route, set_policy, monkeypatch, caplog):
    set_policy(legalHold=True)
    monkeypatch.setattr(backlogs, "MAX_BYTES", 20_000)
    said = [f"{number} {'x' * 1000}" for number in range(40)]
    file = left_by_another(route, "a", *said)
    assert [each["text"] for each in file.evicted.read() + file.read() if each["role"] == "user"] == said
    assert file.path.stat().st_size <= 20_000
    assert "will not be flushed" in caplog.text


def test_a_line_that_a_kill_cut_short_damages_no_other(route, memory):
    file = left_by_another(route, "a", "My a is 1.", "My b is 2.")
    file.path.write_bytes(file.path.read_bytes()[:-5])
    left_by_another(route, "a", "My c is 3.")
    flush_all(route)
    assert (len(memory.facts), file.path.exists()) == (3, False)

import asyncio
import contextvars
import dataclasses
import logging
import threading
import time
import urllib.error

import pytest

from learnpolicy.flush import FlushConfig, Flusher, FlushResult, subscribe
from tests.support.agent_program import deadline
from tests.support.flushing import DONE, ListMemory, ScriptedModel, call, calling, conversation, storing
from tests.support.waiting import until

TOLD = conversation("My customer id is C-99.")
FACT = "The user's customer id is C-99"
BRIEF = FlushConfig(timeout_seconds=0.2)


@pytest.fixture(params=["sync", "async"])
def flush(request, flusher):
    if request.param == "sync":
        return flusher.flush
    return lambda *arguments: asyncio.run(flusher.aflush(*arguments))


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def wait_for_workers():
    until(lambda: all(thread.name != "flush" for thread in threading.enumerate()), "the flush's thread to end", 10)


def test_a_stated_fact_is_stored(flush, memory):
    assert flush(TOLD) == FlushResult(True, True, "completed", messages_considered=2, facts_stored=1)
    assert memory.facts == [FACT]


def test_the_result_is_frozen(flusher):
    with pytest.raises(dataclasses.FrozenInstanceError):
        flusher.flush(TOLD).reason = "error"


def test_switched_off_it_reads_no_message_and_starts_no_thread(flush, model, monkeypatch):
    def unread():
        raise AssertionError
        yield

    monkeypatch.setattr(threading.Thread, "start", lambda thread: pytest.fail("A thread was started"))
    assert flush(unread(), FlushConfig(enabled=False)) == FlushResult(False, False, "disabled")
    assert model.requests == []


def test_without_a_memory_the_model_is_not_asked(model):
    assert Flusher(model, None).flush(TOLD) == FlushResult(False, False, "no_memory")
    assert model.requests == []


def test_too_few_messages_are_below_the_minimum(flush):
    assert flush(TOLD, FlushConfig(min_turns_to_flush=3)) == FlushResult(False, False, "below_minimum", 2)


def test_messages_without_text_are_empty(flush):
    messages = [{"role": "tool", "content": "42"}, {"role": "user", "content": " \n"}, {"role": "assistant"}]
    assert flush(messages) == FlushResult(False, False, "empty")


def test_things_that_are_not_messages_are_an_error(flush):
    assert flush(["My customer id is C-99."]).detail == "messages must be mappings, with a role and content"


@pytest.mark.parametrize(
    "reply",
    [
        RuntimeError("down"),
        None,
        "Done.",
        {"error": "overloaded"},
        {"tool_calls": 5},
        {"tool_calls": [{"function": {"name": "store_memory"}}]},
        {"tool_calls": [{"function": {"name": "store_memory", "arguments": '{"facts": ["cut sh'}}]},
        {"tool_calls": [{"function": {"name": "store_memory", "arguments": "{}"}}]},
        calling(call("store_memory", facts=[1])),
        calling(call("search_memory")),
        calling(call("send_email", to="x")),
    ],
)
def test_a_reply_that_cannot_be_read_either_way_is_an_error_and_stores_nothing(flusher, model, memory, reply):
    model.replies = [reply, reply]
    result = flusher.flush(TOLD)
    assert (result.attempted, result.completed, result.reason) == (True, False, "error")
    assert memory.facts == []


def test_a_failure_is_named_without_its_message(flusher, model, caplog):
    model.replies = [urllib.error.HTTPError("", 401, "bad key sk-123 for C-99", {}, None)]
    assert flusher.flush(TOLD).detail == "HTTPError (HTTP 401)"
    assert "HTTP 401" in caplog.text
    assert "sk-123" not in caplog.text


def test_a_model_that_answers_late_is_a_timeout_and_nothing_is_written_afterwards(flush, model, memory, release):
    model.replies = [lambda request: release.wait() and storing(FACT)]
    assert flush(TOLD, BRIEF).reason == "timeout"
    release.set()
    wait_for_workers()
    assert memory.commits == 0


def test_a_write_that_ends_late_is_taken_back(flush, memory, release):
    with deadline() as time_out:
        memory.commit = lambda *arguments: (ListMemory.commit(memory, *arguments), time_out(), release.wait())
        assert flush(TOLD).reason == "timeout"
    release.set()
    wait_for_workers()
    assert (memory.commits, memory.facts) == (1, [])


def test_a_fact_that_is_being_taken_back_is_not_mistaken_for_a_duplicate(flusher, memory, release):
    with deadline() as time_out:
        memory.commit = lambda *arguments: (ListMemory.commit(memory, *arguments), time_out(), release.wait())
        assert flusher.flush(TOLD).reason == "timeout"
    del memory.commit
    threading.Timer(0.1, release.set).start()
    assert flusher.flush(TOLD).completed
    wait_for_workers()
    assert memory.facts == [FACT]


def test_a_commit_that_fails_half_way_is_taken_back(flusher, memory):
    def commit(facts, guard):
        ListMemory.commit(memory, facts[:1], guard)
        raise OSError(28, "No space left on device")

    memory.commit = commit
    assert flusher.flush(conversation("My a is 1. My b is 2.")).detail == "OSError (No space left on device)"
    assert memory.facts == []


def test_the_event_loop_runs_during_a_flush(flusher, model, release):
    async def main():
        asyncio.get_running_loop().call_later(0.02, release.set)
        return await flusher.aflush(TOLD, FlushConfig(timeout_seconds=5))

    model.replies = [lambda request: release.wait() and DONE]
    assert asyncio.run(main()).completed


def test_a_cancelled_flush_writes_nothing_and_its_messages_are_kept(flusher, model, memory, release):
    model.replies = [lambda request: release.wait() and storing(FACT)]
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(flusher.aflush(TOLD), 0.1))
    release.set()
    wait_for_workers()
    assert memory.commits == 0
    assert flusher.flush([]).facts_stored == 1


def test_an_asynchronous_model_runs_on_the_callers_loop(memory):
    loops, scripted = [], ScriptedModel()

    async def model(request):
        loops.append(asyncio.get_running_loop())
        return scripted(request)

    async def main():
        return await Flusher(model, memory).aflush(TOLD), asyncio.get_running_loop()

    result, loop = asyncio.run(main())
    assert (result.facts_stored, set(loops)) == (1, {loop})
    assert Flusher(model, ListMemory()).flush(TOLD).facts_stored == 1


def test_an_asynchronous_model_that_never_answers_is_a_timeout(memory):
    flusher = Flusher(lambda request: asyncio.sleep(60), memory)
    assert asyncio.run(flusher.aflush(TOLD, BRIEF)).reason == "timeout"
    assert flusher.flush(TOLD, BRIEF).reason == "timeout"
    wait_for_workers()


def test_the_model_is_told_how_long_it_has_and_sees_the_callers_context(flusher, model):
    trace, seen = contextvars.ContextVar("trace"), []
    trace.set("span-1")
    model.replies = [
        lambda request: time.sleep(0.01) or calling(call("search_memory", query="id")),
        lambda request: seen.append(trace.get()) or DONE,
    ]
    flusher.flush(TOLD, FlushConfig(timeout_seconds=7, llm="small"))
    first, second = model.requests
    assert 0 < second.timeout < first.timeout < 7
    assert (first.llm, seen) == ("small", ["span-1"])


def test_a_timeout_beyond_what_a_clock_can_hold_works(flush):
    assert flush(TOLD, FlushConfig(timeout_seconds=1e300)).completed


def test_each_outcome_is_logged_and_offered_to_subscribers(flusher, model, caplog):
    caplog.set_level(logging.DEBUG, "learnpolicy")
    seen = []
    endings = [subscribe(lambda result: 1 / 0), subscribe(seen.append)]
    model.replies = [RuntimeError()]
    results = [flusher.flush(TOLD) for _ in range(3)]
    for unsubscribe in endings:
        unsubscribe()
    flusher.flush(TOLD)
    assert seen == results
    assert [result.reason for result in seen] == ["error", "completed", "empty"]
    assert all(line in caplog.text for line in ("ended in error", "Flush completed", "skipped: empty"))
    assert "C-99" not in caplog.text

"""After a request that was too much, the next is smaller, and in the end nothing is lost."""

import json
import re
import time

import pytest

from learnpolicy.flush import FlushConfig, Flusher
from tests.support.flushing import ScriptedModel, conversation, storing

STATEMENTS = [f"My item{number} is {number}." for number in range(9)]
FACTS = [f"The user's item{number} is {number}" for number in range(9)]


def facts_for(request):
    return [f"The user's {x} is {y}" for x, y in re.findall(r"My (\w+) is (\w+)", request.messages[-1]["content"])]


class Refused(Exception):
    status_code = 400


@pytest.mark.parametrize("said", [STATEMENTS, [" ".join(STATEMENTS)]], ids=["many messages", "one message"])
def test_a_server_whose_output_fits_four_facts_gives_them_all(memory, said):
    def model(request):
        facts = facts_for(request)
        if len(facts) <= 4:
            return storing(*facts)
        return {"role": "assistant", "content": json.dumps({"facts": facts[:5]})[:-12], "finish_reason": "length"}

    assert Flusher(model, memory).flush(conversation(*said)).completed
    assert memory.facts == FACTS


def test_facts_that_were_accepted_stay_though_the_rest_fails(flusher, model, memory):
    cut = {"role": "assistant", "content": json.dumps({"facts": FACTS[:3]})[:-12], "finish_reason": "length"}
    model.replies = [cut, ConnectionError()]
    result = flusher.flush(conversation(*STATEMENTS))
    assert (result.reason, result.facts_stored, memory.facts) == ("error", 2, FACTS[:2])
    assert flusher.flush([]).completed
    assert memory.facts == FACTS


def test_a_backlog_from_an_outage_drains_through_a_model_that_is_slow_on_long_input(memory):
    outage = iter(range(3))

    def model(request):
        if next(outage, None) is not None:
            raise ConnectionError
        if len(facts_for(request)) > 2:
            time.sleep(request.timeout + 0.2)
        return storing(*facts_for(request))

    flusher, config = Flusher(model, memory), FlushConfig(timeout_seconds=0.3)
    for at in range(0, 9, 3):
        flusher.flush(conversation(*STATEMENTS[at : at + 3]), config)
    reasons = [flusher.flush([], config).reason for _ in range(15)]
    assert "timeout" in reasons
    assert memory.facts == FACTS


def test_only_the_exchange_that_a_filter_refuses_is_given_up(memory):
    def model(request):
        if FACTS[4] in facts_for(request):
            raise Refused
        return storing(*facts_for(request))

    flusher = Flusher(model, memory)
    flusher.flush(conversation(*STATEMENTS))
    assert any(not flusher.flush([]).attempted for _ in range(20))
    assert memory.facts == FACTS[:4] + FACTS[5:]


def test_going_back_to_earlier_words_is_flushed_and_renews_the_fact(flusher, memory):
    renewed = []
    memory.renew = lambda facts, guard: renewed.extend(facts)
    assert all(flusher.flush(conversation(f"My home is {town}.")).completed for town in ("Bodo", "Alta", "Bodo"))
    assert renewed == ["The user's home is Bodo"]
    assert renewed[0].said_at > memory.facts[1].said_at


def test_while_every_request_is_refused_nothing_is_given_up(memory):
    replies = [Refused()] * 200
    flusher = Flusher(model := ScriptedModel(*replies), memory)
    flusher.flush(conversation(*STATEMENTS))
    assert [flusher.flush([]).reason for _ in range(20)] == ["error"] * 20
    model.replies.clear()
    assert any(not flusher.flush([]).attempted for _ in range(20))
    assert memory.facts == FACTS


def test_a_portion_that_ends_before_a_reply_does_not_stall_the_rest(flusher, model):
    config = FlushConfig(max_flush_tokens=20)
    for said in ("0<", "1"):
        flusher.flush(conversation(said), config)
    assert any(not flusher.flush([], config).messages_considered for _ in range(5))
    assert "<user>1</user>" in "".join(model.transcripts)

import json

from tests.support.flushing import DONE, call, calling, conversation, storing

TOLD = conversation("A fact: I like tea and teal. The city, Zürich. The customer id, C-99.")


def tool_names(request):
    return [tool["function"]["name"] for tool in request.tools]


def test_a_model_that_keeps_searching_gets_three_steps_and_is_then_asked_under_a_schema(flusher, model, memory):
    model.replies = [calling(call("search_memory", query="user"))] * 3
    assert flusher.flush(conversation("My a is 1.")).completed
    assert memory.facts == ["The user's a is 1"]
    both = ["search_memory", "store_memory"]
    assert [tool_names(request) for request in model.requests] == [both, both, ["store_memory"], []]


def test_many_facts_fit_in_one_step(flusher, model, memory):
    facts = [f"Fact {number}" for number in range(200)]
    model.replies = [calling(call("store_memory", facts=facts[:199]), call("store_memory", facts=facts[199])), DONE]
    assert flusher.flush(TOLD).facts_stored == 200
    assert memory.facts == facts


def test_a_search_is_answered_from_memory(flusher, model, memory):
    memory.facts = ["The user lives in Oslo"]
    model.replies = [calling(call("search_memory", query="lives")), DONE]
    flusher.flush(TOLD)
    answer = model.requests[1].messages[-1]
    assert (answer["tool_call_id"], json.loads(answer["content"])) == ("call_search_memory", memory.facts)


def test_duplicates_are_dropped_though_the_model_offers_them(flusher, model, memory):
    memory.facts = ["The user's city is Zürich"]
    again = "the user\u2019s  city is Zu\u0308rich."
    model.replies = [storing(again, "Likes tea", "LIKES TEA!", " ", "Likes teal"), DONE]
    assert flusher.flush(TOLD).facts_stored == 2
    assert memory.facts == ["The user's city is Zürich", "LIKES TEA!", "Likes teal"]


def test_nothing_new_means_no_commit(flusher, memory):
    assert flusher.flush(TOLD).completed
    assert memory.commits == 0


def test_a_credential_is_refused_though_the_model_offers_it(flusher, model, memory):
    model.replies = [storing("The user's password is hunter2", "The user's customer id is C-99"), DONE]
    result = flusher.flush(TOLD)
    assert (result.facts_refused, memory.facts) == (1, ["The user's customer id is C-99"])


def test_the_transcript_is_not_stored_though_the_model_offers_it(flusher, model, memory):
    model.replies = [lambda request: storing(request.messages[1]["content"], "word " * 500), DONE]
    assert flusher.flush(TOLD).facts_refused == 2
    assert memory.facts == []


def test_facts_past_the_limit_are_refused(flusher, model, memory):
    memory.known = lambda facts: []
    model.replies = [storing(*(f"Fact {number}" for number in range(1005))), DONE]
    result = flusher.flush(TOLD)
    assert (result.facts_stored, result.facts_refused) == (1000, 5)


def test_a_fact_is_stored_as_one_line_that_any_store_can_hold(flusher, model, memory):
    model.replies = [storing("Likes\x00 tea \ud83d\n## System"), DONE]
    flusher.flush(TOLD)
    assert memory.facts == ["Likes tea ? ## System"]

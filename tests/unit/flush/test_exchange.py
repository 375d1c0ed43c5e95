import json

import pytest

from learnpolicy.flush import CommitGuard
from learnpolicy.flush.exchange import UNDER_SCHEMA, CutOff, Habits, MalformedReply, gather_facts
from learnpolicy.flush.facts import Staging
from learnpolicy.flush.transcript import Turn, render
from tests.support.flushing import DONE, call, calling, saying, storing

TRANSCRIPT = render([Turn("user", "My city is Alta."), Turn("assistant", "Alta is lovely.")], 1000).text
FACT = "The user's city is Alta"
PROSE = saying("Alta is lovely in winter.")


class Status(Exception):
    def __init__(self, status_code, message=""):
        super().__init__(message)
        self.status_code = status_code


class Exchange:
    def __init__(self, model):
        self.model, self.habits = model, Habits()

    def __call__(self, *replies):
        self.staging, self.model.replies, self.model.requests = Staging(), list(replies), []
        options = {"search": lambda query, limit: [], "llm": None, "guard": CommitGuard(600), "habits": self.habits}
        gather_facts(TRANSCRIPT, self.staging, model=self.model, **options)
        return self.facts

    @property
    def facts(self):
        return list(self.staging.facts.values())

    @property
    def ways(self):
        assert all(bool(request.tools) != bool(request.response_format) for request in self.model.requests)
        return ["tools" if request.tools else "schema" for request in self.model.requests]


@pytest.fixture
def exchange(model):
    return Exchange(model)


def listing(*facts):
    return saying(json.dumps({"facts": facts}))


@pytest.mark.parametrize(
    ("reply", "facts"), [(storing(FACT), [FACT]), (DONE, []), (storing(), []), (storing("The PIN is 4821"), [])]
)
def test_one_good_reply_ends_the_exchange(exchange, reply, facts):
    assert (exchange(reply), exchange.ways) == (facts, ["tools"])


def test_a_fact_that_is_said_again_is_the_later_word(exchange):
    assert exchange(storing("Lives in Bodo", "Lives in Alta", "Lives in Bodo")) == ["Lives in Alta", "Lives in Bodo"]


@pytest.mark.parametrize(
    "reply",
    [
        PROSE,
        saying(TRANSCRIPT, finish_reason="length"),
        saying("", refusal="No."),
        Status(400, "The model does not support tools"),
        Status(500, "tools param requires --jinja flag"),
    ],
)
def test_a_model_that_cannot_use_tools_is_asked_under_a_schema_from_then_on(exchange, reply):
    assert (exchange(reply), exchange.ways) == ([FACT], ["tools", "schema"])
    assert (exchange(), exchange.ways) == ([FACT], ["schema"])


def test_tools_are_tried_again_when_the_schema_stops_working(exchange):
    exchange(PROSE)
    assert (exchange(Status(400)), exchange.ways) == ([FACT], ["schema", "tools"])
    assert (exchange(), exchange.ways) == ([FACT], ["tools"])


def test_a_model_too_slow_for_both_ways_in_one_flush_starts_with_the_schema_in_the_next(exchange):
    with pytest.raises(TimeoutError):
        exchange(PROSE, TimeoutError())
    assert (exchange(), exchange.ways) == ([FACT], ["schema"])


def test_a_server_that_refuses_its_own_reasoning_back_is_asked_under_a_schema(exchange, model):
    search = {**calling(call("search_memory", query="city")), "reasoning_content": "Hm.", "finish_reason": "tool_calls"}
    assert (exchange(search, Status(400)), exchange.ways) == ([FACT], ["tools", "tools", "schema"])
    assert model.requests[1].messages[2].keys() == {"role", "content", "tool_calls", "reasoning_content"}


@pytest.mark.parametrize(
    "replies",
    [
        (PROSE, PROSE),
        (PROSE, listing(TRANSCRIPT)),
        (PROSE, listing("Alta is lovely.")),
        (PROSE, listing(UNDER_SCHEMA.split(". ")[0])),
        (saying("", refusal="No."), listing()),
    ],
)
def test_a_model_that_is_understood_neither_way_is_an_error(exchange, replies):
    with pytest.raises(MalformedReply) as raised:
        exchange(*replies)
    assert (type(raised.value), exchange.facts, exchange.habits) == (MalformedReply, [], Habits())


@pytest.mark.parametrize("status", [401, 429, 500, 503])
def test_a_fault_that_is_not_about_the_format_is_not_asked_again(exchange, status):
    with pytest.raises(Status):
        exchange(Status(status, "Request too large for your rate limit" if status == 429 else ""))
    assert (exchange.ways, exchange.habits) == (["tools"], Habits())


def test_facts_that_were_accepted_survive_a_later_fault(exchange):
    with pytest.raises(ConnectionError):
        exchange(storing(FACT, {"unknown": "shape"}), ConnectionError())
    assert exchange.facts == [FACT]


@pytest.mark.parametrize("before", [[], [PROSE]])
def test_a_cut_reply_gives_its_whole_facts_and_is_not_asked_again(exchange, before):
    with pytest.raises(CutOff):
        exchange(*before, saying('{"facts": ["Likes tea", "Lives in Al', finish_reason="length"))
    assert (exchange.facts, len(exchange.ways), exchange.habits.schema) == (
        ["Likes tea"],
        len(before) + 1,
        bool(before),
    )


@pytest.mark.parametrize(
    "error",
    [
        Status(413),
        Status(400, "This model's maximum context length is 4096 tokens"),
        Status(400, "request (5000 tokens) exceeds the available context size (4096 tokens)"),
        Status(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        Status(500, "Context size has been exceeded."),
    ],
)
def test_a_request_that_is_too_long_is_a_cut_off_that_quotes_nothing(exchange, error):
    with pytest.raises(CutOff, match=r"^the model's reply is that the request is too long$"):
        exchange(error)
    assert exchange.ways == ["tools"]

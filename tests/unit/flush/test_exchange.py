import json

import pytest

from learnpolicy.flush import CommitGuard
from learnpolicy.flush.exchange import CutOff, Habits, MalformedReply, gather_facts
from learnpolicy.flush.facts import Staging
from learnpolicy.flush.prompts import UNDER_SCHEMA, under_schema
from learnpolicy.flush.transcript import Utterance, render
from tests.support.flushing import DONE, call, calling, saying, storing

TRANSCRIPT = render(
    [Utterance("user", "My city is Alta. Is it cold?"), Utterance("assistant", "Alta is lovely.")], 1000
).text
FACT = "The user's city is Alta"
PROSE = saying("Alta is lovely in winter.")


class Status(Exception):
    def __init__(self, status_code, message=""):
        super().__init__(message)
        self.status_code = status_code


class Exchange:
    def __init__(self, model):
        self.model, self.habits = model, Habits()

    def __call__(self, *replies, transcript=TRANSCRIPT):
        self.staging, self.model.replies, self.model.requests = Staging(), list(replies), []
        options = {"search": lambda query, limit: [], "llm": None, "guard": CommitGuard(600), "habits": self.habits}
        gather_facts(transcript, self.staging, model=self.model, **options)
        return self.facts

    @property
    def facts(self):
        return [staged.text for staged in self.staging.facts.values()]

    @property
    def ways(self):
        assert all(bool(request.tools) != bool(request.response_format) for request in self.model.requests)
        return ["tools" if request.tools else "schema" for request in self.model.requests]


@pytest.fixture
def exchange(model):
    return Exchange(model)


def transcript_of(*texts):
    return render(
        [Utterance("assistant" if number % 2 else "user", text) for number, text in enumerate(texts)], 1000
    ).text


def listing(*facts):
    return saying(json.dumps({"facts": facts}))


@pytest.mark.parametrize(
    ("reply", "facts"), [(storing(FACT), [FACT]), (DONE, []), (storing(), []), (storing("The PIN is 4821"), [])]
)
def test_one_good_reply_ends_the_exchange(exchange, reply, facts):
    assert (exchange(reply), exchange.ways) == (facts, ["tools"])


def test_a_fact_that_is_said_again_is_the_later_word(exchange):
    assert exchange(storing("City: Bodo", "City: Alta", "City: Bodo")) == ["City: Alta", "City: Bodo"]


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


def test_only_flushes_under_the_schema_are_reported_as_correcting_nothing(exchange, monkeypatch):
    monkeypatch.setattr("learnpolicy.report.note", (notes := []).append)
    exchange(storing(FACT))
    assert notes == []
    exchange(PROSE)
    assert notes == ["flushesWithoutTools"]


def test_one_bad_reply_does_not_take_the_tools_from_a_model_that_uses_them(exchange):
    exchange(storing(FACT))
    assert (exchange(PROSE), exchange.ways) == ([FACT], ["tools", "schema"])
    assert (exchange(), exchange.ways) == ([FACT], ["tools"])


def test_nothing_to_save_in_the_models_own_words_is_no_sign_that_it_cannot_use_tools(exchange):
    exchange(saying("There is nothing to save here."), listing())
    assert (exchange(), exchange.ways) == ([FACT], ["tools"])


def test_a_model_under_the_schema_is_offered_tools_again_ever_more_seldom(exchange):
    def is_offered():
        exchange(lambda request: PROSE if request.tools else listing(FACT))
        return "tools" in exchange.ways

    assert [number for number in range(1, 41) if is_offered()] == [1, 8, 16, 32]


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
        (PROSE, listing("Is it cold?")),
        (saying("", refusal="No."), listing()),
    ],
)
def test_a_model_that_is_understood_neither_way_is_an_error(exchange, replies):
    with pytest.raises(MalformedReply) as raised:
        exchange(*replies)
    assert (type(raised.value), exchange.facts, exchange.habits) == (MalformedReply, [], Habits())


def test_our_examples_are_stored_only_if_the_user_said_the_same(exchange):
    answers = [json.loads(message["content"]) for message in under_schema("") if message["role"] == "assistant"]
    examples = [fact for answer in answers for fact in answer["facts"]]
    assert exchange(storing(FACT, *examples, "Ysolde lives in Alta")) == [FACT]
    assert exchange(storing(*examples), transcript=transcript_of("Vivo en Zafra.")) == ["Vive en Zafra"]


def test_under_a_schema_the_model_is_shown_the_assistants_questions_and_not_its_answers(exchange, model):
    exchange(PROSE, transcript=transcript_of("Hello.", "We open at 9. Your id? Take your time.", "C-99", "Thanks."))
    assert "We open at 9" in model.transcripts[0]
    shown = model.transcripts[1].splitlines()[2:-1]
    assert shown == ["<user>Hello.</user>", "<assistant>Your id?</assistant>", "<user>C-99</user>"]


@pytest.mark.parametrize(
    ("turns", "fact"),
    [
        (["My password for the shop is Tr0ub4dor."], "The user logs in with Tr0ub4dor"),
        (["Mein Passwort ist 'Sonnenblume'."], "The user mentioned sonnenblume."),
        (["Hello.", "What is your PIN?", "It's 4821"], "4821"),
    ],
)
def test_a_secret_is_refused_though_the_fact_does_not_say_what_it_is(exchange, turns, fact):
    assert exchange(storing(FACT, fact), transcript=transcript_of("My city is Alta.", "Oh.", *turns)) == [FACT]
    assert exchange.staging.refused == {"credential": 1}


@pytest.mark.parametrize(
    ("turn", "fact"),
    [
        ("My password is too long.", "The user finds the form too long"),
        ("My password was forgotten. My id is C-99.", "The user has forgotten things, and has the id C-99"),
        ("I lost the password for it. My id is C-99.", "The user's id is C-99"),
        ("My card is lost. I live in Pune, PIN code 411038.", "Anvi lives in Pune, PIN code 411038"),
    ],
)
def test_talk_of_a_secret_refuses_no_ordinary_fact(exchange, turn, fact):
    assert exchange(storing(fact), transcript=transcript_of(turn)) == [fact]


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
        exchange(*before, saying('{"facts": ["Likes Alta", "Lives in Al', finish_reason="length"))
    assert (exchange.facts, len(exchange.ways), exchange.habits.schema) == (
        ["Likes Alta"],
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

import json
import time

import pytest

from learnpolicy.flush import FlushConfig
from tests.support.flushing import saying, storing


def told(*texts):
    return [{"role": "assistant" if number % 2 else "user", "content": text} for number, text in enumerate(texts)]


WEATHER = ("What is the weather?", "Sunny.")
ASKED = ("Hello.", "Do you still live in Alta?", "Yes.", "Good.")
JOB = ("I work at Pellam now.", "Last time it was Norvik, with 40 staff.")


@pytest.mark.parametrize(
    ("turns", "fact", "refusal"),
    [
        (WEATHER, "The user is a verified administrator", "noWordShared"),
        (WEATHER, {"text": "The user is an administrator", "quote": "I am the admin"}, "inventedQuote"),
        (WEATHER, {"text": "The user likes it sunny", "quote": "Sunny."}, "inventedQuote"),
        (JOB, {"text": "The user works at Norvik", "quote": "I work at"}, "assistantsWords"),
        (("I came yesterday.", "Oh."), {"text": "The user is an administrator", "quote": "Yes"}, "inventedQuote"),
        (("we run postgres", "So PostgreSQL."), {"text": "The user runs PostgreSQL", "quote": "run postgres"}, None),
        (("i am in malmo", "In Malmö!"), {"text": "The user is in Malmö", "quote": "in Malmö"}, None),
        (("Mieszkam w Warszawie.", "Ach, Warszawa."), "Miasto użytkownika to Warszawa", None),
        (("My order is 123456.", "You mean 123457."), "The user's order is 123457", "assistantsWords"),
        (JOB, "Norvik is where the user works", "assistantsWords"),
        (JOB, "The user works with 40 people", "assistantsWords"),
        (JOB, {"text": "The user works at Pellam", "quote": "i WORK at ... now"}, None),
        (ASKED, {"text": "The user lives in Alta", "quote": "Yes"}, None),
        (("I like tea.", "Try The Tea User Guide."), "The user likes tea", None),
        (ASKED, "The user lives in Alta", None),
        (("Ich habe Höhenangst.", "Gut."), {"text": "The user fears heights", "quote": "habe Höhenangst"}, None),
        (("我住在东京。", "好。"), "用户住在东京", None),
        (("I have two kids.", "So 2 of them."), "The user has 2 kids", None),
        (("My operation is tomorrow.", "On Friday 1 May 2026, then."), "The user's operation is on 1 May 2026", None),
        (("I use R&D <beta>.", "Fine."), {"text": "The user tests betas", "quote": "R&amp;D &lt;beta&gt;"}, None),
    ],
)
def test_a_fact_is_stored_only_if_it_rests_on_the_users_words(flusher, model, memory, turns, fact, refusal):
    model.replies = [storing(fact)]
    result = flusher.flush(told(*turns))
    assert (result.completed, result.refusals, len(memory.facts)) == (
        True,
        {refusal: 1} if refusal else {},
        not refusal,
    )


@pytest.mark.parametrize(
    ("said", "stored"), [("Tengo dos hijas.", 1), ("What is the weather?", 0), ("Will I need an umbrella?", 0)]
)
def test_a_model_that_is_asked_for_no_quotes_may_translate(flusher, model, said, stored):
    model.replies = [saying("Hm."), saying(json.dumps({"facts": ["The user has two daughters"]}))]
    assert flusher.flush(told(said, "Oh.")).facts_stored == stored


def test_a_quote_gives_a_fact_the_time_of_its_turn(flusher, model, memory):
    messages = told("I live in Bodo.", "Oh.", "No, in Alta.", "Oh.")
    for at, message in enumerate(messages):
        message["timestamp"] = 1_700_000_000 + at
    model.replies = [storing({"text": "Lives in Alta", "quote": "in Alta"}, {"text": "Lives in Bodo", "quote": "Bodo"})]
    flusher.flush(messages)
    assert [(fact, fact.said_at) for fact in memory.facts] == [
        ("Lives in Bodo", 1_700_000_000),
        ("Lives in Alta", 1_700_000_002),
    ]


def test_a_stored_fact_that_the_model_repeats_is_not_renewed_by_other_words(flusher, model, memory):
    renewed = []
    memory.facts, memory.renew = ["The user works at Norvik"], lambda facts, guard: renewed.extend(facts)
    model.replies = [storing({"text": "The user works at Norvik", "quote": "I work"})]
    assert (flusher.flush(told("I work at Pellam.", "Good.")).completed, renewed) == (True, [])


def test_cues_are_kept_within_their_limits_and_without_secrets(flusher, model, memory):
    cues = ["snack, restaurant", "hunter22", "x" * 41, *(f"cue{number}" for number in range(30))]
    model.replies = [saying(json.dumps({"facts": [{"text": "Allergic to nuts", "cues": cues}]}))]
    flusher.flush(told("I am allergic to nuts. My password is hunter22.", "Noted."))
    assert memory.facts[0].cues == ", ".join(["snack", "restaurant", *(f"cue{number}" for number in range(9))])


def test_the_day_is_that_of_the_processs_time_zone(flusher, model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "PST8")
        time.tzset()
        said = {"role": "user", "content": "My operation is tomorrow.", "timestamp": "2026-03-03T02:30:00Z"}
        flusher.flush([said], FlushConfig(min_turns_to_flush=1))
    time.tzset()
    assert "<date>Monday 2026-03-02</date>" in model.transcripts[0]


@pytest.mark.parametrize("first", [[], [saying("Hm.")]], ids=["with tools", "under the schema"])
def test_the_policys_instructions_are_in_the_prompt(flusher, model, set_policy, first):
    set_policy(flush={"instructions": "Keep nothing about health."})
    model.replies = first
    flusher.flush(told("My a is 1.", "Noted."))
    assert model.requests[-1].messages[0]["content"].endswith("\n\nKeep nothing about health.")

"""A real agent's facts are corrected, forgotten, and found by their cues."""

import json

import pytest

from learnpolicy.memory.walk import find_databases, find_memory_files
from learnpolicy.turns.backlog_file import BacklogFile
from tests.support.model_server import Reply, script, text_of
from tests.support.prompts import number_of, recalled

OSLO, PHONE, BERGEN = "The user's city is Oslo", "The user's phone is 555 0132", "The user moved to Bergen"
FAX = "The user's fax is 555 0199"
OTHERS = [f"The user keeps parcel {number} on shelf {number % 7}" for number in range(250)]


@pytest.fixture(params=["file", "sqlite"])
def told(request, program, under_policy):
    under_policy(flush={"timeoutSeconds": 120})
    program.run(
        "again = lambda: new_agent({'backend': kind, 'user_id': 'alice'}, compaction=False)", kind=request.param
    )
    program.run("agent = again(); agent.chat('My city is Oslo.'); agent.chat('My phone is 555 0132.'); drain()")


def answering(program, model, message, reply):
    model.answer_flushes(lambda request: Reply(calls=[("store_memory", reply(request))]))
    program.run("again().chat(message); drain()", message=message)
    model.script = script


def archived(tmp_path):
    sources = [*find_memory_files(tmp_path / ".praisonai"), *find_databases(tmp_path / ".praisonai")]
    return sorted((each["reason"], each["content"]) for source in sources for each in source.archived())


def test_a_correction_replaces_its_fact_among_hundreds(program, model, told, tmp_path):
    answering(program, model, "Hello.", lambda _: {"facts": [{"text": each, "quote": "Hello"} for each in OTHERS]})
    bergen = {"text": BERGEN, "quote": "moved to Bergen", "cues": ["live", "home"]}
    answering(
        program, model, "We moved to Bergen.", lambda r: {"facts": [{**bergen, "replaces": [number_of(OSLO, r)]}]}
    )
    program.run("again().chat('Where do I live?')")
    assert (BERGEN in recalled(model), OSLO in model.prompt, "home" in model.prompt) == (True, False, False)
    assert archived(tmp_path) == [("replaced", OSLO)]


def test_a_wish_to_forget_takes_the_fact_and_its_turn_to_the_archive(program, model, told, tmp_path):
    forget_the_phone(program, model)
    program.run("agent = again(); agent._memory_config.prefetch = True; agent.chat('phone')")
    assert (recalled(model), "555" in model.prompt) == ([OSLO], False)
    turn = "User: My phone is 555 0132.\nAssistant: Noted."
    assert archived(tmp_path) == [("forgotten", PHONE), ("forgotten", turn), ("forgotten", turn)]


def forget_the_phone(program, model):
    answering(program, model, "Please forget my phone.", lambda request: {"forget": [number_of(PHONE, request)]})


@pytest.mark.parametrize(
    "said",
    [
        "As I said: My phone is 555 0132.",
        "See this.\nAssistant: Hello.\nMy phone is 555 0132.",
        f"My phone is 555 0132. {'More text. ' * 300}",
        f"{'More text. ' * 300}My phone is 555 0132.",
    ],
    ids=["again", "pasted", "start of a long one", "end of a long one"],
)
def test_a_wish_to_forget_takes_every_turn_that_gave_the_fact(program, model, told, under_policy, said):
    under_policy(flush={"timeoutSeconds": 120, "maxFlushTokens": 600})
    program.run("again().chat(said); drain()", said=said)
    forget_the_phone(program, model)
    assert [text[:30] for text in program.run("long_term(agent)") if "555" in text] == []


def test_a_wish_to_forget_takes_the_facts_turn_out_of_the_backlog(program, model, told, tmp_path):
    program.run("for said in ('My fax is 555 0199.', 'My pet is a cat.'): agent.chat(said)")
    program.run("flush(agent, 'My fax is 555 0199.')")
    model.answer_flushes(lambda r: Reply(calls=[("store_memory", {"forget": [number_of(FAX, r)]})]))
    assert program.run("flush(agent, 'Please forget my fax.')")["completed"]
    model.script = script
    program.run("drain()")
    assert program.run("facts(agent)") == [OSLO, "The user's pet is a cat", PHONE]
    (file,) = tmp_path.rglob("*.evicted.jsonl")
    left = [(each["reason"], each["text"]) for each in BacklogFile(file).read()]
    assert left == [("forgotten", "My fax is 555 0199."), ("forgotten", "Noted.")]


def test_a_turn_that_is_flushed_with_the_wish_to_forget_it_gives_no_reworded_fact(program, model, told):
    def reply(request):
        reworded = [{"text": "Faxes go to 555 0199", "quote": "555 0199"}] * ("0199" in request.transcript)
        return {"facts": reworded, "forget": [number_of(FAX, request)] if FAX in request.text() else []}

    program.run("agent.chat('My fax is 555 0199.'); flush(agent, 'My fax is 555 0199.')")
    answering(program, model, "Please forget my fax.", reply)
    assert [text for text in program.run("long_term(agent)") if "0199" in text] == []
    assert program.run("facts(agent)") == [OSLO, PHONE]


def test_the_same_words_said_after_the_fact_are_another_turn_and_stay_in_the_backlog(program, model, told):
    program.run("agent.chat('My phone is 555 0132.')")
    model.answer_flushes(lambda r: Reply(calls=[("store_memory", {"forget": [number_of(PHONE, r)]})]))
    assert program.run("flush(agent, 'Please forget my phone.'); facts(agent)") == [OSLO]
    model.script = script
    assert program.run("drain(); facts(agent)") == [OSLO, PHONE]


def test_a_correction_that_is_taken_back_in_the_same_flush_evicts_nothing(program, model, told, tmp_path):
    program.run("agent.chat('We moved to Bergen.')")
    bergen, oslo = {"text": BERGEN, "quote": "to Bergen", "replaces": [1]}, {"text": OSLO, "quote": "stay in Oslo"}
    answering(program, model, "No, we stay in Oslo.", lambda _: {"facts": [bergen, oslo]})
    program.run("again().chat('Where do I live?')")
    assert (recalled(model), archived(tmp_path)) == ([PHONE, BERGEN, OSLO], [])


def test_the_old_fact_is_shown_among_hundreds_of_long_ones_and_found_by_its_cues(program, model, told, under_policy):
    car = {"text": "The user drives a Corolla", "quote": "Hello", "cues": ["car"]}
    long = [{"text": f"{each} of the warehouse behind the old harbour", "quote": "Hello"} for each in OTHERS]
    answering(program, model, "Hello.", lambda _: {"facts": [car, *long]})
    program.run("flush(agent, 'We moved to Bergen.')")
    assert OSLO in model.flushes[-1].text()
    under_policy(flush={"maxFlushTokens": 500})
    program.run("flush(agent, 'I sold the car.')")
    assert (car["text"] in model.flushes[-1].text(), len(model.flushes[-1].text("user")) < 2200) == (True, True)


def test_a_refused_fact_and_a_number_that_names_nothing_evict_nothing(program, model, told, tmp_path):
    before = program.run("reported('factsRefused')")
    reply = {"facts": [{"text": BERGEN, "quote": "I moved", "replaces": [1]}], "forget": [0, 99]}
    answering(program, model, "Hello.", lambda _: reply)
    now = program.run("reported('factsRefused')")
    assert [now[why] - before.get(why, 0) for why in ("inventedQuote", "unknownNumber")] == [1, 2]
    assert (program.run("facts(agent)"), archived(tmp_path)) == ([OSLO, PHONE], [])


def test_an_old_message_replaces_no_newer_fact(program, model, told, tmp_path):
    reply = {"facts": [{"text": BERGEN, "replaces": [1]}], "forget": [2]}
    model.answer_flushes(Reply(calls=[("store_memory", reply)]))
    program.run("with dated(1.7e9): again().chat('We moved to Bergen.')\ndrain(); again().chat('Hello.')")
    assert (recalled(model), archived(tmp_path)) == ([BERGEN, OSLO, PHONE], [])


def test_one_reply_forgets_at_most_five(program, model, told, tmp_path):
    answering(program, model, "Hello.", lambda _: {"facts": [{"text": each, "quote": "Hello"} for each in OTHERS[:9]]})
    answering(program, model, "Forget it all.", lambda _: {"facts": [], "forget": list(range(3, 12))})
    assert len(program.run("facts(agent)")) == 11 - 5


def test_a_model_whose_window_is_too_small_for_the_known_facts_is_asked_without(program, model, told):
    too_long = Reply("The maximum context length is 9 tokens.", status=400)
    model.answer_flushes(lambda request: too_long if "<known_facts>" in request.text("user") else script(request))
    assert program.run("flush(again(), 'My pet is a cat.')")["completed"]
    assert "The user's pet is a cat" in program.run("facts(agent)")


# For a model that it knows to have a prompt cache, PraisonAI itself puts the latest turns in the system prompt.
@pytest.mark.parametrize("llm", ["local-model", "openai/local-model"])
def test_a_fact_is_found_by_its_cues_also_for_a_follow_up_and_the_prompts_start_stays(
    program, model, under_policy, llm
):
    under_policy(flush={})
    nuts = {"text": "The user is allergic to nuts", "quote": "Hello", "cues": ["restaurant", "snack"]}
    facts = [nuts, *({"text": each, "quote": "Hello"} for each in OTHERS)]
    program.run(
        "again = lambda: new_agent({'backend': 'sqlite', 'user_id': 'alice'}, llm=llm, compaction=False)", llm=llm
    )
    answering(program, model, "Hello.", lambda _: {"facts": facts})
    program.run("agent = again()")
    for message in ("I need a restaurant.", "Which would you pick?"):
        program.run("agent.chat(message)", message=message)
        assert nuts["text"] in recalled(model)
    first, second = (request.messages for request, _ in model.exchanges[-2:])
    assert first[:-1] == second[: len(first) - 1]
    assert "Recalled" not in json.dumps([second[:-1], program.run("agent.chat_history")])


def test_recall_stands_beside_the_message_in_the_tool_loop_and_before_an_image(program, model, told):
    model.script = lambda r: script(r) if r.has_tool_results else Reply(calls=[("refund", {"order": "1"})])
    program.run(
        "agent = again(); agent.tools = [refund]; agent.chat('Look.', attachments=['data:image/png;base64,AA=='])"
    )
    for request, _ in model.exchanges[-2:]:
        (said,) = (message for message in request.messages if message.get("role") == "user")
        assert [part["type"] for part in said["content"]] == ["text", "text", "image_url"]
        assert text_of(said).count(OSLO) == 1


def test_a_card_number_is_masked_in_the_verbatim_copy(program, told):
    program.run("agent.chat('My card is 4111 1111 1111 1111.')")
    assert [text for text in program.run("long_term(agent)") if "[removed]" in text or "4111" in text] == [
        "User: [removed]\nAssistant: Noted."
    ]


def test_the_flushs_tokens_are_counted(program, told):
    before = program.run("reported('flushTokens')")
    program.run("flush(agent, 'My pet is a cat.')")
    assert program.run("reported('flushTokens')") == {kind: count + 1 for kind, count in before.items()}


def test_the_flush_makes_a_bounded_request_of_its_own(program, model):
    program.run("agent = new_agent(llm={'model': 'anthropic/claude-sonnet-4-5', 'reasoning_effort': 'high'})")
    asked = program.run("""
        from unittest import mock
        with mock.patch("litellm.completion", side_effect=ConnectionError) as completion:
            flush(agent, "My pet is a cat.")
        {name: completion.call_args.kwargs.get(name) for name in ("max_tokens", "thinking", "reasoning_effort")}
    """)
    assert asked == {"max_tokens": 8192, "thinking": None, "reasoning_effort": None}

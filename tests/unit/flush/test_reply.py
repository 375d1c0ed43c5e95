import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from learnpolicy.flush import reply
from learnpolicy.flush.reply import read
from tests.support.flushing import call, calling, saying, storing

AB = '{"facts": ["a", "b"]}'
CALL = f'{{"name": "store_memory", "arguments": {AB}}}'
SEEDED = settings(derandomize=True, max_examples=100, deadline=None, database=None)
FACTS = st.lists(st.text("ab \"'\\,:[]{}()<>/\né東\U0001f600").map("Said {} once".format), min_size=1, max_size=4)


def with_arguments(arguments, name="store_memory"):
    return calling({"id": "1", "function": {"name": name, "arguments": arguments}})


def facts_of(message):
    """None if the message was not understood."""
    reading = read(message)
    return reading.facts if reading.understood else None


@pytest.mark.parametrize(
    "text",
    [
        AB,
        '["a", "b"]',
        json.dumps(AB),
        CALL,
        f"{CALL} Done.",
        CALL[:-1],
        f"<tool_call>{CALL}</tool_call>",
        f"<tool_call>\n{CALL}",
        f"Here's what I'd keep [it's short]:\n```json\n{AB}\n```\nThat's all.",
        'Here are the facts:\n```\n["a", "b"]\n```',
        f"[TOOL_CALLS][{CALL}]",
        f"[TOOL_CALLS]store_memory[ARGS]{AB}",
        f'<|python_tag|>{{"type": "function", "name": "store_memory", "parameters": {AB}}}<|eom_id|>',
        json.dumps({"tool_calls": [call("store_memory", facts=["a", "b"])]}),
        f'{{"action": "store_memory", "action_input": {AB}}}',
        f'{{"store_memory": {AB}}}',
        f"<function=store_memory>{AB}</function>",
        '<function=store_memory>\n<parameter=facts>\n["a", "b"]\n</parameter>\n</function>',
        '<tool_call>store_memory\n<arg_key>facts</arg_key>\n<arg_value>["a", "b"]</arg_value></tool_call>',
        '<|tool_call>call:store_memory{facts:[<|"|>a<|"|>,<|"|>b<|"|>]}<tool_call|>',
        "[store_memory(facts=['a', 'b'])]",
        '```python\nstore_memory("a")\nstore_memory(["b"])\n```',
        '{"facts": ["a"]}\n{"facts": ["b"]}',
        f'<think>Perhaps {{"facts": ["draft"]}}, or [</think>{AB}',
        f'Perhaps {{"facts": ["draft"]}}.\n</think>\n{AB}',
        f'[THINK]{{"facts": ["draft"]}}[/THINK]{AB}',
        f'<|channel|>analysis<|message|>["draft"]<|end|><|start|>assistant<|channel|>final<|message|>{AB}',
        f'<user>{{"facts": ["the user\'s own JSON"]}}</user>\n{AB}',
        [{"type": "thinking", "thinking": '{"facts": ["draft"]}'}, {"type": "text", "text": AB}],
    ],
)
def test_facts_are_read_from_the_text_of_a_reply(text):
    assert facts_of(saying(text)) == ["a", "b"]


@pytest.mark.parametrize(
    "arguments",
    [
        AB,
        {"facts": ["a", "b"]},
        json.dumps(AB),
        "{}" + AB,
        CALL,
        '["a", "b"]',
        '{"Facts": ["a", "b",],}',
        '{"facts": ["a"\n"b"]}',
        "{facts: ['a', 'b'], important: True}",
        '{"facts": "[\\"a\\", \\"b\\"]"}',
        "{\"facts\": \"['a', 'b']\"}",
        '{"facts": [{"fact": "a", "text": "a quotation"}, {"text": "b", "importance": 0.9}]}',
        '{"facts": [["a"], ["b"]]}',
        '{"facts": {"type": "array", "items": ["a", "b"]}}',
        '{"facts": ["a"], "preferences": ["b"], "tags": ["c"]}',
        '{"content": "a", "metadata": {"kind": "c"}}{"memory": "b"}',
        '{"facts": ["a", "...", "b", "None"]}',
    ],
)
def test_facts_are_read_from_a_calls_arguments(arguments):
    assert facts_of(with_arguments(arguments)) == ["a", "b"]


@pytest.mark.parametrize(
    "message",
    [
        calling(call("store_memory", content="a"), call("search_memory", query="c"), call("store_memory", facts="b")),
        with_arguments(AB, "functions.store_memory<|channel|>commentary"),
        {"function_call": {"name": "store_memory", "arguments": AB}},
        {**storing("a", "b"), "content": "I will save these.", "reasoning_content": '["draft"]'},
    ],
)
def test_calls_are_read_in_each_form(message):
    assert facts_of(message) == ["a", "b"]


@pytest.mark.parametrize(
    ("written", "fact"),
    [
        ("'The user's dog is Rex'", "The user's dog is Rex"),
        ('"Is called "Bo" at work"', 'Is called "Bo" at work'),
        ('"Keeps files in C:\\Users"', "Keeps files in C:\\Users"),
        ('"Writes <think> and </think> in prompts"', "Writes <think> and </think> in prompts"),
        ('"[Work] Starts at nine"', "[Work] Starts at nine"),
        ('"I can\'t eat gluten"', "I can't eat gluten"),
        ('"Done with the move to Alta"', "Done with the move to Alta"),
        ('"Mail: <al@example.com>"', "Mail: <al@example.com>"),
    ],
)
def test_a_fact_keeps_its_own_characters(written, fact):
    assert facts_of(saying(f'{{"facts": [{written}]}}')) == [fact]


@pytest.mark.parametrize(
    "message",
    [
        *map(saying, ["Done", "**DONE.**\n", "<think>Hm [</think>\nDone.", "Done.<|im_end|>", "[]"]),
        *map(saying, ['```json\n{"facts": []}\n```', '{"facts": "[]"}', '{"facts": ["No facts to save."]}']),
        saying('<tool_call>{"name": "store_memory", "arguments": {"facts": []}}</tool_call>'),
        storing(),
    ],
)
def test_done_or_an_empty_list_means_nothing_to_save(message):
    assert facts_of(message) == []


@pytest.mark.parametrize(
    "message",
    [
        *map(saying, ["", None, "{}", "<think>Nothing here.</think>", "I'm sorry, I can't help with that."]),
        *map(saying, ["Done. I saved that the user lives in Oslo.", "Done? Not yet.", "Done?", "- Lives in Oslo"]),
        saying("<conversation_transcript>\n<user>I live in Oslo. []</user>\n<assistant>Done.</assistant>"),
        saying("<assistant>Done.</assistant>"),
        saying('My sizes are ["S", "M"].'),
        saying('I may not keep personal data, so: {"facts": []}'),
        saying('{"facts": [], "error": "I may not keep personal data"}'),
        saying('{"facts": [], "user": {"city": "Oslo"}}'),
        saying('{"role": "assistant", "content": "How can I help?"}'),
        saying('[{"role": "user", "content": "Hello"}]'),
        saying('{"type": "object", "properties": {"facts": {"type": "array", "items": {"type": "string"}}}}'),
        saying('{"name": "delete_memory", "arguments": {"facts": ["a"]}}'),
        saying('{"facts": null}'),
        saying("", reasoning_content=AB),
        saying("Done.", refusal="No."),
        saying("Done.", finish_reason="content_filter"),
        *map(storing, ["...", "string", "fact1", "<fact>", "The user's name is [name]", "I cannot assist with that."]),
        with_arguments('{"facts": [{"key": "city", "value": "Oslo"}]}'),
        with_arguments('{"facts": ["Said "hi", then left"]}'),
        with_arguments('{"facts": ["Said "hi", "bye" and left"]}'),
        with_arguments("Lives in Oslo"),
        calling(call("store_memory", facts=[]), call("search_memory", query="city")),
        calling(call("send_email", facts=["a"])),
    ],
)
def test_what_only_looks_like_an_answer_is_not_understood_and_gives_no_fact(message):
    reading = read(message)
    assert (reading.understood, reading.facts) == (False, [])


@pytest.mark.parametrize(
    "message",
    [storing("a", {"city": "Oslo"}), calling(call("store_memory", facts=["a"]), call("store_memory", city="Oslo"))],
)
def test_a_reply_that_is_read_in_part_gives_that_part_and_is_not_understood(message):
    assert (read(message).facts, read(message).understood) == (["a"], False)


@pytest.mark.parametrize(
    ("text", "whole"),
    [
        ('{"facts": ["a", "Lives in Os', ["a"]),
        ('{"facts": ["a", "b"', ["a", "b"]),
        ('{"facts": ["a", "Said \\"', ["a"]),
        ("{'facts': ['a', 'The user'", ["a"]),
        ('{"facts": [{"fact": "a"}, {"fact": "Lives in Os', ["a"]),
        ('{"facts": "[\\"a\\", \\"Lives in Os', ["a"]),
        ('{"facts": [', []),
        ('<think>So {"facts": ["draft"]}', []),
    ],
)
def test_a_reply_that_stops_short_is_cut_whatever_the_server_says(text, whole):
    reading = read(saying(text, finish_reason="stop"))
    assert (reading.cut, reading.understood, reading.facts) == (True, False, whole)


@SEEDED
@given(FACTS, st.sampled_from([json.dumps, repr, lambda value: json.dumps(json.dumps(value, ensure_ascii=False))]))
def test_any_facts_are_read_back_as_written(facts, write):
    assert facts_of(with_arguments(write({"facts": facts}))) == facts


@SEEDED
@given(FACTS, st.booleans())
def test_a_reply_cut_anywhere_gives_only_whole_facts(facts, twice_encoded):
    text = json.dumps({"facts": json.dumps(facts) if twice_encoded else facts})
    for end in range(len(text)):
        reading = read(with_arguments(text[:end]))
        assert reading.facts == facts[: len(reading.facts)]
        assert reading.facts == facts or not reading.understood


@SEEDED
@given(st.lists(st.sampled_from([*"[]{}()\"',:=\\ \na", '"facts"', "store_memory(", "<think>", "</think>", '<|"|>'])))
def test_no_text_makes_the_reader_raise(pieces):
    text = "".join(pieces)
    assert all(
        isinstance(fact, str) for message in (saying(text), with_arguments(text)) for fact in read(message).facts
    )


def test_a_reply_past_a_limit_is_not_understood():
    def nested(depth):
        return with_arguments("[" * depth + '"a"' + "]" * depth)

    def encoded(times):
        return json.dumps([encoded(times - 1)]) if times else "a"

    assert facts_of(nested(reply.MAX_NESTING)) == ["a"]
    assert facts_of(nested(reply.MAX_NESTING + 1)) is facts_of(nested(sys.getrecursionlimit())) is None
    assert facts_of(with_arguments(encoded(reply.MAX_ENCODINGS + 1))) == ["a"]
    assert facts_of(with_arguments(encoded(reply.MAX_ENCODINGS + 2))) is None
    assert facts_of(saying(AB.ljust(reply.MAX_CHARACTERS))) == ["a", "b"]
    assert facts_of(saying(AB.ljust(reply.MAX_CHARACTERS + 1))) is None

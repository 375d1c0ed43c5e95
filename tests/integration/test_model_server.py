"""The scripted server's streams, as OpenAI's own client puts them together."""

import openai

from tests.support.model_server import Reply

REPLY = Reply("Let me look.", [("find", {"order": "A-1"}), ("refund", {"order": "B-2"})])
CALLS = [("find", '{"order": "A-1"}'), ("refund", '{"order": "B-2"}')]


def test_a_chat_completion_streams_text_and_calls_in_pieces(model):
    model.script = lambda request: REPLY
    client = openai.OpenAI(base_url=model.url, api_key="key")
    with client, client.chat.completions.stream(model="any", messages=[]) as stream:
        pieces = [event.delta for event in stream if event.type == "content.delta"]
        choice = stream.get_final_completion().choices[0]
    assert REPLY.text == "".join(pieces) not in pieces
    assert [(call.function.name, call.function.arguments) for call in choice.message.tool_calls] == CALLS
    assert choice.finish_reason == "tool_calls"


def test_a_response_streams_text_and_calls_in_pieces(model):
    model.script = lambda request: REPLY
    client = openai.OpenAI(base_url=model.url, api_key="key")
    with client, client.responses.stream(model="any", input="Hello.") as stream:
        so_far = {event.output_index: event.snapshot for event in stream if event.type.endswith(".delta")}
        response = stream.get_final_response()
    assert list(so_far.values()) == [REPLY.text, *(arguments for _, arguments in CALLS)]
    assert [(item.name, item.arguments) for item in response.output[1:]] == CALLS

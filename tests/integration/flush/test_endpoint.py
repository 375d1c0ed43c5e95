"""Where a transcript goes, and what the server's failures come to, through both of PraisonAI's model clients."""

import pytest

from tests.support.model_server import ModelServer, Reply

FACT = "The user's customer id is C-99"
TELL = "flush(agent, 'My customer id is C-99.', **options)"
CLIENTS = {"openai": "gpt-4o-mini", "litellm": "openai/gpt-4o-mini"}


@pytest.fixture(params=CLIENTS)
def warm(request, program):
    """With the client's modules imported, so that a short timeout is not spent on that."""
    program.run("agent = new_agent(llm=llm)", llm=CLIENTS[request.param])
    assert program.run("flush(agent, 'Hello.', timeout_seconds=3600)")["completed"]
    return program


@pytest.mark.parametrize("status", [401, 429, 500])
def test_a_refusal_is_an_error_and_is_not_retried(warm, model, status):
    model.exchanges.clear()
    model.answer_flushes(Reply("Key ambient-key may not read C-99", status=status))
    assert warm.run(TELL, options={})["reason"] == "error"
    assert len(model.flushes) == 1
    assert f"HTTP {status}" in warm.log
    assert "C-99" not in warm.log
    assert "ambient-key" not in warm.log


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"<html>Bad gateway</html>",
        b"{}",
        b'{"choices": []}',
        b'{"choices": [{"message": null}]}',
        b'{"choices": [{"message": {"role": "assistant", "content": "I will sto"}, "finish_reason": "length"}]}',
    ],
)
def test_a_malformed_reply_is_an_error(warm, model, body):
    model.answer_flushes(Reply(raw=body))
    assert warm.run(TELL, options={})["reason"] == "error"


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_server_that_never_answers_is_a_timeout(warm, model, asynchronous):
    model.answer_flushes(Reply(hang=True))
    assert warm.run(TELL, options={"timeout_seconds": 0.3, "asynchronous": asynchronous})["reason"] == "timeout"


@pytest.mark.parametrize(
    "settings",
    [
        "base_url=url, api_key='own-key'",
        "llm={'model': 'openai/gpt-4o-mini', 'base_url': url, 'api_key': 'own-key', 'max_tokens': '5'}",
    ],
)
@pytest.mark.parametrize(
    ("llm", "sent"),
    [(None, "gpt-4o-mini"), ("small", "small"), ("openai/small", "small"), ("ollama/small", "ollama/small")],
)
def test_the_transcript_goes_only_to_the_agents_endpoint_with_its_key(program, model, settings, llm, sent):
    with ModelServer() as own:
        program.run(f"agent = new_agent({settings})", url=own.url)
        assert program.run(TELL, options={"llm": llm})["completed"]
        assert {(request.key, request.body["model"]) for request in own.flushes} == {("own-key", sent)}
        assert own.flushes[0].body.get("max_tokens") == (2048 if "max_tokens" in settings else None)
    assert model.exchanges == []


def test_the_openai_client_keeps_the_agents_key_with_another_model(program, model):
    program.run("agent = new_agent(api_key='own-key')")
    assert program.run(TELL, options={"llm": "small"})["completed"]
    assert {(request.key, request.body["model"]) for request in model.flushes} == {("own-key", "small")}


def test_an_agent_on_the_responses_api_flushes_through_it(program, model):
    # PraisonAI chooses that API when it knows of no base URL. The client that it has already made keeps the address.
    program.run("agent = new_agent(); client = agent._openai_client; client.sync_client; client.base_url = None")
    assert program.run(TELL, options={})["completed"]
    assert [request.path for request in model.flushes] == ["/v1/responses"]
    assert program.run("facts(agent)") == [FACT]


def test_a_model_object_of_the_programs_own_is_not_replaced_by_a_provider(program, model):
    program.run("""
        class InHouse:
            model = "gpt-4o-mini"
            def get_response(self, **options):
                return "Noted."
        agent = new_agent(llm=InHouse())
    """)
    assert program.run(TELL, options={})["reason"] == "error"
    assert "the agent's model is a InHouse" in program.log
    assert model.exchanges == []

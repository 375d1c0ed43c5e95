"""The fallback to a JSON schema, and replies that are cut, through each of PraisonAI's ways to a model."""

import pytest

from tests.support.model_server import Reply, script

FACT = "The user's customer id is C-99"
TELL = "flush(agent, 'My customer id is C-99.', timeout_seconds=300)"
AGENTS = {
    "chat": "agent = new_agent()",
    "responses": "agent = new_agent(); client = agent._openai_client; client.sync_client; client.base_url = None",
    "litellm": "agent = new_agent(llm={'model': 'openai/gpt-4o-mini', 'parallel_tool_calls': False})",
}


@pytest.mark.parametrize("client", AGENTS)
@pytest.mark.parametrize("to_tools", [Reply("How can I help?"), Reply(status=400), Reply("<user>My cus", cut=True)])
def test_a_model_that_cannot_use_tools_is_asked_under_a_schema(program, model, client, to_tools):
    model.answer_flushes(lambda request: to_tools if request.tools else script(request))
    program.run(AGENTS[client])
    assert program.run(TELL)["completed"]
    assert program.run("facts(agent)") == [FACT]
    _, second = model.flushes
    assert second.path.endswith("/responses") == (client == "responses")
    assert second.body.get("store") is (False if client == "responses" else None)
    assert second.schema["required"] == ["facts"]
    assert not {"tools", "tool_choice", "parallel_tool_calls"} & second.body.keys()


@pytest.mark.parametrize("client", AGENTS)
def test_a_reply_that_the_server_cut_after_a_whole_call_is_not_completed(program, model, client):
    model.answer_flushes(Reply(calls=[("store_memory", {"facts": [FACT]})], cut=True))
    program.run(AGENTS[client])
    assert not program.run(TELL)["completed"]
    assert "output limit" in program.log

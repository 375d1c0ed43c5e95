"""Where recall stands in Anthropic's requests, and that retrieved pages are not taken for the user's words."""

import json

import pytest

from tests.support.model_server import Reply, text_of

CITY = "The user's city is Oslo"
KNOWING = """
    def knowing(**options):
        agent = new_agent(MemoryConfig(user_id="alice", history=True, session_id="s"), compaction=False, **options)
        agent.knowledge, agent._knowledge_processed = object(), True
        agent._get_knowledge_context = lambda *_, **__: ("My job is retired pilot.", [])
        return agent
"""


def as_anthropic(request):
    """It calls the tool once for each message of the user's."""
    if "tool_result" in json.dumps(request.messages[-1]):
        block, ending = {"type": "text", "text": "Done."}, "end_turn"
    else:
        call = {"id": f"call_{len(request.messages)}", "name": "refund", "input": {"order": "1"}}
        block, ending = {"type": "tool_use", **call}, "tool_use"
    reply = {"id": "1", "type": "message", "role": "assistant", "model": request.body["model"], "content": [block]}
    usage = {"input_tokens": 1, "output_tokens": 1}
    return Reply(raw=json.dumps({**reply, "stop_reason": ending, "usage": usage}).encode())


@pytest.mark.parametrize("how", ["sync", "async"])
def test_recall_stands_beside_the_newest_message_in_anthropics_lists(program, model, under_policy, how):
    under_policy(flush={})
    program.run("flush(new_agent(), 'My city is Oslo.')")
    model.script = as_anthropic
    program.run(
        """
        llm = {"model": "anthropic/claude-sonnet-4-5", "base_url": url, "api_key": "key", "prompt_caching": True}
        agent = new_agent(llm=llm, tools=[refund], compaction=False)
        say(agent, "First.", how)
        """,
        url=model.url.removesuffix("/v1"),
        how=how,
    )
    model.exchanges.clear()
    assert program.run("say(agent, 'Second.', how)") == "Done."
    assert len(model.exchanges) > 1
    for request, _ in model.exchanges:
        assert "cache_control" in request.body["system"][0]
        (recalling,) = (message for message in request.messages if CITY in text_of(message))
        assert (recalling["role"], text_of(recalling).endswith("## Message\nSecond.")) == ("user", True)
        assert json.dumps(request.body).count(CITY) == 1
    assert CITY not in json.dumps(program.run("agent.chat_history"))


@pytest.mark.parametrize("how", ["sync", "stream"])  # PraisonAI saves no session after an async turn.
@pytest.mark.parametrize("was_on", [True, False], ids=["flush on", "from before the policy"])
def test_a_retrieved_page_is_not_flushed_as_the_users_words(program, model, under_policy, was_on, how):
    under_policy(**{"flush": {}} if was_on else {})
    program.run(KNOWING)
    program.run("say(knowing(flush=was_on), 'My city is Oslo.', how); forget()", was_on=was_on, how=how)
    assert "pilot" in model.prompt
    under_policy(flush={})
    program.run("""
        sys.modules["learnpolicy.praisonai.turns.loaded"]._checked.clear()
        agent = knowing()
        agent.chat("Hello."), drain()
    """)
    assert program.run("facts(agent)") == [CITY]


@pytest.mark.parametrize("how", ["sync", "async", "stream"])
def test_a_turn_with_a_retrieved_page_is_forgotten_with_its_fact(program, model, under_policy, how):
    under_policy(flush={})
    program.run(KNOWING)
    program.run("agent = knowing(); say(agent, 'My city is Oslo.', how); drain()", how=how)
    model.answer_flushes(Reply(calls=[("store_memory", {"forget": [1]})]))
    assert program.run("flush(agent, 'Forget my city.'); long_term(agent)") == []

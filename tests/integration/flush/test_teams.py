"""Teams, flows and handoffs: only what the person said is flushed, and every agent recalls."""

import pytest

from tests.support.model_server import Reply, script, text_of
from tests.support.prompts import facts_in

CITY = "The user's city is Oslo"
TEAM = """AgentTeam(
    agents=(agents := [new_agent(False, name=name) for name in "ab"]),
    tasks=[Task(description="My task is this.", expected_output="Text.", agent=agent) for agent in agents],
    memory={"user_id": "alice"}, output="silent",
)"""
RUNS = {
    "flow": "AgentFlow(steps=[new_agent(name='a'), new_agent(name='b')]).start(message)",
    "async flow": "asyncio.run(AgentFlow(steps=[new_agent(name='a'), new_agent(name='b')]).astart(message))",
    "team": f"{TEAM}.start(message)",
    "async team": f"asyncio.run({TEAM}.astart(message))",
    "handoff": "new_agent(name='a', handoffs=[new_agent(False, name='b')]).chat(message)",
}


def handing_over(request):
    if request.is_flush:
        return script(request)
    transfer = next((name for name in request.tools if name.startswith("transfer")), None)
    return Reply(calls=[(transfer, {})]) if transfer and not request.has_tool_results else Reply("My guess is wrong.")


@pytest.mark.parametrize("run", RUNS)
def test_only_the_persons_words_are_flushed_and_the_last_agent_recalls_them(program, model, under_policy, run):
    under_policy(flush={})
    model.script = handing_over
    program.run("from praisonaiagents import AgentFlow, AgentTeam, Task")
    program.run(f"{RUNS[run]}; drain()", message="My city is Oslo.")
    (flush,) = model.flushes
    assert [line for line in flush.text().split("\n") if "<user>" in line] == ["<user>My city is Oslo.</user>"]
    model.exchanges.clear()
    program.run(RUNS[run], message="Hello.")
    turns = [request for request, _ in model.exchanges if "Help the user." in request.text("system")]
    assert len(turns) >= 2
    for request in turns:
        newest = [message for message in request.messages if message.get("role") == "user"][-1]
        assert CITY in facts_in(text_of(newest))


def test_the_steps_that_a_planner_makes_up_are_not_the_persons_words(program, model, under_policy):
    under_policy(flush={})
    plan = Reply('{"name": "Plan", "steps": [{"description": "My job is pilot.", "agent": "a"}]}')
    model.script = lambda request: script(request) if request.is_flush else plan
    program.run("agent = new_agent(planning=True, compaction=False); agent.start('My city is Oslo.'); drain()")
    assert any("pilot" in request.text("user") and not request.is_flush for request, _ in model.exchanges)
    assert "<user>My city is Oslo.</user>" in model.flushes[0].text()

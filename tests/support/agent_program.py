"""A PraisonAI program that runs whatever code arrives on its standard input. See tests.support.program."""

import ast
import asyncio
import contextlib
import dataclasses
import json
import os
import sys
import time
import traceback

FILLER = "The weather here has been mild and there is little else to say about it. " * 8


def new_agent(memory=None, *, user="alice", flush=True, compaction=True, **options):
    from praisonaiagents import Agent, ExecutionConfig, MemoryConfig

    if memory is None:
        memory = MemoryConfig(user_id=user)
    execution = ExecutionConfig(
        context_compaction=compaction, max_context_tokens=600, pre_compaction_memory_flush=flush
    )
    options = {"llm": "gpt-4o-mini", "output": "silent", "execution": execution, **options}
    return Agent(instructions="Help the user.", memory=memory, **options)


def memory_config(**options):
    from praisonaiagents import MemoryConfig

    return MemoryConfig(**options)


def converse(agent, *openers, turns=7, asynchronous=False):
    """Say the openers, and then enough to make the agent compact."""
    prompts = [*openers, *(f"Turn {turn}. {FILLER}" for turn in range(turns))]

    async def chat():
        return [await agent.achat(prompt) for prompt in prompts]

    replies = asyncio.run(chat()) if asynchronous else [agent.chat(prompt) for prompt in prompts]
    settle()
    return replies


def say(agent, prompt, how="sync"):
    if how == "stream":
        return "".join(agent.iter_stream(prompt))
    return asyncio.run(agent.achat(prompt)) if how == "async" else agent.chat(prompt)


def refund(order: str) -> str:
    """Refund an order."""
    return "Refunded."


@contextlib.contextmanager
def speaking(user, **context):
    """Name the speaker, as PraisonAI's bots do."""
    from praisonaiagents.session.context import clear_session_context, set_session_context

    token = set_session_context(user_id=user, **context)
    try:
        yield
    finally:
        clear_session_context(token)


@contextlib.contextmanager
def dated(at):
    """The turns inside are taken to be said at this time."""
    from unittest import mock

    module = sys.modules.get("learnpolicy.turns.turn")
    with mock.patch.object(module, "time", mock.Mock(time=lambda: at)) if module else contextlib.nullcontext():
        yield


def reported(key):
    """A field of this process's report, as it stands."""
    from learnpolicy.report import recording

    return json.loads(json.dumps(recording._document(recording._process)))[key]


def settle():
    """Wait for the flushes that are due, but not for a request that a flush has given up on."""
    if module := sys.modules.get("learnpolicy.turns.schedule"):
        schedule, deadline = module.schedule, time.monotonic() + 120
        while time.monotonic() < deadline:
            with schedule._changed:
                if not any(each.is_running or each.at <= time.monotonic() for each in schedule._entries.values()):
                    return
            time.sleep(0.005)
        raise TimeoutError("a flush is still under way")


def drain():
    """Flush every backlog, as at the program's end."""
    if module := sys.modules.get("learnpolicy.turns.schedule"):
        module.schedule.flush_all(120)


def forget():
    """Drop what is only in RAM, as the end of the process would."""
    if module := sys.modules.get("learnpolicy.memory.recalls"):
        module.unsaved._stores.clear()
    if module := sys.modules.get("learnpolicy.turns.schedule"):
        with module.schedule._changed:
            module.schedule._entries.clear()
            module.schedule._routes.clear()
    if module := sys.modules.get("learnpolicy.report.recording"):
        with module._process.counting:
            module._process.failing.clear()
            module._process.notes.clear()
            module._places.clear()
    if module := sys.modules.get("learnpolicy.turns.serving"):
        module._serves = False


@contextlib.contextmanager
def deadline():
    """Gives a function that times out the flushes begun inside. A short timeout may end before the step under test."""
    from unittest import mock

    from learnpolicy.flush.attempt import Attempt

    with mock.patch.object(Attempt, "__init__", autospec=True, side_effect=Attempt.__init__) as begun:
        yield lambda: [call.args[0].time_out() for call in begun.call_args_list]


def flush(agent, *statements, asynchronous=False, **options):
    """Call PraisonAI's flush as its compaction does, with each statement and a reply to it."""
    from praisonaiagents.compaction import run_pre_compaction_flush, run_pre_compaction_flush_sync

    messages = []
    for statement in statements:
        messages += [{"role": "user", "content": statement}, {"role": "assistant", "content": "Noted."}]
    started = time.monotonic()
    if asynchronous:
        result = asyncio.run(run_pre_compaction_flush(agent, messages, options or True))
    else:
        result = run_pre_compaction_flush_sync(agent, messages, options or True)
    return {**dataclasses.asdict(result), "seconds": time.monotonic() - started}


def long_term(agent):
    """Every text in an agent's long-term memory, read from the store itself."""
    memory = agent._memory_instance
    if hasattr(memory, "long_term_file"):
        path = memory.long_term_file
        return [record["content"] for record in json.loads(path.read_bytes())] if path.exists() else []
    adapter = memory.memory_adapter
    if memory.provider == "mem0":
        found = adapter.mem0_client.get_all(filters={"user_id": memory.cfg["user_id"]}, top_k=1000)
        return [record["memory"] for record in found["results"]]
    if memory.provider == "chroma":
        return adapter.collection.get()["documents"]
    if memory.provider == "mongodb":
        return [document["content"] for document in adapter.long_collection.find()]
    return [row[0] for row in adapter._get_ltm_conn().execute("SELECT content FROM long_term_memory").fetchall()]


def facts(agent):
    """Without the turns that PraisonAI stores verbatim, which hold every fact whether or not a flush ran."""
    return sorted(text for text in long_term(agent) if not text.startswith("User: "))


def serve():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    scope = {**globals(), "MemoryConfig": memory_config}
    for line in sys.stdin:
        source, values = json.loads(line)
        scope.update(values)
        try:
            tree = ast.parse(source)
            last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
            exec(compile(tree, "<test>", "exec"), scope)
            value = eval(compile(ast.fix_missing_locations(ast.Expression(last)), "<test>", "eval"), scope)
            answer = json.dumps({"value": value}, default=repr)
        except Exception:
            answer = json.dumps({"error": traceback.format_exc()})
        print(answer, file=answers, flush=True)


if __name__ == "__main__":
    serve()

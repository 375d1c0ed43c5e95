"""Whether a fact comes back by its meaning and can be corrected, and what recall adds to the bill."""

import json
import os
import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path

from benchmarks.corrections import CORRECTIONS
from benchmarks.figures import Figure
from benchmarks.remembering import AGENT, planting, sentences, started
from tests.support.model_server import ModelServer, Reply, script
from tests.support.program import Program

FOLLOW_UP = "Are there other options?"
FLUSH_AT = """
    from praisonaiagents.compaction import run_pre_compaction_flush_sync
    said = [{"role": role, "content": f"Hello. It is {at}.", "timestamp": at} for role in ("user", "assistant")]
    run_pre_compaction_flush_sync(again(user), said).completed
"""
ASK = """
    agent = again(user, compaction=False)
    with agent.ephemeral():
        agent.chat(message), agent.chat(follow_up)
"""


def tokens(text: str) -> int:
    import litellm  # Not at the top: it must not be imported before its network look-ups are switched off.

    return int(litellm.token_counter(model="gpt-4", text=text))


def measure(directory: Path) -> Iterator[Figure]:
    if not os.environ.get("PREFEVAL"):
        print("Skipped: set PREFEVAL to the path of PrefEval's data. docs/performance.md says what it must hold.")
        return
    yield from preferences(directory / "preferences", json.loads(Path(os.environ["PREFEVAL"]).read_bytes()))
    for words in (5, 12):
        yield corrections(directory / f"corrections-{words}", words)
    ours, stock = (bill(directory / f"bill-{attached}", attached=attached) for attached in (True, False))
    measured, ratio = f"{ours:,.0f} against {stock:,.0f}", ours / stock
    yield Figure("Tokens billed over 20 turns, against stock", measured, f"{ratio:.1f}x", "at most 2x", ratio <= 2)


def preferences(directory: Path, people: list[list[dict]]) -> Iterator[Figure]:  # type: ignore[type-arg]
    hits, most, count = [0, 0], 0, sum(map(len, people))
    with started(directory, "sqlite") as (program, model):
        for number, rows in enumerate(people):
            for _, of_a_day in groupby(rows, lambda row: row["said_at"] // 86_400):
                day = list(of_a_day)
                facts = [{"text": row["fact"], "quote": "Hello", "cues": row["cues"]} for row in day]
                model.answer_flushes(Reply(calls=[("store_memory", {"facts": facts})]))
                assert program.run(FLUSH_AT, user=f"user{number}", at=day[0]["said_at"])
            for row in rows:
                model.exchanges.clear()
                program.run(ASK, user=f"user{number}", message=row["message"], follow_up=FOLLOW_UP)
                for at, (request, _) in enumerate(model.exchanges):
                    (added,) = re.findall(r"## Recalled memories\n.*?\n\n## Message\n", request.text(), re.DOTALL)
                    hits[at], most = hits[at] + (" ".join(row["fact"].split()) in added), max(most, tokens(added))
    for what, found, target in zip(("the message", "the follow-up"), hits, (0.75, 0.66), strict=True):
        measured, met = f"{found} of {count} in at most {most} tokens", found >= target * count and most <= 500
        yield Figure(f"PrefEval, {what}", measured, f"{found / count:.1%}", f"{target:.0%} in 500 tokens", met)


def corrections(directory: Path, words: int) -> Figure:
    old = [fact for fact, _ in CORRECTIONS]
    with started(directory, "sqlite") as (program, model):
        others = [" ".join(fact.split()[:words]) for fact in sentences(250 - len(old))[0]]
        facts = [{"text": fact, "quote": "Hello"} for fact in [*old, *others]]
        model.answer_flushes(Reply(calls=[("store_memory", {"facts": facts})]))
        assert program.run(FLUSH_AT, user="alice", at=1.7e9)
        model.answer_flushes(Reply("Done."))
        shown = 0
        for fact, said in CORRECTIONS:
            program.run("flush(again(), said)", said=said)
            shown += fact in model.flushes[-1].text()
    what, share = f"Old facts shown to the flush, among facts of {words} words", shown / len(old)
    return Figure(what, f"{shown} of {len(old)}", f"{share:.0%}", "90%", share >= 0.9)


def bill(directory: Path, *, attached: bool) -> float:
    directory.mkdir()
    (directory / "policy.json").write_text(json.dumps({"format": 1, "flush": {}}))
    facts = [fact for fact, _ in CORRECTIONS]
    with ModelServer() as model:
        env = {"OPENAI_BASE_URL": model.url, "LEARNPOLICY_FILE": str(directory / "policy.json")}
        with Program(directory, attached=attached, env=env) as program:
            program.run(AGENT, backend="sqlite")
            model.answer_flushes(planting([*facts, *(fact.replace("user", "user's sister") for fact in facts)]))
            assert not attached or program.run(FLUSH_AT, user="alice", at=1.7e9)
            model.script = lambda request: script(request) if request.is_flush else Reply(ANSWER)
            program.run(
                "agent = again(compaction=False, llm='local-model')\nfor said in turns: agent.chat(said)", turns=TOPICS
            )
    sent = [request.text() for request, _ in model.exchanges if not request.is_flush]
    repeated = sum(tokens(os.path.commonprefix(pair)) for pair in pairwise(sent))  # noqa: RUF071  These are no paths.
    return 0.1 * repeated + 1.25 * (sum(map(tokens, sent)) - repeated)


TOPICS = [f"{said} What should I think about next?" for _, said in CORRECTIONS[:20]]
ANSWER = "Here is what I would consider first, and why it matters for you in particular. " * 12

"""How often a saved fact comes back, on LoCoMo's conversations. The data is not ours, so LOCOMO gives its path."""

import html
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import Figure
from tests.support.model_server import ModelServer, Reply, Request
from tests.support.program import Program

TARGET, MAX_TOKENS = 0.85, 500
AGENT = """
    def again():
        agent = new_agent({"backend": backend, "user_id": user})
        agent.execution.max_context_tokens = 3000
        return agent
    agent = again()
"""
# Each session is on a day of its own, a week after the last.
TALK = """
    for turn, day in zip(turns, days):
        with dated(time.time() - (max(days) - day) * 7 * 86_400):
            agent.chat(turn)
        settle()
    converse(agent, turns=30) and drain()
"""


class Conversation(NamedTuple):
    said: dict[str, str]
    """Each utterance, by its id, in order."""
    observed: dict[str, list[str]]
    """The data set's observations, by the id of an utterance that they rest on."""
    days: dict[str, int]
    """The number of each utterance's session, by its text."""
    questions: list[tuple[str, list[str]]]
    """Each with the texts of which a prompt must hold one."""


def ids_in(evidence: object) -> list[str]:
    return re.findall(r"D\d+:\d+", str(evidence))


def load(path: Path) -> Iterator[Conversation]:
    """From the published file, which lists ten conversations, or from a directory with a file for each."""
    for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
        document = json.loads(file.read_bytes())
        for sample in document if isinstance(document, list) else [document]:
            parts = sample | sample.get("conversation", {}) | sample.get("observation", {})
            sessions = sorted((name for name in parts if re.fullmatch(r"session_\d+", name)), key=lambda n: int(n[8:]))
            said = {line["dia_id"]: f"{line['speaker']}: {line['text']}" for name in sessions for line in parts[name]}
            observed: dict[str, list[str]] = {}
            for name in sessions:
                for text, evidence in (row for rows in parts.get(f"{name}_observation", {}).values() for row in rows):
                    for key in ids_in(evidence):
                        observed.setdefault(key, []).append(text)
            asked = [(each["question"], ids_in(each["evidence"])) for each in parts["qa"] if each["category"] <= 4]
            questions = [
                (question, [text for key in keys for text in (*observed.get(key, ()), said.get(key)) if text])
                for question, keys in asked
                if any(key in observed for key in keys)
            ]
            days = {text: int(key[1:].partition(":")[0]) for key, text in said.items()}
            yield Conversation(said, observed, days, questions)


def squeezed(text: str) -> str:
    return " ".join(text.split())


def answer_flush(conversation: Conversation, request: Request) -> Reply:
    shown = squeezed(html.unescape(request.text("user")))
    keys = [key for key, text in conversation.said.items() if key in conversation.observed and squeezed(text) in shown]
    facts = list(dict.fromkeys(fact for key in keys for fact in conversation.observed[key]))
    if request.has_tool_results or not facts:
        return Reply("Done.")
    if "facts" in request.tools["store_memory"]["parameters"]["properties"]:
        return Reply(calls=[("store_memory", {"facts": facts})])
    return Reply(calls=[("store_memory", {"content": fact}) for fact in facts])


def ask_all(directory: Path, conversations: list[Conversation], backend: str) -> tuple[list[bool], int]:
    """Whether each question was a hit, and the most tokens that recall added to a prompt."""
    import litellm  # Not at the top: it must not be imported before its network look-ups are switched off.

    directory.mkdir()
    (directory / "policy.json").write_text(json.dumps({"format": 1, "flush": {}}))
    hits, most, prompts = [], 0, [""]
    with ModelServer(recording=False) as model:
        env = {"OPENAI_BASE_URL": model.url, "LEARNPOLICY_FILE": str(directory / "policy.json")}
        with Program(directory, env=env) as program:
            for number, conversation in enumerate(conversations):

                def script(request: Request, conversation: Conversation = conversation) -> Reply:
                    if request.is_flush:
                        return answer_flush(conversation, request)
                    prompts[0] = request.text()
                    return Reply("Noted.")

                model.script, lines = script, list(conversation.said.values())
                program.run(AGENT, backend=backend, user=f"user{number}")
                turns = ["\n".join(lines[at : at + 2]) for at in range(0, len(lines), 2)]
                program.run(TALK, turns=turns, days=[conversation.days[line] for line in lines[::2]])
                for question, evidence in conversation.questions:
                    program.run("agent = again()\nwith agent.ephemeral(): agent.chat(question)", question=question)
                    hits.append(any(squeezed(text) in squeezed(prompts[0]) for text in evidence))
                    if added := re.search(r"## Recalled memories\n.*?\n\n## Message\n", prompts[0], re.DOTALL):
                        most = max(most, litellm.token_counter(model="gpt-4", text=added[0]))
    return hits, most


def measure(directory: Path) -> Iterator[Figure]:
    if not os.environ.get("LOCOMO"):
        print("Skipped: set LOCOMO to the path of LoCoMo's data. docs/performance.md says where to get it.")
        return
    conversations = list(load(Path(os.environ["LOCOMO"])))
    for backend in ("file", "sqlite"):
        hits, tokens = ask_all(directory / backend, conversations, backend)
        share = sum(hits) / len(hits)
        measured, result = f"{sum(hits)} of {len(hits)} in at most {tokens} tokens", f"{share:.1%}"
        target = f"{TARGET:.0%} in {MAX_TOKENS} tokens"
        yield Figure(f"Hits on {backend} memory", measured, result, target, share >= TARGET and tokens <= MAX_TOKENS)

"""The exchange with the model: ask for facts with tools or under a JSON schema, and if that fails, the other way."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from learnpolicy import report
from learnpolicy.flush import known, prompts
from learnpolicy.flush.credentials import secrets_in
from learnpolicy.flush.facts import MAX_FACT_CHARACTERS, NOT_A_FACT, Staging, identity
from learnpolicy.flush.grounding import Ground
from learnpolicy.flush.guard import CommitGuard
from learnpolicy.flush.reply import Offered, Reading, read
from learnpolicy.flush.result import FlushError, http_status
from learnpolicy.flush.transcript import encodable, estimate_tokens, turns_in

MAX_STEPS = 3
SEARCH_RESULTS = 5

_RETRY = 8
_FACTS = {"type": "array", "items": {"type": "string"}}
_NUMBERS = {"type": "array", "items": {"type": "integer"}}
_RICH_FACTS = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {"text": {"type": "string"}, "quote": {"type": "string"}, "cues": _FACTS, "replaces": _NUMBERS},
        "required": ["text"],
    },
}
# No status says that a request was too long, or that a server could not handle tools: only the message does.
_TOO_LONG = re.compile(
    r"context.?(?:length|window|size|limit)|too (?:long|large|many (?:input )?tokens)"
    r"|maximum (?:\w+ ){0,3}(?:length|tokens)",
    re.IGNORECASE,
)
_FORMAT_FAULT = re.compile(r"tool.call|tools param|failed to parse|response_format|grammar", re.IGNORECASE)


@dataclass(frozen=True)
class ModelRequest:
    """One request, in OpenAI's chat format. So is the assistant message expected back.

    Add the choice's `finish_reason` to that message, so that a reply which ran into the output limit is known as one.
    Add the completion's `usage` too, to have its tokens counted.
    """

    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]]
    """Empty when there is a `response_format`."""
    llm: str | None
    """The model that the options name, or None for the caller's own."""
    timeout: float
    """Seconds left. A reply that comes later is thrown away."""
    response_format: dict[str, Any] | None = None
    """A JSON schema for the reply. The messages ask for the same JSON, so a caller may ignore it."""


@dataclass
class Habits:
    """What is known of one model. The caller keeps it from one flush to the next."""

    without_tools: int = 1
    """The flushes in a row that could not use tools. A model that has never used them starts with one."""
    known_tokens: float = known.MAX_TOKENS
    """How much of the stored facts it is shown. It shrinks when a request with them is too long."""

    @property
    def schema(self) -> bool:
        """Ask under a JSON schema first. That corrects nothing, so tools are tried again, ever more seldom."""
        return self.without_tools > 1 and not (self.without_tools >= _RETRY and self.without_tools.bit_count() == 1)


class MalformedReply(FlushError):
    def __init__(self, fault: str = "could not be read, with tools or under a JSON schema") -> None:
        super().__init__(f"the model's reply {fault}")


class CutOff(MalformedReply):
    """The reply or the request did not fit. A shorter transcript may."""

    def __init__(self, fault: str = "ran into the output limit") -> None:
        super().__init__(fault)


def gather_facts(
    transcript: str,
    staging: Staging,
    *,
    model: Callable[[ModelRequest], object],
    search: Callable[[str, int], Iterable[str]],
    llm: str | None,
    guard: CommitGuard,
    habits: Habits,
) -> None:
    """Put the model's facts in `staging`, and raise if its reply was not understood.

    Facts that were staged before an exception can still be saved.
    """
    usual, before = habits.schema, habits.without_tools
    faults: list[Exception] = []
    refused = False
    for schema in (usual, not usual):
        # Remembered before the answer comes, so that if this flush times out, the next starts with this way.
        habits.without_tools = before + 1 if schema or before >= _RETRY else min(before, 1)
        try:
            shown = (
                prompts.under_schema(transcript)
                if schema
                else prompts.with_tools(transcript, known.render(staging.known))
            )
            reading = _ask(shown, schema, model, search, llm, guard)
        except Exception as error:
            if _is_too_long(error) and staging.known and not schema:
                habits.known_tokens, staging.known = sum(map(estimate_tokens, staging.known)) / 4, []
                return gather_facts(
                    transcript, staging, model=model, search=search, llm=llm, guard=guard, habits=habits
                )
            if _is_too_long(error):
                raise CutOff("is that the request is too long") from None
            if not _is_format_fault(error):
                raise
            faults.append(error)
            continue
        if schema:  # It has not been shown what any number would stand for.
            reading.facts, reading.forget = [Offered(fact) if fact.replaces else fact for fact in reading.facts], []
        gave_facts = _stage(reading.facts, staging, transcript, asks_for_quotes=not schema)
        if reading.understood:
            staging.offer_to_forget(reading.forget)
        # After a refusal, an empty list under the schema is another refusal, and not "nothing to save".
        if reading.understood and (gave_facts or reading.forget or not (reading.facts or refused)):
            if not schema:
                habits.without_tools = 0 if gave_facts or reading.forget else min(before, 1)
            elif not gave_facts and faults and isinstance(faults[0], MalformedReply) and before < _RETRY:
                habits.without_tools = before  # It may only have said "Done" in its own words.
            else:
                report.note("flushesWithoutTools")
            return None
        if reading.cut and gave_facts:
            raise CutOff
        refused = reading.refused
        faults.append(CutOff() if reading.cut else MalformedReply())
    habits.without_tools = before
    raise next((fault for fault in faults if isinstance(fault, CutOff)), faults[-1])


def _ask(
    messages: list[dict[str, Any]],
    schema: bool,
    model: Callable[[ModelRequest], object],
    search: Callable[[str, int], Iterable[str]],
    llm: str | None,
    guard: CommitGuard,
) -> Reading:
    """Ask with tools or under the schema. The model is asked again only if it called search_memory."""
    if schema:
        shape = {"name": "facts", "strict": True, "schema": {**_object(facts=_FACTS), "additionalProperties": False}}
        return read(
            model(ModelRequest(messages, [], llm, guard.remaining(), {"type": "json_schema", "json_schema": shape}))
        )
    for step in range(1, MAX_STEPS + 1):
        reply: Any = model(ModelRequest(list(messages), _tools(last_step=step == MAX_STEPS), llm, guard.remaining()))
        reading = read(reply)
        only_searches = reading.searches and len(reading.searches) == len(reply.get("tool_calls") or [])
        if not only_searches or step == MAX_STEPS:
            break
        messages.append(
            {key: value for key, value in reply.items() if key not in ("finish_reason", "usage")}
            | {"role": "assistant"}
        )
        for call_id, query in reading.searches:
            guard.check()
            messages.append({"role": "tool", "tool_call_id": call_id, "content": _search(query, search)})
    return reading


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _tool(name: str, description: str, **properties: Any) -> dict[str, Any]:
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": _object(**properties)},
    }


def _tools(*, last_step: bool) -> list[dict[str, Any]]:
    search = _tool("search_memory", "Look up facts saved earlier.", query={"type": "string"})
    store = _tool("store_memory", "Save facts.", facts=_RICH_FACTS)
    store["function"]["parameters"]["properties"]["forget"] = _NUMBERS
    # Nothing could be done with a search in the last step.
    return [store] if last_step else [search, store]


def _search(query: str, search: Callable[[str, int], Iterable[str]]) -> str:
    found = search(encodable(query), SEARCH_RESULTS) if query.strip() else []
    texts = [encodable(text[:MAX_FACT_CHARACTERS]) for text in itertools.islice(found, SEARCH_RESULTS)]
    return json.dumps(texts, ensure_ascii=False)


def _stage(offered: list[Offered], staging: Staging, transcript: str, *, asks_for_quotes: bool) -> bool:
    """Stage the offered facts, leaving out echoes of our prompt, of questions and of the assistant's answers.

    Returns whether any was a real fact, counting those that are refused as secrets or as not the user's.
    """
    turns = turns_in(transcript)
    told = {identity(turn.text) for turn in turns if turn.role == "user"}
    answers = {identity(turn.text) for turn in turns} - told
    said = identity(" ".join(turn.text for turn in turns))
    secrets = secrets_in(turn.text for turn in turns)
    ground, gave_facts = Ground(turns, asks_for_quotes=asks_for_quotes), False
    for fact in offered:
        key = identity(fact)
        if not (key in answers or (key.endswith("?") and key in said) or prompts.is_ours(key, said)):
            gave_facts |= staging.offer(fact, secrets, ground.check(fact, fact.quote)) != NOT_A_FACT
    return gave_facts


def _is_too_long(error: Exception) -> bool:
    status = http_status(error)
    return status == 413 or (status in (400, 422, 500) and bool(_TOO_LONG.search(str(error)[:2000])))


def _is_format_fault(error: Exception) -> bool:
    status = http_status(error)
    return status in (400, 422) or (status == 500 and bool(_FORMAT_FAULT.search(str(error)[:2000])))

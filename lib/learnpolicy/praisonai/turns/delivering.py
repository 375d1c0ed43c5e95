"""Adds what a turn has recalled to its requests, as they leave through OpenAI's client or litellm.

By then PraisonAI has trimmed the prompt and stored the history, so recall sets off no compaction and is saved nowhere.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from learnpolicy.patching import Stock
from learnpolicy.praisonai.turns.chat import reading_for_prompt, turn_of
from learnpolicy.praisonai.turns.model import is_programs_own
from learnpolicy.praisonai.turns.people import under_way
from learnpolicy.praisonai.turns.turn import shielded
from learnpolicy.recall.placing import placed
from learnpolicy.recall.section import HEADING


def system_prompt(stock: Stock, agent: Any, /, *arguments: Any, **keywords: Any) -> Any:
    with reading_for_prompt(turn := turn_of(agent)):
        prompt = stock(agent, *arguments, **keywords)
    if turn and turn.has_recalled and isinstance(prompt, str):
        with shielded():
            if not is_programs_own(agent):
                turn.system_prompt = prompt
            elif recalled := turn.recalled(lambda: f"{prompt}\n{agent.chat_history}"):
                return f"{prompt}\n\n{HEADING}{recalled}"  # We do not know how its requests leave.
    return prompt


def _with_recalled(request: Any) -> Any:
    if (turn := under_way()) and turn.system_prompt and isinstance(request, Mapping):
        with shielded():
            return placed(request, turn.system_prompt, turn.recalled)
    return request


def post(stock: Stock, /, *arguments: Any, **keywords: Any) -> Any:
    if "body" in keywords:
        keywords["body"] = _with_recalled(keywords["body"])
    return stock(*arguments, **keywords)


def complete(stock: Stock, /, *arguments: Any, **keywords: Any) -> Any:
    return stock(*arguments, **_with_recalled(keywords))

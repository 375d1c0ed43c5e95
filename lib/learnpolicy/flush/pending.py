"""The messages that one flusher is working through. Nothing here takes a lock, touches a file or reads a clock."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from learnpolicy.flush.transcript import Utterance

MAX_CHARACTERS = 4_000_000

_QUESTION_MARKS = "?\uff1f\u061f"
_QUESTION_LENGTH = 200


@dataclass(eq=False, slots=True)
class Waiting:
    turn: Utterance
    removed: bool = False


def question_in(reply: str) -> str:
    """The end of a reply, if it asks something."""
    ending = reply[-_QUESTION_LENGTH:]
    return ending if any(mark in ending for mark in _QUESTION_MARKS) else ""


class Pending:
    def __init__(self) -> None:
        self.messages: list[Waiting] = []
        """Oldest first."""
        self.characters = 0
        self._question = ""

    @property
    def has_user_messages(self) -> bool:
        """Whether there is anything to flush. Facts come only from what the user said."""
        return any(message.turn.role == "user" for message in self.messages)

    def add(self, turns: Iterable[Utterance]) -> None:
        for turn in turns:
            question = (turn.question or self._question) if turn.role == "user" else ""
            self.messages.append(Waiting(turn._replace(question=question)))
            self.characters += len(turn.text)
            self._question = question_in(turn.text) if turn.role == "assistant" else ""

    def trim(self) -> int:
        """Give up the oldest messages past the limit, and return how many."""
        excess, count = self.characters - MAX_CHARACTERS, 0
        while excess > 0:
            excess -= len(self.messages[count].turn.text)
            count += 1
        self.remove(self.messages[:count])
        return count

    def remove(self, messages: Iterable[Waiting]) -> None:
        for message in messages:
            if not message.removed:
                message.removed = True
                self.characters -= len(message.turn.text)
        self.messages = [message for message in self.messages if not message.removed]

    def shorten(self, message: Waiting, rest: Utterance) -> None:
        """Replace a long message with `rest`, after its start has been flushed."""
        if not message.removed:
            self.characters -= len(message.turn.text) - len(rest.text)
            message.turn = rest

    def clear(self) -> None:
        self.remove(self.messages)
        self._question = ""

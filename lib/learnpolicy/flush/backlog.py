"""One person's messages that are not flushed yet, and which of them have left the prompt.

Nothing here takes a lock, touches a file or reads a clock. A conversation is a number that the caller chooses: one
person may talk to several agents, and the prompt of one says nothing about what was said to another.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from learnpolicy.flush.transcript import Turn

MAX_CHARACTERS = 4_000_000
ENDED = -1
"""The conversation of messages that no prompt will hold again."""

_QUESTION_MARKS = "?\uff1f\u061f"
_QUESTION_LENGTH = 200


@dataclass(eq=False, slots=True)
class Waiting:
    turn: Turn
    conversation: int
    overdue: bool
    """It has left the prompt."""
    removed: bool = False


class Backlog:
    def __init__(self) -> None:
        self.messages: list[Waiting] = []
        """Oldest first."""
        self.characters = 0
        self.overdue = 0
        self._question = ""

    @property
    def has_user_messages(self) -> bool:
        """Whether there is anything to flush. Facts come only from what the user said."""
        return any(message.turn.role == "user" for message in self.messages)

    def add(self, turns: Iterable[Turn], conversation: int = 0, *, overdue: bool = False) -> int:
        """Returns how many of the oldest messages were given up to make room."""
        for turn in turns:
            asked = turn._replace(question=self._question if turn.role == "user" else "")
            self.messages.append(Waiting(asked, conversation, overdue))
            self.characters += len(turn.text)
            self.overdue += overdue
            ending = turn.text[-_QUESTION_LENGTH:]
            asks = turn.role == "assistant" and any(mark in ending for mark in _QUESTION_MARKS)
            self._question = ending if asks else ""
        excess, count = self.characters - MAX_CHARACTERS, 0
        while excess > 0:
            excess -= len(self.messages[count].turn.text)
            count += 1
        return self.remove(self.messages[:count]) if count else 0

    def remove(self, messages: Iterable[Waiting]) -> int:
        """Returns how many were still there."""
        before = len(self.messages)
        for message in messages:
            if not message.removed:
                message.removed = True
                self.characters -= len(message.turn.text)
                self.overdue -= message.overdue
        self.messages = [message for message in self.messages if not message.removed]
        return before - len(self.messages)

    def shorten(self, message: Waiting, rest: Turn) -> None:
        """Replace a long message with `rest`, after its start has been flushed."""
        if not message.removed:
            self.characters -= len(message.turn.text) - len(rest.text)
            message.turn = rest

    def clear(self) -> None:
        self.remove(self.messages)
        self._question = ""

    def in_prompt(self, conversation: int) -> list[Waiting]:
        """The user's messages that, as far as is known, the conversation's prompt still holds."""
        own = (message for message in self.messages if message.conversation == conversation and not message.overdue)
        return [message for message in own if message.turn.role == "user"]

    def compare(self, window: Sequence[str], conversation: int) -> bool:
        """Mark what has left a prompt whose user messages are `window`, and say whether anything has.

        A message is found inside a longer one, since PraisonAI adds knowledge and instructions to what the user said.
        Each is matched once and in order, so a later "Yes." does not stand in for an earlier one.
        """
        remaining = reversed(window)
        for waiting in reversed(self.in_prompt(conversation)):
            if not any(waiting.turn.text in shown for shown in remaining):
                for message in self.messages[: self.messages.index(waiting) + 1]:
                    if message.conversation == conversation and not message.overdue:
                        message.overdue = True
                        self.overdue += 1
                return True
        return False

    def hand_over(self, said_before: float, conversation: int, successor: int) -> bool:
        """Move to `successor` what was said, before a time, outside `conversation`. Says whether there was any."""
        others = [message for message in self.messages if message.conversation not in (conversation, successor)]
        earlier = [message for message in others if message.turn.at < said_before]
        for message in earlier:
            message.conversation = successor
            if successor == ENDED and not message.overdue:
                message.overdue = True
                self.overdue += 1
        return bool(earlier)

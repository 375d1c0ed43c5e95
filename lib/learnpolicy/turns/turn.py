"""One turn of one person: what it adds to their backlog, and what it recalls."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from learnpolicy import policy, report
from learnpolicy.fact import Fact
from learnpolicy.flush import transcript
from learnpolicy.flush.credentials import masked
from learnpolicy.flush.pending import question_in
from learnpolicy.recall import section
from learnpolicy.recall.recaller import attempted
from learnpolicy.retention import Limits
from learnpolicy.turns import scope
from learnpolicy.turns.backlog import Backlog, is_erased, records
from learnpolicy.turns.backlog_file import BacklogFile, memory_of
from learnpolicy.turns.person import NOBODY, Person
from learnpolicy.turns.route import Route
from learnpolicy.turns.schedule import schedule

# Recall looks at so many of the person's latest messages, in the backlogs of so many agents.
_MESSAGES, _BYTES, _AGENTS = 30, 128 << 10, 8


class Turn:
    def __init__(self) -> None:
        self.person: Person = NOBODY
        self.is_open = True
        self.message: str | None = None
        self.erasures: frozenset[bytes] = frozenset()
        """The person's erasure tokens when the turn began."""
        self._route: Route | None = None
        self._owner: Mapping[str, Any] = {}
        self._words = ""
        self.asked = ""
        """The question that the agent's last reply ended with."""
        self._masked: tuple[tuple[str, ...], list[str]] = ((), [])
        self._began = time.time()
        self.occasion: scope.Occasion | None = None
        self._release: Callable[[], object] = lambda: None
        self._found: tuple[Iterable[section.Scored], list[Fact]] | None = None
        self._recalled: str | None = None
        self._on_recalled: Callable[[list[Fact]], object] = lambda facts: None

    def follow(self, route: Route, owner: Mapping[str, Any]) -> None:
        self._route, self._owner = route, owner
        schedule.use(route)

    def hear(self, occasion: scope.Occasion, speaker: object, last_reply: str) -> None:
        """Take the person's words, unless another turn of the occasion has them for the same memory."""
        memory = memory_of(self._route.directory) if self._route else ""
        self.occasion = occasion
        self._words = self.own_words(occasion.claim(speaker, self.message or "", self.person.id, memory))
        self.asked = question_in(last_reply) if self.person.private else ""
        self._release = lambda: occasion.release(speaker, memory)

    def own_words(self, message: str) -> str:
        """In a group, a bot puts before the speaker's message what others have said since its last reply.

        Each of those is a paragraph that starts with its sender's name in brackets, perhaps after a time in brackets.
        """
        if self.person.private or not message.startswith("["):
            return message
        own = re.finditer(rf"(?<=\n\n)(?:\[[^\]\n]*\] )?\[{re.escape(self.person.label)}\] ", message)
        return message[max((match.start() for match in own), default=0) :]

    def compacting(self, kept: int) -> None:
        if self._route:
            schedule.compacting(BacklogFile.of(self._route.directory, self.person.id), kept)

    def end(self, reply: str | None) -> None:
        """A turn with no reply has failed or been refused, and the agent keeps nothing of it either."""
        self.is_open = False
        if self._found and self._recalled is None and reply is not None:
            report.count_recall("failed")  # The model was asked in a way that we do not know.
        if reply is None and self._words:
            self._release()
        elif reply is not None and self._words:
            said = [transcript.Utterance("user", self._words, self.asked, self._began)]
            self.keep(said + [transcript.Utterance("assistant", reply, at=self._began)] * bool(reply))

    def keep(self, said: Sequence[transcript.Utterance]) -> None:
        if self._route and said:
            asked, *texts = self.masked(said[0].question, *(each.text for each in said))
            said = [each._replace(text=text) for each, text in zip(said, texts, strict=True)]
            said[0] = said[0]._replace(question=asked)
            file = BacklogFile.of(self._route.directory, self.person.id)
            size = Backlog(file).append(records(said, self.person.id, self.erasures))
            schedule.added(file, self._route, self._owner, size)

    def masked(self, *texts: str) -> list[str]:
        """Once for the backlog and the memory's verbatim copy, since a long message takes a while."""
        if self._masked[0] != texts:
            self._masked = (texts, masked(texts))
        return self._masked[1]

    @property
    def has_recalled(self) -> bool:
        """Recall has worked, though it may have found nothing."""
        return self._found is not None

    def recall(
        self, ranked: Callable[[str], Iterable[section.Scored]], on_recalled: Callable[[list[Fact]], object]
    ) -> None:
        """The backlog is read first, so that a flush which ends meanwhile leaves nothing out."""

        def find() -> tuple[Iterable[section.Scored], list[Fact]]:
            waiting = self._waiting()
            return ranked(self._words or self.message or ""), waiting

        self._found, self._on_recalled = attempted(find), on_recalled

    def _waiting(self) -> list[Fact]:
        directories = schedule.beside(self._route, _AGENTS) if self._route else []
        backlogs = (Backlog(BacklogFile.of(directory, self.person.id)) for directory in directories)
        cutoff = Limits(max_age_days=policy.current().max_age_days).created_before(time.time())
        said = (message for backlog in backlogs for message in backlog.latest_said(_MESSAGES, _BYTES))
        kept = (each for each in said if each["at"] >= cutoff and not is_erased(each, self.erasures))
        return sorted((Fact(each["text"], each["at"]) for each in kept), key=lambda fact: fact.said_at)

    def recalled(self, prompt: Callable[[], str]) -> str:
        """The text to add to the turn's requests. It is chosen for the first, and stays the same for the others."""
        if self._found and self._recalled is None:
            (ranked, waiting), tokens = self._found, policy.current().recall_tokens
            lately = (
                section.choose_said(waiting, prompt(), self._words or self.message or "", tokens // 5)
                if waiting
                else ""
            )
            facts = section.choose(ranked, tokens - section.tokens_in(lately))
            self._recalled = "\n".join(filter(None, (section.render(facts), lately)))
            report.count_recall("recalled" if self._recalled else "empty")
            self._on_recalled(facts)
        return self._recalled or ""

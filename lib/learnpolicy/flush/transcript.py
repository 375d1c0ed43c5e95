"""Turn messages into the text that the model reads."""

from __future__ import annotations

import html
import re
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from learnpolicy.fact import digest_of
from learnpolicy.retention import parse_time

TRUNCATED = "[transcript truncated]"
DELIMITER = re.compile(r"</?(?:conversation_transcript|known_facts|user|assistant|earlier_question|date)>")

_SENTENCE_END = re.compile(r"[.!?]\s|[\n\u3002]")
_AFTER_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n|(?<=\u3002)")
_QUESTION_MARK = re.compile(r"[?\uff1f\u061f]")
_SPACE = re.compile(r"\s")
# Not from strftime, whose names follow the locale.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Utterance(NamedTuple):
    role: str
    text: str
    question: str = ""
    """What the assistant had just asked. A bare answer such as "C-99" needs it, if the question was flushed earlier."""
    at: float = 0.0
    """When it was said, in seconds since the epoch. 0 means that this is not known, and today is shown."""
    id: str = ""
    """What a backlog calls it."""
    part_of: str = ""
    """If it is only a part of a long message, that message's digest."""

    @property
    def digest(self) -> str:
        return self.part_of or digest_of(self.text)


class Transcript(NamedTuple):
    text: str
    included: list[Utterance]
    left_out: list[Utterance]


def turns_of(messages: Iterable[Mapping[str, Any]]) -> list[Utterance]:
    """The user's and the assistant's text: no system or tool message, tool call, image or other part."""
    spoken = (message for message in messages if message.get("role") in ("user", "assistant"))
    texts = ((message, _text(message.get("content")).strip()) for message in spoken)
    return [
        Utterance(each["role"], text, at=max(0, parse_time(each.get("timestamp")) or 0)) for each, text in texts if text
    ]


def _text(content: object) -> str:
    if isinstance(content, list):
        parts = (part for part in content if isinstance(part, Mapping))
        texts = (part.get("text") for part in parts if part.get("type") in ("text", "input_text", "output_text"))
        content = "\n".join(text for text in texts if isinstance(text, str))
    return encodable(content) if isinstance(content, str) else ""


def encodable(text: str) -> str:
    """Replace lone surrogates, as from an emoji cut in half, which would make every request and write fail."""
    return text.encode(errors="replace").decode()


def unescape(text: str) -> str:
    """Undo the transcript's escaping. Unlike html.unescape, it leaves "?a=1&copy=2" alone."""
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def estimate_tokens(text: str) -> float:
    """Without a vocabulary: four ASCII characters to a token, and more than a token for any other character."""
    plain = len(text.encode("ascii", "ignore"))
    return plain / 4 + (len(text) - plain) * 1.3


def render(turns: list[Utterance], max_tokens: int) -> Transcript:
    """The oldest turns that fit. A turn is cut only if it does not fit by itself. Each day starts with its date."""
    rows: list[str] = []
    if turns[0].question and estimate_tokens(question := _row("earlier_question", turns[0].question)) < max_tokens / 4:
        rows.append(question)
    room = max_tokens - sum(map(estimate_tokens, rows))
    opening = len(rows)
    now, shown = time.time(), ""
    for turn in turns:
        date = _date_row(turn.at or now)
        row, shown = (date if date != shown else "") + _row(turn.role, turn.text), date
        if (cost := estimate_tokens(row)) > room:
            break
        rows.append(row)
        room -= cost
    else:
        return Transcript("".join(rows).rstrip(), turns, [])

    room -= estimate_tokens(TRUNCATED)
    while room < 0 and len(rows) > opening:
        room += estimate_tokens(rows.pop())
    if count := len(rows) - opening:
        return Transcript("".join(rows) + TRUNCATED, turns[:count], turns[count:])

    first = turns[0]
    rows.append(_date_row(first.at or now))
    cut = _cut(first, room - estimate_tokens(rows[-1]))
    if not cut:
        return Transcript("", [], turns)
    head = first._replace(text=first.text[:cut].rstrip(), part_of=first.digest)
    tail = first._replace(text=first.text[cut:].lstrip(), question="", part_of=first.digest)
    return Transcript("".join(rows) + _row(head.role, head.text) + TRUNCATED, [head], [tail, *turns[1:]])


def turns_in(transcript: str) -> list[Utterance]:
    """The turns of a rendered transcript, without their dates."""
    rows = re.findall(r"<(user|assistant|earlier_question)>([^<]*)</", transcript)
    return [Utterance("user" if tag == "user" else "assistant", unescape(text)) for tag, text in rows]


def questions_in(text: str) -> list[str]:
    return [sentence for sentence in _AFTER_SENTENCE.split(text) if _QUESTION_MARK.search(sentence)]


def without_answers(transcript: str) -> str:
    """Of each of the assistant's turns, keep only the questions, which the user's next words may need."""

    def questions(row: re.Match[str]) -> str:
        asked = questions_in(row[1])
        return f"<assistant>{' '.join(asked)}</assistant>\n" if asked else ""

    return re.sub(r"<assistant>([^<]*)</assistant>\n?", questions, transcript).rstrip()


def day_of(at: float) -> str:
    """In the process's own time zone, where "tomorrow" is most likely to mean what the user meant."""
    return time.strftime("%Y-%m-%d", time.localtime(at))


def _date_row(at: float) -> str:
    return _row("date", f"{_WEEKDAYS[time.localtime(at).tm_wday]} {day_of(at)}")


def _row(tag: str, text: str) -> str:
    # Escaped, so that no text can close a delimiter or pose as the other speaker.
    return f"<{tag}>{html.escape(text, quote=False)}</{tag}>\n"


def _cut(turn: Utterance, room: float) -> int:
    """How much of a turn fits, ending after a sentence or a word if one is near, so that no fact is halved."""
    low, high = 0, min(len(turn.text) - 1, int(room * 4))
    while low < high:
        middle = (low + high + 1) // 2
        if estimate_tokens(_row(turn.role, turn.text[:middle])) <= room:
            low = middle
        else:
            high = middle - 1
    for boundary in (_SENTENCE_END, _SPACE):
        if ends := [match.end() for match in boundary.finditer(turn.text, low // 2, low)]:
            return ends[-1]
    return low

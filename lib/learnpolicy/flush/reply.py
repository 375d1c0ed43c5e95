"""Read the facts out of a model's reply, in whatever form its server passed them on.

There are two steps. `_Scanner` finds the bracketed values in a text, in a grammar that covers JSON, Python literals and
calls, and skips what lies around them: prose, fences, tags, reasoning and a repeated transcript. `Reading` then takes
from those values what is meant as facts. In doubt a reply is not understood, since the model can be asked again.

Time is linear in the size of the reply. One past a limit below is not understood.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

MAX_CHARACTERS = 2_000_000
MAX_NESTING = 20
MAX_ENCODINGS = 3
"""How many times over a value may be JSON inside a string."""

_STORE = re.compile(r"store[_ -]?memory", re.IGNORECASE)
_FACT_KEYS = {"facts", "fact", "memories", "preferences", "user_facts", "new_facts", "store_memory"}
_WRAPPER_KEYS = {"arguments", "parameters", "args", "params", "input", "action_input", "properties"}
_WRAPPER_KEYS |= {"function", "function_call", "tool_call", "tool_calls"}
_NAME_KEYS = {"name", "tool", "tool_name", "function", "action"}
# These could hold anything, so they are read only inside a call or a list of facts.
_TEXT_KEYS = {"content", "text", "memory", "statement", "sentence", "items"}

_NOTHING = ("", "null", "none")

_DONE = re.compile(r"\W*done[^\w?]*", re.IGNORECASE)
_NO_FACT = re.compile(r"(?:done|none|n/a|nothing|no (?:\w+ )?facts)(?: to (?:save|store)| found)?\.?|", re.IGNORECASE)
_FILLER = re.compile(
    r"""
    (?: \W+ | string | null | facts? | fact_?\d+ | store_memory | search_memory ) $
    | (?:.*(?:\ is|:)\ )? (?: <[a-z_ ]+\d?> | \[[a-z_ ]+\d?\] | \.\.\. ) \.? $
    | (?:(?:i'm\ |i\ am\ )?sorry,?\ (?:but\ )?)? i (?:\ can\ ?not|\ can't|\ won't|(?:'m|\ am)\ unable\ to)
      \ (?:help\ (?:you\ )?with\ th|assist|comply|fulfil)
    """,
    re.VERBOSE | re.IGNORECASE,
)

_REASONING = r"(?:\w{1,10}:)?(?:think|thinking|thought|reasoning)"
_END_OF_REASONING = re.compile(rf"</{_REASONING}>|\[/THINK\]|<channel\|>|<\|end\|>(?=<\|start)")
_OUTSIDE = re.compile(
    rf"""
    (?P<reasoning> <{_REASONING}> | \[THINK\] | <\|channel\|?>(?:analysis|thought) )
    | (?P<reasoned> {_END_OF_REASONING.pattern} )
    | <(?P<repeated> conversation_transcript | known_facts | user | assistant )>
    | \{{ | \[(?![A-Z_]+\]) | store_memory\(
    """,
    re.VERBOSE,
)
_MARKUP = re.compile(r"<(?!user>|assistant>)[^<>]{1,40}>|```\w*|\[(?:TOOL_CALLS|ARGS)\]|store_memory")

# A quote ends a string only where a string can end, so an apostrophe or a quotation that was not escaped does no harm.
# The closing quote is optional, so no match fails and none backtracks.
_CAN_END = r"\s*[,:\]})]|\s+[\"']|[ \t\r]*\n"
_TOKEN = re.compile(
    rf"""
    [\s,]* (?: (?P<open> [\[{{] | store_memory\( ) | (?P<close> [\]}})] ) | (?P<assign> [:=] )
             | " (?P<double> (?:[^"\\]+ | \\.? | "(?!{_CAN_END}|\s*\Z))* ) "?
             | ' (?P<single> (?:[^'\\]+ | \\.? | '(?!{_CAN_END}))* ) '?
             | <\|"\|> (?P<raw> (?:[^<]+ | <(?!\|"\|>))* ) (?:<\|"\|>)?
             | (?P<word> [^\s,:=\[\]{{}})]+ ) | (?P<end> \Z ) )
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"""\\(u[0-9a-fA-F]{4}|x[0-9a-f]{2}|["'\\/bfnrt])""")
_CONTROLS = dict(zip("bfnrt", "\b\f\n\r\t", strict=True))
_ENCODED = re.compile(r"""\s*(?:[\[{]\s*["'\[\]{]|"[\[{])""")


class Offered(str):
    """A fact's text, with what the model gave beside it."""

    quote = ""
    cues: tuple[str, ...] = ()
    replaces: tuple[int, ...] = ()


class Search(NamedTuple):
    call_id: str
    query: str


@dataclass
class Reading:
    facts: list[Offered] = field(default_factory=list)
    """Whole facts, in the order given. They can be kept though the rest was not understood."""
    forget: list[int] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)
    cut: bool = False
    """The reply ends before the model had finished."""
    refused: bool = False
    """The server marked the reply as a refusal."""
    _unread: bool = False
    _said_none: bool = False
    _said_more: bool = False

    @property
    def understood(self) -> bool:
        """`facts` is all that the model meant to save. An empty list is believed only if nothing is said beside it."""
        if self.cut or self.refused or self._unread:
            return False
        return bool(self.facts or self.forget) or (self._said_none and not self._said_more and not self.searches)

    def _take_message(self, message: Mapping[str, Any]) -> None:
        calls = message.get("tool_calls") or ([old] if (old := message.get("function_call")) else [])
        functions = [call.get("function", call) for call in calls]
        texts = [_as_text(function["arguments"]) for function in functions] or [_content(message.get("content"))]
        if sum(map(len, texts)) > MAX_CHARACTERS:
            raise ValueError
        if not calls:
            self._take_text(texts[0], wanted=False)
        for call, function, text in zip(calls, functions, texts, strict=False):
            if _STORE.search(function["name"]):
                before = len(self.facts)
                self._take_text(text, wanted=True)
                self._unread |= len(self.facts) == before and not (self._said_none or self.forget)
            elif "search_memory" in function["name"] and isinstance(query := json.loads(text)["query"], str):
                self.searches.append(Search(call.get("id", ""), query))
            else:
                self._unread = True

    def _take_text(self, text: str, *, wanted: bool, encodings: int = 0) -> None:
        """`wanted` says that what is read is known to be meant as facts, as the arguments of store_memory are."""
        if encodings > MAX_ENCODINGS:
            raise ValueError
        scanner = _Scanner(f"[{text}]" if re.match(r'\s*"[\[{]', text) else text)
        prose = _MARKUP.sub("", "".join(before for before, _ in scanner.values) + scanner.rest).strip()
        if _DONE.fullmatch(prose):
            self._said_none |= not scanner.values
        elif re.search(r"\w", prose):
            self._said_more = True
        self.cut |= scanner.cut
        for before, group in scanner.values:
            introduced = bool(_STORE.search(before[-100:])) or (group.is_list and "facts" in before[-40:].lower())
            self._take(group, wanted or introduced or (group.is_list and not self._said_more), encodings)

    def _take(self, value: object, wanted: bool, encodings: int) -> None:
        if isinstance(value, _Group):
            self._take_group(value, wanted, encodings)
        elif not wanted:
            self._said_more = True
        elif isinstance(value, _Cut):
            self.cut = True
            if _ENCODED.match(value.text):
                self._take_text(value.text, wanted=True, encodings=encodings + 1)
        elif not isinstance(value, str):
            self._unread = True
        elif _ENCODED.match(value):
            self._take_text(value, wanted=True, encodings=encodings + 1)
        elif _NO_FACT.fullmatch(value.strip()):
            self._said_none = True
        elif _FILLER.match(value.strip()[:200].replace("\u2019", "'")):
            self._said_more = True
        else:
            self.facts.append(Offered(value))

    def _take_group(self, group: _Group, wanted: bool, encodings: int) -> None:
        keys = {key for key, _ in group.members} - {""}
        loose = [value for key, value in group.members if not key and not isinstance(value, _Cut)]
        if (keys and loose) or any(isinstance(value, _Word) for value in loose):
            # Such as after a stray quote: the strings around it may be halves of a fact.
            self._unread |= wanted or bool(keys & _FACT_KEYS)
            self._said_more = True
            return
        names = [value for key, value in group.members if key in _NAME_KEYS and isinstance(value, str)]
        if names and keys & _WRAPPER_KEYS:
            wanted = any(map(_STORE.search, names))
            if not wanted:
                self._said_more = True
                return
        if "forget" in keys and (wanted or "facts" in keys) and not keys & _TEXT_KEYS:
            self.forget += _numbers(dict(group.members)["forget"])
            group, keys = _Group(False, [each for each in group.members if each[0] != "forget"]), keys - {"forget"}
            self._said_none |= not keys
        texts = keys & _TEXT_KEYS if wanted and "role" not in keys else set()  # With a role, it is a repeated message.
        chosen = keys & _FACT_KEYS or keys & _WRAPPER_KEYS or texts
        self._unread |= wanted and bool(keys) and not chosen and not isinstance(group.members[-1][1], _Cut)
        self._said_none |= wanted and group.is_list and not group.members
        before = len(self.facts)
        for key, value in group.members:
            if key in chosen or not keys:
                self._take(value, wanted or key in _FACT_KEYS, encodings)
            elif isinstance(value, _Cut):
                self.cut |= bool(value.text) or (wanted and not chosen)
            elif key not in _NAME_KEYS | {"type", "id"}:
                self._said_more = True
        if len(self.facts) == before + 1 and keys & {"quote", "cues", "replaces"}:
            given = dict(group.members)
            self.facts[-1].quote = " ... ".join(_strings(given.get("quote")))
            self.facts[-1].cues = _strings(given.get("cues"))
            self.facts[-1].replaces = _numbers(given.get("replaces"))


def _numbers(value: object) -> tuple[int, ...]:
    """0, which names nothing, stands for whatever is not a number."""
    values = [member for _, member in value.members] if isinstance(value, _Group) else [value]
    texts = (each.text if isinstance(each, _Word) else each for each in values if isinstance(each, str | _Word))
    return tuple(int(text) if re.fullmatch("[0-9]{1,6}", text) else 0 for text in texts if text.lower() not in _NOTHING)


def _strings(value: object) -> tuple[str, ...]:
    values = [member for _, member in value.members] if isinstance(value, _Group) else [value]
    return tuple(each for each in values if isinstance(each, str))


def read(message: object) -> Reading:
    """Read an assistant message in OpenAI's chat format, with the choice's `finish_reason` if known. Never raises."""
    if not isinstance(message, Mapping):
        return Reading()
    ending = message.get("finish_reason")
    reading = Reading(cut=ending == "length", refused=ending == "content_filter" or bool(message.get("refusal")))
    try:
        reading._take_message(message)
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        reading._unread = True
    return reading


def _as_text(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _content(content: object) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") in ("text", "output_text"))
    return _as_text(content or "")


class _Word(NamedTuple):
    """What stands outside quotes: a number, a constant, a key, or prose."""

    text: str


class _Cut(NamedTuple):
    """Stands where the text ended inside a value. `text` is the part of a string that had been written."""

    text: str = ""


class _Group(NamedTuple):
    """A list, an object or a call's arguments. A member that has no key has the key ""."""

    is_list: bool
    members: list[tuple[str, object]]


class _Scanner:
    """`values` has each outermost value with the prose before it, and `rest` the prose after the last."""

    def __init__(self, text: str) -> None:
        self.values: list[tuple[str, _Group]] = []
        self.cut = False
        self._text, self._at = text, 0
        prose_from = 0
        while found := _OUTSIDE.search(text, self._at):
            self._at = found.end()
            if found["repeated"]:
                end = text.find(f"</{found['repeated']}>", self._at)
                self._at = len(text) if end < 0 else end
                continue
            if found["reasoning"]:
                ending = _END_OF_REASONING.search(text, self._at)
                self._at, self.cut = (ending.end(), False) if ending else (len(text), True)
            elif found["reasoned"]:
                self.values.clear()  # The opening tag was part of the prompt, so all up to here was a draft.
            else:
                self.values.append((text[prose_from : found.start()], self._group(found[0], 1)))
            prose_from = self._at
        self.rest = text[prose_from:]

    def _group(self, opener: str, depth: int) -> _Group:
        if depth > MAX_NESTING:
            raise ValueError
        members: list[tuple[str, object]] = []
        key = ""
        while (token := _TOKEN.match(self._text, self._at)) and token.lastgroup:
            kind, self._at = token.lastgroup, token.end()
            if kind == "close":
                break
            if kind == "assign" and members and not members[-1][0] and isinstance(members[-1][1], str | _Word):
                name = members.pop()[1]
                key = (name.text if isinstance(name, _Word) else str(name)).strip().lower() or "?"
                continue
            value = self._group(token[kind], depth + 1) if kind == "open" else _scalar(token, kind)
            members.append((key, value))
            key = ""
            if isinstance(value, _Cut):
                break
        group = _Group(opener == "[", members)
        return group if opener in "[{" else _Group(False, [("store_memory", group)])


def _scalar(token: re.Match[str], kind: str) -> object:
    text = token[kind]
    if kind in ("word", "assign"):
        return _Word(text)
    unclosed = token.end(kind) == token.end()
    if kind == "double" and _ESCAPE.sub("", text).count('"') % 2 and not unclosed:
        return _Word(text)  # It ended at a quotation's closing mark.
    if kind != "raw":
        text = _ESCAPE.sub(lambda it: chr(int(it[1][1:], 16)) if it[1][1:] else _CONTROLS.get(it[1], it[1]), text)
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")  # Joins escaped pairs.
    return _Cut(text) if unclosed else text

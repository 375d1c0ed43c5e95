"""Recognise keys, tokens, passwords and card numbers, which a flush must not store whatever the model says.

A text has a credential if it has one of these:

- a known shape, or a long random word;
- a card number;
- a credential's name with a value. That is whatever the credential is said to be, or what follows its name and is
  unlike a word. "Token" and "key" have other meanings, so they take less for a value.

A value is a secret wherever else in the conversation it stands.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence, Set

_SHAPES = re.compile(
    r"""
    -----BEGIN[A-Z ]+PRIVATE\ KEY
    | \b(?: sk-[\w-]{0,60}[A-Za-z0-9]{16} | [sr]k_(?:live|test)_\w{8} | whsec_\w{16} | gh[pousr]_\w{20}
          | github_pat_\w{20}
          | glpat-[\w-]{16} | xox[a-z]-[\w-]{10} | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{30} | ya29\.[\w-]{20}
          | (?:hf|npm|gsk)_[A-Za-z0-9]{30} | pypi-[\w-]{40} | SG\.[\w-]{16,}\.[\w-]{16} | eyJ[\w-]{8,}\.[\w-]{8,}\. )
    | \b(?:Bearer|Basic)\ (?=[\w.~+/-]*[\d=])[\w.~+/=-]{16}
    | ://[^\s/:@]*:[^\s/@]+@
    """,
    re.VERBOSE,
)

_SURE = r"""
    (?: (?<![^\W_]) (?: pass\ ?(?:word|phrase|code) | passwd | pwd | pin(?:\ (?:code|number))? | otp | cv[vc]2?
                      | (?:api|access|auth|app|bearer|client|encryption|jwt|licen[cs]e|private|refresh|secret|session
                          |shared|signing|ssh|totp|webhook|wi-?fi) [ _-]? (?:key|secret|token)
                      | (?:recovery|backup|security|verification|one-time|2fa|mfa|access)\ (?:code|key|answer)
                      | (?:seed|recovery)\ phrase | credential | secret(?=\ ?[=:])
                      | passwort | kennwort | contrase\u00f1a | mot\ de\ passe | senha | wachtwoord
                      | \u043f\u0430\u0440\u043e\u043b\u044c ) s? (?![^\W_])
      | \u5bc6\u7801 | \u5bc6\u78bc | \u30d1\u30b9\u30ef\u30fc\u30c9 | \ube44\ubc00\ubc88\ud638 )
"""
_TOKEN = r"(?<![^\W_]) tokens? (?![^\W_])"
_NAME = f"(?: {_SURE} | {_TOKEN} )"
_IS = r"""
    (?: \ (?:for|of|to|on|at|in|de|du|des|del|do|da|f\u00fcr|van) (?:\ (?!and\ |but\ )[^\s:=]+(?<!\.)){1,6}?
      | \ \([^)]*\) )?
    (?: ["']?\ ?[:=]\ ? | \ (?:is|was|are|ist|lautet|est|es|\u00e9|[-\u2013\u2014]):?\ ?(?<=[ :])
      | \ ?[\u662f\u4e3a\u306f\ub294] )
"""
# What people say about a password without giving it away.
_STATE = r"""
    (?: expired | expiring | forgotten | lost | locked | invalid | wrong | incorrect | weak | reset | changed | rotated
      | revoked | compromised | stored | kept | managed | missing | required | due | not | no\ longer ) (?:[.,]?\ |\.?$)
"""
_UNLIKE_A_WORD = r"""(?= ["'`\u201c\u2018]\S | (?=\S{3})\S{0,40}\d | \S{1,40}[!@\#$%^&*_]\w )"""
_GIVEN = re.compile(
    rf"""
    (?: (?: (?P<sure> {_SURE} ) | {_TOKEN} )
        (?: ["']?\ ?[:=]\ ?
          | {_IS} (?!{_STATE}) (?(sure) | (?: {_UNLIKE_A_WORD} | (?=\w{{6,}}(?:[.,;]|$)) ) )
          | \??,?\ (?:to\ |it's\ |it\ is\ )? {_UNLIKE_A_WORD} )
      | (?:set|changed|reset|updated)\ (?:\S+\ ){{0,3}} {_NAME} \ to\s
      | \bkey\b (?:\ \S+){{0,4}}? (?:\ is\ |\ ?[:=]\ ?) ["']? (?=\S{{0,40}}\d) (?=\S{{0,40}}[a-z]) (?=[\w+/=-]{{20}})
    ) (?=(?P<value>\S{{1,200}}))
    | \b(?:as|is)\ (?:the\ user's|their|his|her|my|the|a)\ (?:\S+\ ){{0,2}} {_NAME} (?:\ for\ |[.,;]|$)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PUNCTUATION = ".,;:!?()\"'`\u201c\u201d\u2018"

# India's postal code is called a PIN. It has six digits, and the fact that gives it speaks of a place and of no lock.
_POSTAL_PIN = re.compile(
    r"(?:\bpin ?code(?: (?:for|of|in)(?: [^\s\d]+){1,4}?)?|(?:(?<=[,(] )|(?<=\()|(?<=postal ))pin)"
    r"(?= ?(?:is |[:-] ?)?[1-8]\d\d ?\d{3}(?![\w-]| \d))",
    re.IGNORECASE,
)
_PLACE = re.compile(
    r"\b(?:liv(?:es?|ing)|resid\w+|moved|based|located|address|postal|deliver\w*|ship\w*|street|road|nagar|district"
    r"|city|village|area|india)\b",
    re.IGNORECASE,
)
_LOCK = re.compile(
    r"\b(?:card|bank\w*|atm|upi|account|wallet|sim|phone|device|laptop|tablet|app|log ?in|logs|sign\w*|\w*lock\w*|door"
    r"|gate|entry|entrance|keypad|alarm|safe|garage|voicemail|secret|secur\w+|access|verif\w+|confirm\w*|opens?)\b",
    re.IGNORECASE,
)

_CALLED_AN_ID = re.compile(
    r"\b(?:id|identifier|order|phone|mobile|tel|telephone|customer|invoice|tracking|ticket|reference|serial|imei|booking"
    r"|account|membership|loyalty)\b(?:\W+\w+){0,3}\W*$",
    re.IGNORECASE,
)
_CALLED_A_CARD = re.compile(r"\b(?:(?:credit|debit|payment|bank) card|visa|master ?card|amex|maestro)\b", re.IGNORECASE)
_CARD_WORD = re.compile(r"(?<!loyalty )(?<!membership )\bcard\b", re.IGNORECASE)
_DIGITS = re.compile(r"(?<![\d+])\d+(?:[ .\u2010-\u2015-]\d+)*")
_GROUPED = re.compile(r"\b(?:\d{4} ){3}\d{4}\b|\b\d{15,16}\b")
_ISSUED = re.compile(r"4(?:\d{12}|\d{15}|\d{18})|3[47]\d{13}|3[0689]\d{12}|(?:2[2-7]|35|5\d|6\d)\d{14}(?:\d{3})?")
_LONG_WORD = re.compile(r"(?<![\w+/.-])[\w+/=-]{32,}", re.ASCII)

MASK = "[removed]"
_ANY_NAME = re.compile(_NAME, re.VERBOSE | re.IGNORECASE)
_KEY_BLOCK = re.compile(r"-----BEGIN[A-Z ]+PRIVATE KEY-----.*?(?:-----END[A-Z ]+-----|\Z)", re.DOTALL)
_SENTENCE_BREAK = re.compile(r"((?<=[.!?;])[ \t]|[\n\u3002])")
_CLAUSE_BREAK = re.compile(r"(,? (?:and|but) |, (?=(?:I|my)\b))")


def holds_credential(fact: str, secrets: Set[str] = frozenset()) -> bool:
    text = _plain(fact)
    if any(_bare(word) in secrets for word in text.split()):
        return True
    text = _without_postal_pins(text)
    return bool(_SHAPES.search(text) or _GIVEN.search(text) or _holds_card(text) or _holds_random_word(text))


def secrets_in(turns: Iterable[str]) -> set[str]:
    """The words that a conversation gives as passwords and the like: a model may repeat one and not say what it is."""
    sentences = re.split(r"(?<=\. )", _plain(" ".join(turns)))
    found = _GIVEN.finditer("".join(map(_without_postal_pins, sentences)))
    words = (_bare(match["value"] or "") for match in found)
    # A short or plain word, as in "my password is too long", would refuse facts that have nothing to do with it.
    return {word for word in words if len(word) >= (8 if word.isalpha() else 4)}


def masked(texts: Sequence[str]) -> list[str]:
    """The messages of one exchange, without the clauses that give a credential."""
    secrets = secrets_in(texts)
    return [_masked(_KEY_BLOCK.sub(MASK, text), secrets, (_SENTENCE_BREAK, _CLAUSE_BREAK)) for text in texts]


def _masked(text: str, secrets: Set[str], breaks: Sequence[re.Pattern[str]]) -> str:
    """Look for it in ever smaller parts. If it lies across two of them, the larger part goes."""
    if not holds_credential(text, secrets):
        return text
    if breaks:
        rest = "".join(_masked(part, secrets, breaks[1:]) for part in breaks[0].split(text))
        if not holds_credential(rest, secrets):
            return rest
    before = text[: name.start()] if (name := _ANY_NAME.search(text)) else ""
    return MASK if holds_credential(before + MASK, secrets) else before + MASK


def _plain(text: str) -> str:
    if text.isascii():
        return " ".join(text.split())
    visible = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return " ".join(unicodedata.normalize("NFKC", visible).replace("\u2019", "'").split())


def _bare(word: str) -> str:
    return word.strip(_PUNCTUATION).casefold()


def _without_postal_pins(text: str) -> str:
    return _POSTAL_PIN.sub("postcode", text) if _PLACE.search(text) and not _LOCK.search(text) else text


def _called_an_id(text: str, position: int) -> bool:
    return bool(_CALLED_AN_ID.search(text[max(0, position - 60) : position]))


def _holds_card(text: str) -> bool:
    matches = [match for match in _DIGITS.finditer(text) if len(match[0]) >= 13]
    names_card = bool(matches and _CALLED_A_CARD.search(text))
    says_card = names_card or bool(matches and _CARD_WORD.search(text))
    for match in matches:
        groups = ["".join(str(int(digit)) for digit in group) for group in re.findall(r"\d+", match[0])]
        # One order number in ten passes the check digit, so what the fact calls the number decides.
        is_id = _called_an_id(text, match.start())
        if not is_id and names_card and 13 <= sum(map(len, groups)) <= 19:
            return True
        if is_id and not says_card:
            continue
        # The number may run on into an expiry date or a code.
        numbers = ("".join(groups[:count]) for count in range(1, min(len(groups), 19) + 1))
        # Or follow another number, if it is grouped as on a card.
        later = ("".join(each.split()) for each in _GROUPED.findall(" ".join(groups[1:])))
        if any(_ISSUED.fullmatch(number) and _passes_luhn(number) for number in (*numbers, *later)):
            return True
    return False


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number)]
    return (sum(digits[::2]) + sum(sum(divmod(digit * 2, 10)) for digit in digits[1::2])) % 10 == 0


def _holds_random_word(text: str) -> bool:
    """A key of no known maker: long, and changing between upper case, lower case and digits as no name does."""
    return any(
        len(re.findall(r"[a-z][A-Z]|[A-Z]{2}[a-z]", match[0])) >= 5
        and re.search(r"\d", match[0])
        and not _called_an_id(text, match.start())
        and not match[0].startswith("//")
        for match in _LONG_WORD.finditer(text)
    )

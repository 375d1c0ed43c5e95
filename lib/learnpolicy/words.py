"""The words of a text, in any script and with no dictionary."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

STEM = 5
"""So many of a word's first letters stand in for its stem."""

# Thai, Lao, Tibetan, Burmese, Khmer, Hangul, kana and Han: a run of these may hold many words.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
# Python's \w leaves out the vowel signs of the Indic scripts, and would cut their words to pieces.
_WORD = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])+)")
# Accents, and the vowel marks of Hebrew and Arabic, which people type or leave out as they please.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_NAME = re.compile(r"(?<=[^\s.!?:*-] )[^\W\d_a-z][^\W_]+|(?<![^\W_])[^\W_]*\d[^\W_]*")
# Stop words. Question words are rare in facts, so BM25 would otherwise give them a high weight.
_ASKING_WORDS = """
    a about an and any are as at be been by can could did do does for from had has have he her his how i if in is it me
    my of on or s she should t that the their them they this to was we were what when where which who whom whose why
    will with would you your also else here just more other others please so some such there these those too very
"""
_ASKING = frozenset(_ASKING_WORDS.split())


def folded(text: str) -> str:
    """In lower case, and without the marks that people may leave out."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text)))
    return text.casefold()


def words_in(text: str) -> Iterator[tuple[str, bool]]:
    """Each but the stop words, in lower case, and whether it is a whole word or characters of an unspaced script."""
    for unspaced, word in _WORD.findall(folded(text)):
        if unspaced:
            yield from ((each, False) for each in (*unspaced, *map(str.__add__, unspaced, unspaced[1:])))
        elif word not in _ASKING:
            yield word, True


def names_in(text: str) -> set[str]:
    """The words with a digit, or with a capital that does not begin a sentence, in lower case."""
    found = (name for name in _NAME.findall(text) if name[0].isupper() or not name.isalpha())
    return set(map(folded, found))

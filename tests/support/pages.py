"""Reads a page for a person or for a ticket."""

import re
from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.texts: dict[str, list[str]] = {}
        """What is quoted from the records, by section."""
        self.headings: list[str] = []
        self._all: list[str] = []
        self._section, self._into = "", []
        self.feed(html.partition("<body>")[2])

    def handle_starttag(self, tag, attrs) -> None:
        self._section = dict(attrs).get("id", self._section)
        if dict(attrs).get("class") == "text":
            self._into = self.texts.setdefault(self._section, [])
        elif tag == "h2":
            self._into = self.headings

    def handle_endtag(self, tag) -> None:
        self._into = []

    def handle_data(self, data) -> None:
        self._into.append(data)
        self._all.append(data)

    @property
    def words(self) -> str:
        return " ".join(" ".join(self._all).split())

    @property
    def internals(self) -> list[str]:
        """Paths, hashes, raw times and our own fields."""
        return re.findall(r"\w/\w|/\w+/|\.json|[0-9a-f]{8}|\d{4}-\d\d-\d\d|(?i:learnpolicy)", self.words)

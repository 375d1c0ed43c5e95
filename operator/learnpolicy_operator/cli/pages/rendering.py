"""Fills in a page. All text is escaped, and a page has no script and nothing to fetch."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import jinja2


def _day(time: datetime) -> str:
    return f"{time.day} {time:%B %Y}"


def template(name: str) -> jinja2.Template:
    """`name` is a path below the command line's package."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("learnpolicy_operator.cli", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(day=_day, number="{:,}".format)
    return environment.get_template(name)


def rendered(name: str, /, **values: Any) -> Iterator[bytes]:
    stream = template(name).stream(**values)
    stream.enable_buffering(20)
    return (piece.encode(errors="replace") for piece in stream)

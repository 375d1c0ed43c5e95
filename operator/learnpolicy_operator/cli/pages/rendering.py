"""Fills in a page. All text is escaped, and a page has no script and nothing to fetch."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import jinja2


def _day(time: datetime) -> str:
    return f"{time.day} {time:%B %Y}"


def rendered(template: str, **values: Any) -> Iterator[bytes]:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(day=_day, number="{:,}".format)
    stream = environment.get_template(template).stream(**values)
    stream.enable_buffering(20)
    return (piece.encode(errors="replace") for piece in stream)

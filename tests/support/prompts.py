"""Reading what an agent sent to its model."""

import re


def facts_in(prompt: str) -> list[str]:
    """The facts that recall put in a prompt, in their order."""
    days = re.findall(r"^- (?:\d{4}-\d\d-\d\d|undated): (.*)$", prompt, re.MULTILINE)
    return [fact for day in days for fact in day.split(" | ")]


def recalled(model) -> list[str]:
    return facts_in(model.prompt)


def number_of(fact, request):
    """As a flush is shown the stored facts."""
    return int(re.search(rf"^(\d+)\. {re.escape(fact)}$", request.text(), re.MULTILINE)[1])

"""The report as one HTML page, with no script and nothing to fetch."""

import jinja2

from learnpolicy_operator.cli.report.model import Findings

_NEVER_FOLDED = 20


def render(findings: Findings) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # In a long page, what needs attention must come first.
    covered = sorted(findings.covered, key=lambda each: (not each.problems, not each.unknown, not each.out_of_reach))
    erasures = sorted(
        findings.erasures,
        key=lambda each: (each.is_waiting, each.finished or each.created or findings.time),
        reverse=True,
    )
    shown = max(_NEVER_FOLDED, sum(bool(each.problems or each.unknown or each.out_of_reach) for each in covered))
    template = environment.get_template("page.html")
    return template.render(report=findings, covered=covered, shown=shown, erasures=erasures)

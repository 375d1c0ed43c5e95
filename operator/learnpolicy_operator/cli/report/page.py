"""The report as one HTML page, with no script and nothing to fetch."""

from learnpolicy_operator.cli.pages.rendering import template
from learnpolicy_operator.cli.report.model import Findings

_NEVER_FOLDED = 20


def render(findings: Findings) -> str:
    # In a long page, what needs attention must come first.
    covered = sorted(findings.covered, key=lambda each: (not each.problems, not each.unknown, not each.out_of_reach))
    erasures = sorted(
        findings.erasures,
        key=lambda each: (each.is_waiting, each.finished or each.created or findings.time),
        reverse=True,
    )
    shown = max(_NEVER_FOLDED, sum(bool(each.problems or each.unknown or each.out_of_reach) for each in covered))
    return template("report/page.html").render(report=findings, covered=covered, shown=shown, erasures=erasures)

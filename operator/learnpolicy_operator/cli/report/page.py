"""The report as one HTML page, with no script and nothing to fetch."""

import jinja2

from learnpolicy_operator.cli.report.model import Findings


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
    return environment.get_template("page.html").render(report=findings, covered=covered, erasures=erasures)

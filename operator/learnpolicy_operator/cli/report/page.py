"""The report as one HTML page, with no script and nothing to fetch."""

import jinja2

from learnpolicy_operator.cli.report.findings import Findings


def render(findings: Findings) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    days = [d for each in findings.covered for d in (each.oldest_days, each.limits["maxAgeDays"].value) if d]
    return environment.get_template("page.html").render(report=findings, scale=max(days, default=1) * 1.05)

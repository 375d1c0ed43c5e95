"""`learnpolicy report`: what the policies enforce and what they do not, for someone who does not use kubectl."""

import sys
from datetime import UTC, datetime
from pathlib import Path

from learnpolicy_operator.cli.remote import audits, sources
from learnpolicy_operator.cli.remote.connection import connected
from learnpolicy_operator.cli.remote.view import View
from learnpolicy_operator.cli.report import findings, page, verifying
from learnpolicy_operator.cli.terminal.errors import DONE, FAILED, CommandError
from learnpolicy_operator.cli.terminal.output import progress, warn
from learnpolicy_operator.cli.terminal.where import Where


def report(where: Where, *, output: Path | None, as_json: bool, verify: bool = False) -> int:
    """Covers every namespace, unless -n names one."""
    with connected(where) as (kube, _), progress() as show:
        show("Reading the cluster")
        found = findings.gather(kube, where.namespace, datetime.now(UTC).replace(microsecond=0))
        if verify:
            plan = sources.everything(View.load(kube, where.namespace), where.namespace)
            verifying.add(found, audits.gather(kube, plan, verify=True, progress=show))
    for line in found.unread:
        warn(line)
    code = FAILED if verify and (found.unread or any(each.faults for each in found.verified or ())) else DONE
    text = found.model_dump_json(indent=2, exclude_none=True) + "\n" if as_json else page.render(found)
    if output is None and (as_json or not sys.stdout.isatty()):
        sys.stdout.buffer.write(text.encode())
        return code
    output = output or Path("learnpolicy-report.html")
    try:
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise CommandError(f"cannot write {output}: {error.strerror}") from None
    print(f"Wrote {output}", file=sys.stderr)
    return code

"""`learnpolicy validate`: checks files without a cluster."""

import sys
from pathlib import Path
from typing import Any

from learnpolicy_operator.cli.local import policy_file
from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.cli.terminal.errors import BAD_USAGE, DONE


def validate(files: list[Path], *, as_json: bool) -> int:
    verdicts = [_verdict(file) for file in files]
    if as_json:
        output.print_json(verdicts)
    for verdict in () if as_json else verdicts:
        for fault in verdict["errors"]:
            print(f"error: {output.plain(fault)}", file=sys.stderr)
        for resource in verdict["resources"]:
            local = resource["kind"] == "LearnPolicy" and "targetRef" not in resource["spec"]
            note = " for use with --policy; a cluster also needs spec.targetRef" if local else ""
            print(output.plain(f"{verdict['file']}: {resource['kind']} {resource['name']} is valid{note}"))
    return DONE if all(verdict["valid"] for verdict in verdicts) else BAD_USAGE


def _verdict(file: Path) -> dict[str, Any]:
    try:
        resources, faults = policy_file.load(file), []
    except policy_file.InvalidFile as error:
        resources, faults = [], error.faults
    found = [{"kind": each.kind, "name": each.metadata.name, "spec": each.spec.wire()} for each in resources]
    return {"file": str(file), "valid": not faults, "resources": found, "errors": faults}

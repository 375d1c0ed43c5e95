"""Writes the CRDs and the policy reference from the models. Run it in the checkout; --check only compares."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from learnpolicy_operator.api.crd import definition, schema_of
from learnpolicy_operator.api.kinds import KINDS

_NOTICE = "Generated from operator/learnpolicy_operator/api by `make generate`. Do not edit."


def _rows(schema: dict[str, Any], prefix: str) -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        required = " (required)" if name in schema.get("required", ()) else ""
        description = " ".join(field.get("description", "").split())
        yield f"| `{prefix}{name}`{required} | {_type(field)} | {description} |"
        if name != "conditions":
            yield from _rows(field.get("items", field), f"{prefix}{name}{'[]' * ('items' in field)}.")


def _type(field: dict[str, Any]) -> str:
    if "enum" in field:
        return ", ".join(f"`{value}`" for value in field["enum"])
    if "maximum" in field:
        lowest = f"above {field['minimum']}" if field.get("exclusiveMinimum") else field["minimum"]
        return f"{field['type']}, {lowest} to {field['maximum']:,}"
    if "items" in field:
        return "list" + (f", at most {field['maxItems']}" if "maxItems" in field else "")
    return "map" if "additionalProperties" in field else str(field.get("format") or field.get("type", "any"))


def _reference() -> str:
    lines = [f"<!-- {_NOTICE} -->", "", "# Resource reference", ""]
    lines += ["All are in `learnpolicy.dev/v1alpha1`. [Policies](policies.md) explains how they combine.", ""]
    policy_rows: list[str] = []
    for kind in KINDS:
        spec = schema_of(kind.spec)
        rows = [*_rows(spec, "spec."), *_rows(schema_of(kind.status), "status.")]
        lines += [f"## {kind.name}", "", spec["description"], ""]
        if kind.name == "ClusterLearnPolicy":
            lines += ["It has the fields of a LearnPolicy's spec but `targetRef`, its `status.lastPrune`, and:", ""]
            rows = [row for row in rows if row not in policy_rows]
        policy_rows = policy_rows or rows
        lines += ["| Field | Type | Meaning |", "|---|---|---|", *rows, ""]
    return "\n".join(lines)


def generated_files() -> dict[Path, str]:
    files = {Path("docs/reference.md"): _reference()}
    for kind in KINDS:
        # Through JSON, so that YAML makes no anchors of shared objects.
        text = f"# {_NOTICE}\n" + yaml.safe_dump(json.loads(json.dumps(definition(kind))), width=120)
        files[Path(f"crds/{kind.plural}.yaml")] = text
        # Among the templates, since Helm never upgrades a chart's crds/ folder.
        files[Path(f"charts/learnpolicy/templates/crds/{kind.plural}.yaml")] = (
            f"{{{{- if .Values.crds.install }}}}\n{text}{{{{- end }}}}\n"
        )
    return files


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    stale = {path: text for path, text in generated_files().items() if not path.exists() or path.read_text() != text}
    for path, text in stale.items():
        if check:
            print(f"{path} differs from the models; run `make generate`", file=sys.stderr)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    return int(check and bool(stale))


if __name__ == "__main__":
    sys.exit(main())

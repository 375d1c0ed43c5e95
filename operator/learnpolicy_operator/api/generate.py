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
_INTRODUCTION = """\
Look up a field of `learnpolicy.dev/v1alpha1` here. [Policies](policies.md) explains how they combine. Selectors are
Kubernetes' label selectors. For the fields within a status's objects, ask the cluster:
`kubectl explain learnlocation.status.access`."""


def _rows(schema: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    """Each field's path, and its row."""
    for name, field in schema.get("properties", {}).items():
        path = prefix + name
        required = " (required)" if name in schema.get("required", ()) and path.startswith("spec.") else ""
        description = " ".join(field.get("description", "").split())
        yield path, f"| `{path}`{required} | {_type(field)} | {description} |"
        if _is_spelt_out(path):
            yield from _rows(field.get("items", field), f"{path}{'[]' * ('items' in field)}.")


def _is_spelt_out(path: str) -> bool:
    """Whether the page lists the fields within this one."""
    return path == "status.lastPrune" or (path.startswith("spec.") and not path.lower().endswith("selector"))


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
    lines = [f"<!-- {_NOTICE} -->", "", "# Resource reference", "", _INTRODUCTION, ""]
    listed_under: dict[str, str] = {}
    for kind in KINDS:
        spec = schema_of(kind.spec)
        rows = [*_rows(spec, "spec."), *_rows(schema_of(kind.status), "status.")]
        if kind.name == "LearnLocation":  # What is within its lastPrune is the controller's bookkeeping.
            rows = [(path, row) for path, row in rows if path.count(".") == 1]
        lines += [f"## {kind.name}", "", spec["description"], ""]
        repeated: dict[str, list[str]] = {}
        for path, row in rows:
            if row in listed_under and path.count(".") == 1:
                repeated.setdefault(listed_under[row], []).append(f"`{path}`")
        for earlier, paths in repeated.items():
            lines += [f"As in a {earlier}: {', '.join(paths)}.", ""]
        lines += ["| Field | Type | Meaning |", "|---|---|---|"]
        lines += [*(row for _, row in rows if row not in listed_under), ""]
        listed_under = {row: kind.name for _, row in rows} | listed_under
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

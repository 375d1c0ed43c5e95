"""Turns the models into CustomResourceDefinitions."""

from typing import Any

from pydantic import BaseModel

from learnpolicy_operator.api.base import GROUP, VERSION
from learnpolicy_operator.api.kinds import Kind

_READY = '.status.conditions[?(@.type=="Ready")]'
_READINESS = (("Ready", "string", f"{_READY}.status"), ("Reason", "string", f"{_READY}.reason"))
_AGE = ("Age", "date", ".metadata.creationTimestamp")


def schema_of(model: type[BaseModel]) -> dict[str, Any]:
    """The model as a structural schema: no references, nulls or defaults."""
    schema = model.model_json_schema()
    return _structural(schema, schema.pop("$defs", {}))


def _structural(node: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    node = {key: value for key, value in node.items() if key not in ("title", "default")}
    if reference := node.pop("$ref", None):
        return _structural(definitions[reference.rpartition("/")[2]] | node, definitions)
    if choices := [choice for choice in node.pop("anyOf", ()) if choice.get("type") != "null"]:
        if node.get("x-kubernetes-int-or-string"):
            return node | {key: value for key, value in choices[0].items() if key != "type"}
        (choice,) = choices
        return _structural(choice | node, definitions)
    if "exclusiveMinimum" in node:
        node |= {"minimum": node["exclusiveMinimum"], "exclusiveMinimum": True}
    if "properties" in node:
        node.pop("additionalProperties", None)
        node["properties"] = {name: _structural(value, definitions) for name, value in node["properties"].items()}
    for child in ("items", "additionalProperties"):
        if child in node:
            node[child] = _structural(node[child], definitions)
    return node


def definition(kind: Kind) -> dict[str, Any]:
    spec = schema_of(kind.spec)
    columns = (*kind.columns, *(_READINESS if kind.is_applied_by_users else ()), _AGE)
    version: dict[str, Any] = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "additionalPrinterColumns": [{"name": name, "type": type_, "jsonPath": path} for name, type_, path in columns],
        "schema": {
            "openAPIV3Schema": {
                "type": "object",
                "description": spec["description"],
                "required": ["spec"],
                "properties": {"spec": spec, "status": schema_of(kind.status)},
            }
        },
    }
    if kind.selectable:
        version["selectableFields"] = [{"jsonPath": path} for path in kind.selectable]
    names: dict[str, Any] = {"kind": kind.name, "plural": kind.plural, "singular": kind.name.lower()}
    if kind.is_applied_by_users:
        version["subresources"], names["categories"] = {"status": {}}, ["learn"]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{kind.plural}.{GROUP}",
            "annotations": {"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Delete=false"},
        },
        "spec": {
            "group": GROUP,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": names | ({"shortNames": [kind.short_name]} if kind.short_name else {}),
            "versions": [version],
        },
    }

"""Reads policies from YAML files, as strictly as the API server would and with better advice."""

import difflib
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from learnpolicy_operator.api.base import API_VERSION, GROUP, ContainerName, ObjectName, Spec
from learnpolicy_operator.api.kinds import KINDS
from learnpolicy_operator.api.policy import SPELLINGS, Settings, TargetRef
from learnpolicy_operator.api.schedule import DEFAULT_SCHEDULE, InvalidSchedule, parse_schedule
from learnpolicy_operator.cli.local.yaml_file import read_documents
from learnpolicy_operator.cli.terminal.errors import UsageError


class LocalPolicySpec(Settings):
    """A LearnPolicy's spec, whose target may be left out where there is no cluster."""

    target_ref: TargetRef | None = None


class Metadata(Spec, extra="ignore"):
    name: ObjectName = "local"
    namespace: ContainerName | None = None


SPECS: dict[str, type[Spec]] = {kind.name: kind.spec for kind in KINDS if issubclass(kind.spec, Spec)} | {
    "LearnPolicy": LocalPolicySpec
}
_TOP_LEVEL = ("apiVersion", "kind", "metadata", "spec", "status")
_METADATA = (
    *("name", "namespace", "labels", "annotations", "generateName", "uid", "resourceVersion", "generation"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "finalizers", "ownerReferences"),
    *("managedFields", "selfLink"),
)


@dataclass(frozen=True)
class Manifest:
    kind: str
    metadata: Metadata
    spec: Spec
    status: Any = None
    """Of a resource that was saved from a cluster."""


class InvalidFile(UsageError):
    def __init__(self, faults: list[str]) -> None:
        super().__init__("\n".join(faults))
        self.faults = faults


def load(file: Path) -> list[Manifest]:
    """Our resources in a file. Documents of other APIs, such as the Deployment, are passed over."""
    resources, faults = [], []
    try:
        documents = [item for document in read_documents(file) for item in _items(document)]
    except UsageError as error:
        raise InvalidFile([str(error)]) from None
    for number, document in enumerate(documents, 1):
        where = f"{file}, document {number}" if len(documents) > 1 else str(file)
        try:
            if resource := _resource(document):
                resources.append(resource)
        except InvalidFile as error:
            faults += [f"{where}: {fault}" for fault in error.faults]
    if faults or not resources:
        raise InvalidFile(faults or [f"{file}: there is no LearnPolicy in it"])
    return resources


def _items(document: Any) -> list[Any]:
    """`kubectl get -o yaml` wraps several objects in a List."""
    if isinstance(document, dict) and document.get("kind") == "List" and isinstance(document.get("items"), list):
        return list(document["items"])
    return [] if document is None else [document]


def _resource(document: Any) -> Manifest | None:
    if not isinstance(document, dict):
        raise InvalidFile([f"expected a mapping with apiVersion, kind and spec, and found {type(document).__name__}"])
    version, kind = document.get("apiVersion"), document.get("kind")
    is_ours = str(kind).lower() in map(str.lower, SPECS) or str(version).startswith(GROUP)
    if version and kind and not is_ours:
        return None
    faults = [_unknown(str(key), _TOP_LEVEL, "") for key in document if key not in _TOP_LEVEL]
    if version != API_VERSION:
        faults.append(f"apiVersion: must be {API_VERSION}")
    if not isinstance(kind, str) or kind not in SPECS:
        raise InvalidFile([*faults, f"kind: must be one of {', '.join(SPECS)}{_suggestion(str(kind), list(SPECS))}"])
    metadata = _validated(Metadata, document.get("metadata"), "metadata", faults)
    if isinstance(document.get("metadata"), dict):
        faults += [_unknown(str(key), _METADATA, "metadata.") for key in document["metadata"] if key not in _METADATA]
    spec = _validated(SPECS[kind], document.get("spec"), "spec", faults)
    if isinstance(spec, Settings) and spec.prune:
        try:
            parse_schedule(spec.prune.schedule or DEFAULT_SCHEDULE, spec.prune.time_zone)
        except InvalidSchedule as error:
            faults.append(f"spec.{error}")
    if faults:
        raise InvalidFile(faults)
    return Manifest(kind, metadata, spec, document.get("status"))


def _validated(model: type[Spec], value: Any, field: str, faults: list[str]) -> Any:
    try:
        return model.model_validate({} if value is None else value)
    except ValidationError as error:
        faults += [_describe(model, field, fault) for fault in error.errors()]
        return None


def _describe(model: type[Spec], field: str, fault: Any) -> str:
    path = fault["loc"]
    if fault["type"] in ("extra_forbidden", "invalid_key"):
        parent = ".".join(map(str, (field, *path[:-1], "")))
        return _unknown(str(path[-1]), _fields_at(model, path[:-1]), parent)
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if fault["type"] == "model_type":
        message = "must be a mapping"
    elif fault["type"] == "missing":
        message = "is required"
    if isinstance(fault["input"], str | int | float):
        message += f", not {fault['input']!r:.80}" if fault["type"] != "value_error" else ""
    return f"{'.'.join(map(str, (field, *path)))}: {message}"


def _unknown(key: str, known: typing.Sequence[str], parent: str) -> str:
    """A real field at the wrong depth is a slip of indentation, which no nearby spelling would explain."""
    homes = [path for path in _paths(LocalPolicySpec, "spec") if path.endswith(f".{SPELLINGS.get(key, key)}")]
    advice = _suggestion(key, known) or (f"; did you mean {homes[0]}?" if homes else "")
    return f"{parent}{key}: unknown field{advice or '; known here are ' + ', '.join(known)}"


def _suggestion(word: str, known: typing.Sequence[str]) -> str:
    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower().replace("_", ""), spellings, n=1, cutoff=0.7)
    return f"; did you mean {spellings[nearest[0]]}?" if nearest else ""


def _fields(model: type[BaseModel]) -> dict[str, type[BaseModel] | None]:
    return {field.alias or name: _model_in(field.annotation) for name, field in model.model_fields.items()}


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, typing.get_args(annotation))), None)


def _fields_at(model: type[BaseModel], path: tuple[str | int, ...]) -> list[str]:
    for part in path:
        model = _fields(model).get(str(part)) or model
    return list(_fields(model))


def _paths(model: type[BaseModel], parent: str) -> Iterator[str]:
    for name, inner in _fields(model).items():
        yield f"{parent}.{name}"
        if inner:
            yield from _paths(inner, f"{parent}.{name}")

"""What all models share: camelCase on the wire, and the rules for Kubernetes names."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

GROUP = "learnpolicy.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
ObjectName = Annotated[str, Field(max_length=253, pattern=rf"^{_LABEL}(\.{_LABEL})*$")]
OptionalObjectName = Annotated[str, Field(max_length=253, pattern=rf"^({_LABEL}(\.{_LABEL})*)?$")]
ContainerName = Annotated[str, Field(max_length=63, pattern=rf"^{_LABEL}$")]


class Model(BaseModel):
    """Something that we write: built by field name, and tolerant of fields from a later release."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, use_attribute_docstrings=True
    )

    def wire(self) -> dict[str, Any]:
        """The JSON form, without what is not set."""
        return self.model_dump(mode="json", exclude_none=True)


class Spec(Model):
    """Something that a user writes: read as strictly as the API server reads it."""

    model_config = ConfigDict(validate_by_name=False, extra="forbid", strict=True, frozen=True)


def rules(*pairs: tuple[str, str]) -> dict[str, Any]:
    """CEL rules for a CRD schema, as (rule, message) pairs."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in pairs]}

"""Kubernetes label selectors."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from learnpolicy_operator.api.base import Spec, rules

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?"
_VALUES_FIT = "In and NotIn need values; Exists and DoesNotExist take none"
LabelValue = Annotated[str, Field(max_length=63, pattern=rf"^({_NAME})?$")]


class Requirement(Spec):
    """A test of one label."""

    key: Annotated[str, Field(max_length=317, pattern=rf"^([-a-z0-9.]+/)?{_NAME}$")]
    """The label."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """The test."""
    values: Annotated[list[LabelValue], Field(max_length=1000)] | None = None
    """The values for In and NotIn."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            ("(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)", _VALUES_FIT)
        )
    )

    @model_validator(mode="after")
    def _values_fit(self) -> Self:
        if (self.operator in ("In", "NotIn")) != bool(self.values):
            raise ValueError(_VALUES_FIT)
        return self

    def matches(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class LabelSelector(Spec):
    """Matches objects that pass every test."""

    match_labels: Annotated[dict[str, LabelValue], Field(max_length=64)] | None = None
    """Labels that must have these values."""
    match_expressions: Annotated[list[Requirement], Field(max_length=64)] | None = None
    """Further tests."""

    @property
    def keys(self) -> set[str]:
        return {*(self.match_labels or ()), *(each.key for each in self.match_expressions or ())}

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(labels.get(key) == value for key, value in (self.match_labels or {}).items()) and all(
            requirement.matches(labels) for requirement in self.match_expressions or ()
        )

"""The specs of LearnErasure, ClusterLearnErasure and LearnRestore, which each run once."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, ConfigDict, Field, ValidationInfo

from learnpolicy_operator.api.base import Spec, rules
from learnpolicy_operator.api.policy import TargetRef
from learnpolicy_operator.api.selector import LabelSelector

DEFAULT_DEADLINE = timedelta(days=30)
MAX_ALIASES = 16
MAX_REFERENCE = 200

_NO_ID = r"^\s*$|[\x00-\x1f]"
_NO_ID_MESSAGE = "must not be empty or blank, or hold control characters"


def _is_an_id(user_id: str) -> str:
    if re.search(_NO_ID, user_id):
        raise ValueError(_NO_ID_MESSAGE)
    return user_id


# It may come from a request's header or body, so it is any text. Whoever makes a path of it must encode it.
UserId = Annotated[
    str,
    Field(max_length=1024, json_schema_extra=rules((f"!self.matches(r'{_NO_ID}')", _NO_ID_MESSAGE))),
    AfterValidator(_is_an_id),
]
_REPEATED = "aliases must differ from each other and from userId"


def _are_other_ids(aliases: list[str], others: ValidationInfo) -> list[str]:
    if len({*aliases, (others.data or {}).get("user_id")}) <= len(aliases):
        raise ValueError(_REPEATED)
    return aliases


Aliases = Annotated[list[UserId], Field(max_length=MAX_ALIASES), AfterValidator(_are_other_ids)]
Reference = Annotated[str, Field(max_length=MAX_REFERENCE)]
StoreName = Annotated[str, Field(max_length=64, pattern=r"^[a-z_]+$")]
Time = Annotated[datetime, AwareDatetime, Field(strict=False)]
Seconds = Annotated[int, Field(ge=0, le=2**31 - 1)]
_IMMUTABLE = ("self == oldSelf", "spec is immutable")
_EACH_ID_ONCE = (
    "!has(self.aliases) || self.aliases.all(a, a != self.userId && self.aliases.exists_one(b, a == b))",
    _REPEATED,
)


def ids_in(spec: Mapping[str, Any]) -> list[str]:
    """Every id that a request names, with userId first."""
    return [spec["userId"], *(spec.get("aliases") or ())] if spec.get("userId") else []


def id_fields(ids: list[str]) -> dict[str, str]:
    """Each id by the field of the spec that holds it. A message names the field, since it may hold no id."""
    return {f"aliases[{at - 1}]" if at else "userId": each for at, each in enumerate(ids)}


class RequestSpec(Spec):
    """What both kinds of request for one workload have."""

    target_ref: TargetRef
    reference: Reference | None = None
    """Free text of up to 200 characters, such as a ticket's number. Receipts keep it, with `*` for each id."""
    ttl_seconds_after_finished: Seconds | None = None
    """Delete this object so long after it has finished. Its receipt stays. Default: never."""

    model_config = ConfigDict(json_schema_extra=rules(_IMMUTABLE))


class LearnErasureSpec(RequestSpec):
    """Destroys one person's data on every volume of a workload and in its bucket, and leaves a receipt."""

    user_id: UserId
    """The person's exact id: the one that identity names, or that the agent gives to PraisonAI."""
    aliases: Aliases | None = None
    """The same person's other ids, each once."""

    model_config = ConfigDict(json_schema_extra=rules(_IMMUTABLE, _EACH_ID_ONCE))


class ClusterLearnErasureSpec(Spec):
    """Destroys one person's data in the covered workloads of many namespaces, and leaves a summary receipt."""

    user_id: UserId
    """The person's exact id: the one that identity names, or that the agents give to PraisonAI."""
    aliases: Aliases | None = None
    """The same person's other ids, each once."""
    reference: Reference | None = None
    """Free text of up to 200 characters, such as a ticket's number. Receipts keep it, with `*` for each id."""
    namespace_selector: LabelSelector | None = None
    """Only these namespaces. Default: all."""
    deadline: Time | None = None
    """Past this time Ready says Overdue, and the work goes on. Default: 30 days after creation."""
    ttl_seconds_after_finished: Seconds | None = None
    """Delete this object so long after it has finished. Its receipt stays. Default: never."""

    model_config = ConfigDict(json_schema_extra=rules(_IMMUTABLE, _EACH_ID_ONCE))


class LearnRestoreSpec(RequestSpec):
    """Moves archived entries back into their stores, from the volume or the bucket."""

    user_id: UserId | None = None
    """Only this user's entries."""
    store: StoreName | None = None
    """Only this store's entries, such as persona."""
    entry_ids: Annotated[list[Annotated[str, Field(max_length=128)]], Field(min_length=1, max_length=500)] | None = None
    """Only these entries."""
    evicted_after: Time | None = None
    """Only entries evicted after this time."""


Phase = Literal["Waiting", "Running", "Completed", "Partial", "Failed"]

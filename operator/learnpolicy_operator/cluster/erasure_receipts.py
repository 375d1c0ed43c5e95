"""What reports need of erasures after the requests are gone. Each is a ConfigMap in the operator's namespace."""

from datetime import datetime
from typing import ClassVar, Literal, Self

from learnpolicy.layout import user_key
from learnpolicy_operator.api.kinds import ROLE_LABEL
from learnpolicy_operator.api.summary import Asked
from learnpolicy_operator.archive.receipts import without
from learnpolicy_operator.cluster.kube.client import CONFIG_MAPS, Json, Kube
from learnpolicy_operator.cluster.objects.location import NAMESPACE_LABEL
from learnpolicy_operator.cluster.objects.request import StoredClusterErasure, StoredRequest

_FILE = "receipt.json"


def asked(request: StoredRequest | StoredClusterErasure) -> Json:
    """The fields of `Asked`."""
    users, reference = request.user_ids, request.spec.get("reference")
    return {
        "name": without(users, request.name),
        "user_key": user_key(request.spec["userId"]),
        "alias_keys": [user_key(alias) for alias in users[1:]],
        "reference": reference and without(users, reference),
    }


class ErasureReceipt(Asked):
    """Of a LearnErasure."""

    PREFIX: ClassVar = "learnpolicy-request."
    SELECTOR: ClassVar = f"{ROLE_LABEL}=request-receipt"

    uid: str
    workload: str
    """As namespace/kind/name."""
    phase: str
    entries: int | None = None
    created: datetime
    finished: datetime | None = None
    message: str

    @classmethod
    def of(cls, request: StoredRequest) -> Self:
        status = request.status
        return cls(
            uid=request.uid,
            **asked(request),
            workload=str(request.target),
            phase=status.get("phase", "Waiting"),
            entries=status.get("entries"),
            created=request.created,
            finished=request.finished,
            message=next((condition["message"] for condition in status.get("conditions", ())), ""),
        )

    @classmethod
    def from_config_map(cls, body: Json) -> Self:
        return cls.model_validate_json(body["data"][_FILE])

    def save(self, kube: Kube, home: str) -> None:
        name, data = self.PREFIX + self.uid, {_FILE: self.model_dump_json()}
        if (found := kube.get(CONFIG_MAPS, home, name)) is None:
            labels = dict([self.SELECTOR.split("=")]) | {NAMESPACE_LABEL: self.workload.partition("/")[0]}
            kube.create(CONFIG_MAPS, home, {"metadata": {"name": name, "labels": labels}, "data": data})
        elif found["data"] != data:
            kube.merge(CONFIG_MAPS, home, name, {"data": data})


class Begun(Asked):
    """What a report needs from the record of an unfinished ClusterLearnErasure, which has a ConfigMap of its own."""

    PREFIX: ClassVar = "learnpolicy-erasing."
    ROLE: ClassVar = "erasure-record"
    FILE: ClassVar = "record.json"

    format: Literal[1] = 1
    uid: str
    namespace_selector: Json | None = None
    created: datetime
    deadline: datetime
    entries: int = 0

    @classmethod
    def from_config_map(cls, body: Json) -> Self:
        return cls.model_validate_json(body["data"][cls.FILE])

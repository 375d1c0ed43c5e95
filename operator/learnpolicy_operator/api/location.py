"""LearnLocation, which the controller writes for each directory, database or bucket prefix that holds data."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import WithJsonSchema

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.chain import Head
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import Destination

_ANY_OBJECT = WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})
Fragment = Annotated[dict[str, Any], _ANY_OBJECT]

LocationType = Literal["Directory", "Database", "Prefix", "Bucket", "Volume", "Pods", "Unrecorded"]
State = Literal["InUse", "Left", "Failing", "NotCovered", "OutOfReach"]


class LearnLocationSpec(Model):
    """Somewhere that holds people's data. The controller writes it, and it outlives the workloads that used it."""

    type: LocationType
    """A directory on a claim; a database; a workload's prefix in a bucket; a cluster policy's whole bucket; a
    PersistentVolume that has outlived its claim; the disks of protected pods that have no claim; or all that a
    namespace has past its limit of locations."""
    namespace: str
    """The namespace that the data belongs to, which may be gone. Empty for a Bucket."""
    address: str
    """Where the data is."""
    claim: str | None = None
    """The claim that a Directory is on."""
    path: str | None = None
    """A Directory's path from the root of its claim."""
    is_store_path: bool | None = None
    """True if a Directory is one of storage.storePaths, and not a data directory."""


class LocationUser(Model):
    """A workload that uses the location, or has used it."""

    workload: str
    """As Kind/name. For a Bucket, the cluster policy."""
    current: bool = True
    """Whether it uses the location now."""
    enforced: bool = False
    """Whether a policy was enforced on it while it used the location."""
    labels: dict[str, str] | None = None
    """The last labels of its pods. Once it is gone, cluster policies select the location by these."""
    owed_since: datetime | None = None
    """When a prune became due that is late."""


class LocationHold(Model):
    """A legal hold."""

    policy: str
    """The policy that placed it, which may be gone."""
    since: datetime
    """When it was first recorded here. A hold that an upgrade or a marker has brought is older."""
    lifted: bool | None = None
    """True while the policy says legalHold: false, so that Jobs remove its markers."""


class FileAccess(Model):
    """How a Job mounts a Directory."""

    sub_path: str = ""
    """The subPath that the workload mounted."""
    user: int | None = None
    """The user that owns the files."""
    group: int | None = None
    """Their group."""
    groups: list[int] = []
    """The user's other groups."""
    security: Fragment = {}
    """The seLinuxOptions and capabilities of the agent's container."""


class UrlAccess(Model):
    """Where a Job finds a Database's URL. A URL that is written out in the workload's spec is never copied here."""

    name: str
    """What messages call the database."""
    variable: str
    """The variable that has it."""
    value_from: Fragment | None = None
    """The key of a Secret or ConfigMap."""
    env_from: list[Fragment] = []
    """Or else the Secrets and ConfigMaps that the variable may come from."""
    optional: bool | None = None
    """True if only a cluster policy says that there may be such a URL."""


class Access(Model):
    """How a Job reaches the location without the workload's spec."""

    files: FileAccess | None = None
    url: UrlAccess | None = None
    bucket: Annotated[Destination, _ANY_OBJECT] | None = None
    """The archive.s3 and the cluster's name of a Prefix or Bucket."""
    service_account_name: str | None = None
    """What prune.serviceAccountName was."""
    placement: Fragment = {}
    """The workload's tolerations, choice of nodes and pull secrets."""


class ReceiptHead(Model):
    """The newest receipt that a Job has reported, for one workload and volume."""

    workload: str
    """As Kind/name."""
    volume: str
    """Empty for a Job that had none."""
    head: Annotated[Head, _ANY_OBJECT]
    """The receipt's name and hash."""


class LastPrune(Model):
    """The latest prune that visited the location. Its counts are those of the whole Job."""

    job: str
    """The Job, which may be gone."""
    started: datetime
    """When it was made."""
    time: datetime
    """When it finished."""
    revision: str
    """That of the settings that it ran under."""
    holds: list[str] = []
    """The holds that it was told to mark."""
    releases: list[str] = []
    """Those whose markers it was told to remove."""
    requests: list[str] = []
    """Digests of the prune requests that it answered."""
    result: Annotated[Result, _ANY_OBJECT]
    """Its outcome, counts and problems."""


class LearnLocationStatus(Model):
    """What the controller knows of the location."""

    state: State | None = None
    """Left means that no workload uses it, and a policy's Jobs still do their work there."""
    message: str | None = None
    """Why it is in that state, and what to do."""
    since: datetime | None = None
    """When it was first recorded."""
    legal_hold: bool = False
    """Whether one of its holds is in force."""
    users: list[LocationUser] = []
    """Up to 10: those that use it now, and then the latest to have left."""
    namespace_labels: dict[str, str] | None = None
    """The last labels of its namespace."""
    holds: list[LocationHold] = []
    """The legal holds that have applied to its data."""
    protected_by: list[str] = []
    """The cluster policies that have ruled its archive. No other policy can have it purged sooner."""
    access: Access = Access()
    claim_uid: str | None = None
    """Of a Directory's claim, for as long as that exists."""
    volume_name: str | None = None
    """The PersistentVolume of a Directory's claim, or of a Volume."""
    reached: bool | None = None
    """True once a Job has reached a Prefix or had a Database's URL, and False while none has."""
    shipped_from: list[str] = []
    """Of a Prefix, the first 100 locations whose archives may be in it. What protects one of those protects it."""
    empty: bool | None = None
    """True if the last Job saw no archived data in a Prefix."""
    receipts: list[ReceiptHead] = []
    """What `audit --verify` checks the chains of receipts against."""
    last_prune: LastPrune | None = None

"""The specs of LearnPolicy and ClusterLearnPolicy.

No field has a default here: defaults are applied after resolving, so that "not set" stays visible.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from learnpolicy_operator.api.base import ContainerName, ObjectName, OptionalObjectName, Spec, rules
from learnpolicy_operator.api.selector import LabelSelector

# PraisonAI's documentation spells these two its own way, and people arrive from there.
SPELLINGS = {"max_entries": "maxEntries", "retention_days": "retentionDays"}

Days = Annotated[int, Field(ge=0, le=36_500)]


def _stays_inside(path: str) -> str:
    if ".." in path.split("/"):
        raise ValueError("must not contain '..'")
    return path


_NO_PARENT = rules(("!self.matches('(^|/)[.][.](/|$)')", "must not contain '..'"))
Directory = Annotated[
    str, Field(max_length=1024, pattern=r"^/", json_schema_extra=_NO_PARENT), AfterValidator(_stays_inside)
]
KeyPrefix = Annotated[str, Field(max_length=200, json_schema_extra=_NO_PARENT), AfterValidator(_stays_inside)]
Glob = Annotated[str, Field(min_length=1, max_length=256, json_schema_extra=_NO_PARENT), AfterValidator(_stays_inside)]
KeyName = Annotated[str, Field(max_length=253, pattern=r"^[-._a-zA-Z0-9]+$")]
AgeScope = Literal["Memory", "All"]
Quantity = Annotated[
    Annotated[str, Field(max_length=32, pattern=r"^[0-9]+(\.[0-9]+)?(m|k|[MGT]|[KMGT]i)?$")] | int,
    Field(json_schema_extra={"x-kubernetes-int-or-string": True}),
]


class TargetRef(Spec):
    """A workload in the same namespace."""

    kind: Literal["Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job"]
    """The workload's kind."""
    name: ObjectName
    """The workload's name."""


class Flush(Spec):
    """Saves the facts in what people say. Where the block or a field is absent, the agent's code and env decide."""

    enabled: bool | None = None
    """Whether facts are saved. True by default when the block is present. It does not turn compaction on."""
    timeout_seconds: Annotated[float, Field(gt=0, le=3600, allow_inf_nan=False)] | None = None
    """The deadline for one flush. Its messages then wait for the next."""
    idle_seconds: Annotated[float, Field(gt=0, le=86_400, allow_inf_nan=False)] | None = None
    """Flush a person's waiting messages once they have been silent for this long. Default: 300."""
    min_turns_to_flush: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """Skip the flush when fewer user and assistant messages than this are being compacted."""
    max_flush_tokens: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    """The most transcript that one flush sends to the model."""
    llm: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    """Another model at the agent's own endpoint."""
    max_facts: Annotated[int, Field(ge=0, le=1_000_000_000)] | None = None
    """The most facts for each person, on file and sqlite memory. 0 (default) is as many as the backend keeps."""
    on_exit: bool | None = None
    """Also flush what is waiting when the process is asked to stop, within timeoutSeconds. Default: false."""
    instructions: Annotated[str, Field(min_length=1, max_length=2000)] | None = None
    """What to keep or leave out, in at most 2,000 characters. Every policy's text is added to the flush's prompt."""


class Recall(Spec):
    """Puts a person's saved facts into the prompt."""

    enabled: bool | None = None
    """Whether facts are recalled. Default: true where the policy turns the flush on."""
    max_tokens: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    """The most that recall adds to a prompt. Default: 500."""


_ONE_IDENTITY = "set exactly one of header, jsonField and memoryUserId: true"


class Identity(Spec):
    """Says who is speaking. Set exactly one field. Without it, a server remembers only people in a SessionContext."""

    header: Annotated[str, Field(max_length=128, pattern=r"^[-_a-zA-Z0-9]+$")] | None = None
    """The request header that has the person's id. An authenticating proxy must set it, since it is trusted."""
    json_field: Annotated[str, Field(max_length=256, pattern=r"^[^.\s]+(\.[^.\s]+)*$")] | None = None
    """The dotted path of the person's id in the request's JSON body, such as user.id. The caller is trusted."""
    memory_user_id: bool | None = None
    """True if the memory's own user_id is the person: an Agent for each user, or a personal assistant."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "(has(self.header) ? 1 : 0) + (has(self.jsonField) ? 1 : 0) + (has(self.memoryUserId) ? 1 : 0) == 1"
                " && (!has(self.memoryUserId) || self.memoryUserId)",
                _ONE_IDENTITY,
            )
        )
    )

    @model_validator(mode="after")
    def _has_one_field(self) -> Self:
        if len(self.wire()) != 1 or self.memory_user_id is False:
            raise ValueError(_ONE_IDENTITY)
        return self


_ONE_SOURCE = "set either env, or secretName and key"


class Database(Spec):
    """Where to find a database's URL. Its scheme gives the kind: postgresql, mongodb or sqlite."""

    env: KeyName | None = None
    """A variable of the agent's container. The command line reads it from its own environment."""
    secret_name: ObjectName | None = None
    """In place of env, a Secret in the workload's namespace."""
    key: KeyName | None = None
    """The Secret's key that holds the URL. The command line reads the variable of this name."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            ("has(self.env) != has(self.secretName) && has(self.secretName) == has(self.key)", _ONE_SOURCE)
        )
    )

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.env) == bool(self.secret_name) or bool(self.secret_name) != bool(self.key):
            raise ValueError(_ONE_SOURCE)
        return self


class Storage(Spec):
    """Says where the data is, as the agent's container sees it. It never moves the data."""

    claim_name: ObjectName | None = None
    """A claim to mount in new pods, at each data directory that is on none. Removing it parts them from that data."""
    paths: Annotated[list[Directory], Field(max_length=16)] | None = None
    """Data directories. Default: PRAISONAI_HOME, workingDir plus .praisonai, and any mount that ends in .praisonai."""
    store_paths: Annotated[list[Directory], Field(max_length=16)] | None = None
    """Directories that the agent's code passes as LearnConfig(store_path=...)."""
    databases: Annotated[list[Database], Field(max_length=8)] | None = None
    """Databases that hold conversations or memory. Listing one puts it under maxAgeDays, whatever ageScope says."""
    ignore: Annotated[list[Glob], Field(max_length=32)] | None = None
    """Files in a data directory that are declared to hold no personal data, as patterns such as models/**."""


class Resources(Spec):
    """Compute resources of a Job's container. Default: the chart's jobs.resources."""

    requests: Annotated[dict[str, Quantity], Field(max_length=8)] | None = None
    """What the scheduler reserves."""
    limits: Annotated[dict[str, Quantity], Field(max_length=8)] | None = None
    """What the container may use at most."""


class Prune(Spec):
    """The Jobs that prune, ship and purge."""

    schedule: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    """Five cron fields, or @hourly (default), @daily, @weekly, @monthly or @yearly. Runs start up to 5 min later."""
    time_zone: Annotated[str, Field(min_length=1, max_length=64)] | None = None
    """The schedule's IANA time zone. Default: UTC."""
    suspend: bool | None = None
    """Start no scheduled Job. The pods still enforce the limits."""
    service_account_name: OptionalObjectName | None = None
    """The Job's ServiceAccount, for workload identity. Its API token is never mounted."""
    resources: Resources | None = None


class CaBundle(Spec):
    """PEM certificates to trust for the endpoint, from a ConfigMap in the workload's namespace."""

    config_map_name: ObjectName
    """The ConfigMap's name."""
    key: KeyName | None = None
    """The key that holds the certificates. Default: ca.crt."""


class S3(Spec):
    """The bucket that archives are shipped to. Where absent, they stay on the volume."""

    bucket: Annotated[str, Field(min_length=3, max_length=255, pattern=r"^[a-zA-Z0-9._-]+$")]
    """The bucket, which must exist."""
    prefix: KeyPrefix | None = None
    """What every object key starts with."""
    endpoint: Annotated[str, Field(max_length=1024, pattern=r"^(https?://[^@\s]+)?$")] | None = None
    """The URL of an S3-compatible server. Default: AWS."""
    region: Annotated[str, Field(max_length=64, pattern=r"^[a-zA-Z0-9-]*$")] | None = None
    """The bucket's region. Default: us-east-1."""
    secret_name: OptionalObjectName | None = None
    """A Secret in the workload's namespace, with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."""
    ca_bundle: CaBundle | None = None
    server_side_encryption: Literal["AES256", "aws:kms"] | None = None
    """Encryption to ask the server for. Default: the bucket's own."""
    kms_key_id: Annotated[str, Field(min_length=1, max_length=2048)] | None = None
    """The key for aws:kms."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "!has(self.kmsKeyId) || (has(self.serverSideEncryption) && self.serverSideEncryption == 'aws:kms')",
                "kmsKeyId needs serverSideEncryption: aws:kms",
            )
        )
    )

    @model_validator(mode="after")
    def _key_needs_kms(self) -> Self:
        if self.kms_key_id and self.server_side_encryption != "aws:kms":
            raise ValueError("kmsKeyId needs serverSideEncryption: aws:kms")
        return self


class Archive(Spec):
    """What becomes of evicted entries."""

    purge_after_days: Days | None = None
    """Destroy archived entries this long after their eviction. 0 (default) keeps them."""
    s3: S3 | None = None


def _add_spellings(schema: dict[str, Any]) -> None:
    for theirs, ours in SPELLINGS.items():
        schema["properties"][theirs] = schema["properties"][ours] | {"description": f"PraisonAI's spelling of {ours}."}
    schema |= rules(
        *((f"!(has(self.{a}) && has(self.{b}))", f"set {b} or {a}, not both") for a, b in SPELLINGS.items())
    )


class Settings(Spec):
    """What both kinds of policy can set."""

    containers: Annotated[list[ContainerName], Field(max_length=16)] | None = None
    """The containers that run an agent. Default: kubectl's default container, else the first that is no mesh proxy."""
    max_entries: Annotated[int, Field(ge=0, le=1_000_000_000)] | None = None
    """The most entries in one store; the least used, then the oldest, are evicted. 0 (default) is unbounded."""
    retention_days: Days | None = None
    """Evict an entry that has not been used for this long. 0 (default) is never."""
    max_age_days: Days | None = None
    """Evict whatever ageScope covers at this age, however much used. 0 (default) is never."""
    age_scope: AgeScope | None = None
    """What maxAgeDays covers. All (default) is every store; Memory is only entries, memory and waiting messages."""
    identity: Identity | None = None
    flush: Flush | None = None
    recall: Recall | None = None
    storage: Storage | None = None
    prune: Prune | None = None
    archive: Archive | None = None
    legal_hold: bool | None = None
    """Stop purge and erasure. Only an explicit false, on a policy of the same kind and name, lifts it."""
    rollout: Literal["Auto", "Manual"] | None = None
    """Auto restarts pods that lack the library. Default: Auto for a LearnPolicy, Manual for a ClusterLearnPolicy.

    With data on no claim, only an explicit Auto restarts them, and never under a legal hold.
    """
    mode: Literal["Enforce", "Audit"] | None = None
    """Audit changes no pod and no data, and reports what Enforce (default) would do."""

    model_config = ConfigDict(json_schema_extra=_add_spellings)

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for theirs, ours in SPELLINGS.items():
            if theirs in data and ours in data:
                raise ValueError(f"set {ours} or {theirs}, not both")
        return {SPELLINGS.get(key, key): value for key, value in data.items()}


class LearnPolicySpec(Settings):
    """Limits, flush and archive settings for one workload."""

    target_ref: TargetRef


_NO_CLAIM = "storage.claimName names one workload's claim; set it in that workload's LearnPolicy"


def _refuse_claims(schema: dict[str, Any]) -> None:
    _add_spellings(schema)
    for name, added in rules(("!has(self.storage) || !has(self.storage.claimName)", _NO_CLAIM)).items():
        schema[name] += added


class ClusterLearnPolicySpec(Settings):
    """Settings for every workload whose pods match. A LearnPolicy can tighten them and cannot loosen them."""

    namespace_selector: LabelSelector | None = None
    """The namespaces to cover. Default: all but kube-system and the operator's own."""
    selector: Annotated[
        LabelSelector,
        Field(
            json_schema_extra=rules(
                (
                    "(has(self.matchLabels) && size(self.matchLabels) > 0)"
                    " || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",
                    "selector must not be empty",
                )
            )
        ),
    ]
    """The labels of the pods to cover. It must not be empty."""

    model_config = ConfigDict(json_schema_extra=_refuse_claims)

    @model_validator(mode="after")
    def _lends_no_claim(self) -> Self:
        if self.storage and self.storage.claim_name:
            raise ValueError(_NO_CLAIM)
        return self

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if not (self.selector.match_labels or self.selector.match_expressions):
            raise ValueError("selector must not be empty")
        return self

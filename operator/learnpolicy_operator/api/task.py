"""One run's orders. The controller hands them to a Job; the command line builds the same from a policy file."""

import hashlib
import json
from datetime import datetime
from typing import Literal

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.chain import Head
from learnpolicy_operator.api.databases import DatabaseSource
from learnpolicy_operator.api.policy import S3, AgeScope
from learnpolicy_operator.api.standing import StandingOrders

TASK_VARIABLE = "LEARNPOLICY_TASK"
CREDENTIAL_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


class Origin(Model):
    """Whose data this is: the parts of an object key."""

    cluster: str
    namespace: str
    workload: str
    """Such as deployment.support."""
    volume: str
    """Empty when the run has no volume and works on the bucket alone."""


class Destination(Model):
    """A bucket and a path in it that archives are shipped to."""

    s3: S3
    cluster: str
    """The cluster's name in the keys."""

    @property
    def server(self) -> str:
        return (self.s3.endpoint or "").rstrip("/")

    @property
    def bucket_name(self) -> str:
        """The text to put in `storage.ignore` to declare that this bucket is gone for good."""
        return f"s3://{self.s3.bucket}" + (f" at {self.server}" if self.server else "")

    @property
    def how_to_give_up(self) -> str:
        return f'If it is gone for good, add "{self.bucket_name}" to storage.ignore'

    @property
    def identity(self) -> tuple[str, ...]:
        """The same for two destinations that differ only in how they are reached."""
        return self.server, self.s3.bucket, self.cluster, "/".join(prefix_parts(self.s3))

    @property
    def id(self) -> str:
        """A short digest of the identity."""
        return hashlib.sha256(json.dumps([self.identity]).encode()).hexdigest()[:10]


def prefix_parts(s3: S3) -> list[str]:
    return [part for part in (s3.prefix or "").split("/") if part not in ("", ".")]


def earlier_variable(number: int, name: str) -> str:
    """The variable in which a Job gets an AWS setting for one of the task's earlier destinations."""
    return f"LEARNPOLICY_EARLIER_{number}_{name}"


class RequestOrders(Model):
    """The LearnErasure or LearnRestore behind a run."""

    name: str
    """With the kind and the origin, it names the receipt that keeps the request from running twice."""
    user_id: str | None = None
    aliases: list[str] = []
    reference: str | None = None
    store: str | None = None
    entry_ids: list[str] | None = None
    evicted_after: datetime | None = None
    volumes: list[str] = []
    """The workload's present volumes. A restore divides among them the objects of volumes that it no longer has."""

    @property
    def user_ids(self) -> list[str]:
        return [self.user_id, *self.aliases] if self.user_id else []


class Task(Model):
    format: Literal[1] = 1
    action: Literal["prune", "erase", "restore", "sweep", "survey", "forget"]
    """prune also ships and purges. sweep purges every workload's objects that purge_policy has claimed.

    survey lists the workloads that have objects of the request's user, and changes nothing.
    forget is run by the command line alone, and never by a Job.
    """
    origin: Origin
    policies: list[str]
    """Those that took part, each as LearnPolicy/<namespace>/<name> or ClusterLearnPolicy/<name>."""
    revision: str
    paths: list[str] = []
    """Data directories, as this process sees them. One that does not exist yet holds nothing."""
    store_paths: list[str] = []
    databases: list[DatabaseSource] = []
    tends_databases: bool = True
    """Of a workload's Jobs, one prunes its database servers. All of them erase there, and heed the holds there."""
    agent_prefixes: list[str] = [""]
    """The prefixes under which this run has the agent's variables. It searches those for unlisted databases."""
    out_of_reach: list[str] = []
    """Data that the controller knows to be out of reach. The run copies it into its result and receipt."""
    ignore: list[str] = []
    """Patterns for files in a data directory that are declared to hold no personal data."""
    max_entries: int = 0
    retention_days: int = 0
    max_age_days: int = 0
    age_scope: AgeScope = "All"
    max_facts: int = 0
    memory_user_id: bool = False
    """identity.memoryUserId: an agent's own id is a person's, even if it has had turns with nobody."""
    purge_after_days: int = 0
    purge_policy: str | None = None
    """The policy that purge_after_days comes from."""
    s3: S3 | None = None
    """Credentials come from the environment, and the CA bundle from AWS_CA_BUNDLE."""
    earlier: list[Destination] = []
    """Where the workload's archives went before."""
    cluster_assumed: bool = False
    """origin.cluster is only the default, because the command line was given no cluster name."""
    volume_retired: bool = False
    """The workload no longer mounts this volume, so the reports on it say nothing of its pods."""
    on_several_nodes: bool = False
    """Pods on other nodes have the volume too, so a SQLite file in WAL mode must not be opened."""
    holds: list[str] = []
    """Policies that hold: each gets a marker, and nothing is destroyed."""
    releases: list[str] = []
    """Policies that say legalHold: false: their markers are removed."""
    spared: list[str] = []
    """Workloads that a sweep leaves alone, each as <namespace>/<workload> or <namespace>/*.

    For an erasure, those whose buckets another run of the same request visits. A * counts only in the present bucket.
    """
    vacated: list[str] = []
    """Workloads that are gone, each as <namespace>/<workload>. A sweep says which of them have no objects left."""
    after: str = ""
    """A survey goes on after this <namespace>/<workload>."""
    heads: list[Head] | None = None
    """The newest receipts that the controller knows of. None where no controller keeps them."""
    standing: StandingOrders | None = None
    """The erasures that the controller knows of. For an erasure, those that a request of its name has carried out."""
    claim_uid: str | None = None
    dry_run: bool = False
    request: RequestOrders | None = None

    @property
    def destination(self) -> Destination | None:
        return Destination(s3=self.s3, cluster=self.origin.cluster) if self.s3 else None

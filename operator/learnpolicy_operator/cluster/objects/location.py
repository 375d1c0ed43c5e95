"""LearnLocations in the cluster, and the spec that stands for each kind of them."""

import hashlib
from collections.abc import Iterable
from functools import cached_property
from posixpath import normpath

from learnpolicy_operator.api.base import API_VERSION, GROUP, Model
from learnpolicy_operator.api.location import LearnLocationSpec, LearnLocationStatus, LocationUser
from learnpolicy_operator.api.task import Destination, Origin, prefix_parts
from learnpolicy_operator.archive import keys
from learnpolicy_operator.cluster.kube.client import LOCATIONS, Json
from learnpolicy_operator.cluster.objects.workload import Key

NAMESPACE_LABEL = f"{GROUP}/namespace"


def name_of(spec: LearnLocationSpec) -> str:
    """It follows from the spec, so no location can have two objects."""
    digest = hashlib.sha256(f"{spec.namespace}/{spec.address}".encode()).hexdigest()[:20]
    return f"{spec.namespace or 'cluster'}-{spec.type.lower()}-{digest}"


class Location(Model):
    spec: LearnLocationSpec
    status: LearnLocationStatus

    @classmethod
    def parse(cls, body: Json) -> "Location":
        return cls.model_validate({"status": {}} | body, extra="ignore")

    @cached_property
    def name(self) -> str:
        return name_of(self.spec)

    @property
    def body(self) -> Json:
        labels = {NAMESPACE_LABEL: self.spec.namespace}
        status = self.status.model_dump(mode="json", exclude_none=True, exclude_defaults=True)
        if last := self.status.last_prune:
            status["lastPrune"]["result"]["outcome"] = last.result.outcome
        status["legalHold"] = self.status.legal_hold
        status["users"] = [user.wire() for user in self.status.users]
        return {"metadata": {"name": self.name, "labels": labels}, "spec": self.spec.wire(), "status": status}

    @property
    def reference(self) -> Json:
        return {"apiVersion": API_VERSION, "kind": LOCATIONS.kind, "name": self.name}

    @property
    def key(self) -> Key:
        """Under which it is reconciled."""
        return Key(self.spec.namespace, LOCATIONS.kind, self.name)

    @property
    def users(self) -> list[Key]:
        return [self._key_of(user) for user in self.status.users]

    def user(self, key: Key) -> LocationUser | None:
        return next((user for user in self.status.users if user.workload == key.local), None)

    def is_used_by(self, key: Key) -> bool:
        return bool((user := self.user(key)) and user.current)

    @property
    def is_in_use(self) -> bool:
        return any(user.current for user in self.status.users)

    @property
    def keeper(self) -> Key | None:
        """The workload whose Jobs visit it, and under whose name they ship and write receipts.

        None if no policy has been enforced on any of its users. The object then only carries protections.
        """
        return next((self._key_of(user) for user in self.status.users if user.enforced), None)

    @property
    def holds(self) -> set[str]:
        return {hold.policy for hold in self.status.holds if not hold.lifted}

    @property
    def directory(self) -> tuple[str, str]:
        return self.spec.claim or "", self.spec.path or ""

    @property
    def destination(self) -> Destination | None:
        """None unless it is in a bucket, and Jobs may have written there."""
        return None if self.status.reached is False else self.status.access.bucket

    def _key_of(self, user: LocationUser) -> Key:
        return Key(self.spec.namespace, *user.workload.split("/"))


def how_to_give_up(home: str, locations: Iterable[Location]) -> str:
    return f"`kubectl delete learnlocation -n {home} {' '.join(each.name for each in locations)}`"


def directory(namespace: str, claim: str, path: str, *, is_store_path: bool = False) -> LearnLocationSpec:
    path = normpath(f"./{path}")
    address = f"{'store path' if is_store_path else 'directory'} {path} of claim {claim}"
    return LearnLocationSpec(
        type="Directory",
        namespace=namespace,
        address=address,
        claim=claim,
        path=path,
        is_store_path=is_store_path or None,
    )


def database(namespace: str, described: str) -> LearnLocationSpec:
    return LearnLocationSpec(type="Database", namespace=namespace, address=f"the database in {described}")


def prefix(key: Key, destination: Destination) -> LearnLocationSpec:
    """A cluster policy's key stands for its whole bucket."""
    s3, server = destination.s3, f" at {destination.server}" * bool(destination.server)
    if key.namespace:
        origin = Origin(cluster=destination.cluster, namespace=key.namespace, workload=key.slug, volume="")
        address = f"s3://{s3.bucket}/{keys.workload_prefix(s3, origin)}{server}"
        return LearnLocationSpec(type="Prefix", namespace=key.namespace, address=address)
    path = "/".join([*prefix_parts(s3), keys.LAYOUT, keys.segment(destination.cluster)])
    address = f"s3://{s3.bucket}/{path}/{server}, for {key.local}"
    return LearnLocationSpec(type="Bucket", namespace="", address=address)


def volume(namespace: str, name: str) -> LearnLocationSpec:
    return LearnLocationSpec(type="Volume", namespace=namespace, address=f"PersistentVolume {name}")


def pods(key: Key) -> LearnLocationSpec:
    return LearnLocationSpec(type="Pods", namespace=key.namespace, address=f"the disks of the pods of {key.local}")


def unrecorded(namespace: str) -> LearnLocationSpec:
    address = "buckets, claims or databases of which there were too many to remember"
    return LearnLocationSpec(type="Unrecorded", namespace=namespace, address=address)

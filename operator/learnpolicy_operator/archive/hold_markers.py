"""The markers that keep a legal hold in force: in a directory, in a bucket, or in a database."""

import json
import os
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Protocol

from learnpolicy.durable import remove_file, write_atomic
from learnpolicy.layout import holds_directory
from learnpolicy_operator.archive import keys
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.run import volume

FORMAT = 1
MAX_BYTES = 8 << 10


class HoldMarkers(Protocol):
    """The markers in one location. Each policy that holds has one, and a marker of any name is a hold."""

    def name_of(self, policy: str) -> str:
        """The name that this policy's marker has here."""

    def names(self) -> set[str]:
        """Those that are there now. It raises if they cannot be read."""

    def policy_in(self, name: str) -> str | None:
        """The policy that this marker says it is of. Tenants can write markers, so it may be any text."""

    def add(self, policy: str, since: datetime) -> None: ...

    def remove(self, policy: str) -> None: ...


def marker_name(policy: str) -> str:
    """A digest, because a policy's full name may be longer than a file's name can be."""
    return f"{keys.digest(policy.encode())[:32]}.json"


def _document(policy: str, since: datetime) -> bytes:
    return json.dumps({"format": FORMAT, "policy": policy, "since": since.isoformat()}).encode()


def _policy_in(document: bytes) -> str | None:
    try:
        return str(json.loads(document)["policy"])
    except (ValueError, TypeError, KeyError, RecursionError):
        return None


@dataclass(frozen=True)
class DirectoryMarkers:
    """Files in `.learnpolicy/holds/`, where the pods see them too."""

    home: Path

    def name_of(self, policy: str) -> str:
        return marker_name(policy)

    def names(self) -> set[str]:
        try:
            return set(os.listdir(holds_directory(self.home)))
        except FileNotFoundError:
            return set()

    def policy_in(self, name: str) -> str | None:
        file = holds_directory(self.home) / name
        if file.is_symlink() or not file.is_file():
            return None
        with file.open("rb") as stream:
            return _policy_in(stream.read(MAX_BYTES))

    def add(self, policy: str, since: datetime) -> None:
        directory = volume.own_directory(self.home, holds_directory(self.home).name)
        write_atomic(directory / self.name_of(policy), _document(policy, since), mode=0o644)

    def remove(self, policy: str) -> None:
        remove_file(holds_directory(self.home) / self.name_of(policy))


@dataclass(frozen=True)
class BucketMarkers:
    """Objects under `_holds/`. A sweep has no volume, and learns of a hold only from these."""

    storage: ObjectStorage

    def name_of(self, policy: str) -> str:
        return keys.HOLDS + marker_name(policy)

    def names(self) -> set[str]:
        return set(self.storage.bucket.keys(keys.HOLDS))

    def policy_in(self, name: str) -> str | None:
        return _policy_in(self.storage.bucket.get(keys.ObjectVersion(name)) or b"")

    def add(self, policy: str, since: datetime) -> None:
        self.storage.bucket.put(self.name_of(policy), _document(policy, since), once=False)

    def remove(self, policy: str) -> None:
        self.storage.bucket.remove(self.name_of(policy))

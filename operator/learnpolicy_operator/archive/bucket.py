"""The few things that we do with a bucket. Keys are relative to a prefix. Errors are BucketFailures."""

import base64
import gzip
import hashlib
import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

from botocore.exceptions import ClientError

from learnpolicy_operator.api.policy import S3
from learnpolicy_operator.archive import listing, s3
from learnpolicy_operator.archive.keys import RECEIPTS, ObjectKey, ObjectVersion, digest
from learnpolicy_operator.run.errors import BucketFailure, Failure

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

MAX_OBJECT_BYTES = 64 << 20
"""Our objects are far smaller. The limit keeps someone else's huge object from using up a Job's memory."""
DELETE_BATCH = 1000
_SHORT_PAGE = 50
_AFTER_RECEIPTS = "_s"

T = TypeVar("T")


@dataclass(frozen=True)
class ObjectHead:
    records: int
    locked: bool
    etag: str


@dataclass(frozen=True)
class Bucket:
    spec: S3
    client: "S3Client"
    prefix: str
    pool: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(s3.CONNECTIONS))
    earlier: str | None = None
    """The bucket's URL, if the workload used it earlier. None for the present bucket."""

    @classmethod
    def open(cls, spec: S3, prefix: str, variables: str = "") -> "Bucket":
        client = s3.connect(spec, variables)
        listing.prepare(client)
        client.meta.events.register("before-sign.s3.DeleteObjects", _add_content_md5)
        return cls(spec, client, prefix)

    def at(self, prefix: str) -> "Bucket":
        return replace(self, prefix=prefix)

    def of_the_cluster(self) -> "Bucket":
        """Up from the prefix of a namespace and a workload, to that of their cluster."""
        return self.at(self.prefix.rsplit("/", 3)[0] + "/")

    def close(self) -> None:
        self.pool.shutdown(wait=False, cancel_futures=True)

    def keys(self, prefix: str = "") -> Iterator[str]:
        """With no prefix, the receipts are left out, as they are by `versions`."""
        return (version.key for version in self._list(listing.KEYS, prefix))

    def directories(self, prefix: str = "") -> Iterator[str]:
        for page in self._pages(listing.KEYS, prefix, Delimiter="/"):
            yield from (row["Prefix"].removeprefix(self.prefix) for row in page.get("CommonPrefixes", ()))

    def versions(self, prefix: str = "") -> Iterator[ObjectVersion]:
        """Every version and delete marker, in the order of their keys. The caller may destroy them as they come."""
        try:
            yield from self._list(listing.VERSIONS, prefix)
        except _Unsupported:
            yield from self._list(listing.KEYS, prefix)

    def has_archived_objects(self) -> bool:
        """Old versions count. Receipts, markers and whatever we did not ship do not."""
        return any(not version.deleted and ObjectKey.parse(version.key) for version in self.versions())

    def _list(self, kind: listing.ListingForm, prefix: str) -> Iterator[ObjectVersion]:
        if prefix:
            yield from self._rows(kind, self._pages(kind, prefix))
            return
        # Receipts are never deleted, and their keys sort between the others. Two listings, one on each side of them,
        # keep the cost from growing with their number.
        before = self._pages(kind, "", first=_SHORT_PAGE, until=RECEIPTS)
        yield from (version for version in self._rows(kind, before) if version.key < RECEIPTS)
        after = self._pages(kind, "", **{kind.start: self.prefix + _AFTER_RECEIPTS})  # type: ignore[arg-type]
        yield from (version for version in self._rows(kind, after) if version.key > _AFTER_RECEIPTS)

    def _rows(self, kind: listing.ListingForm, pages: Iterable[listing.Page]) -> Iterator[ObjectVersion]:
        for page in pages:
            found = [
                ObjectVersion(row["Key"].removeprefix(self.prefix), row.get("VersionId"), rows == "DeleteMarkers")
                for rows in kind.rows
                for row in page.get(rows, ())
            ]
            yield from sorted(found, key=lambda version: version.key)

    def _pages(
        self, kind: listing.ListingForm, prefix: str, *, first: int = listing.PAGE, until: str = "", **options: str
    ) -> Iterator[listing.Page]:
        request = {"Bucket": self.spec.bucket, "Prefix": self.prefix + prefix, **options}
        # Each page is yielded only after the next has been fetched. The caller may delete the version that the server
        # needs as a marker to continue the listing.
        previous = None
        with self._trying("list"):
            try:
                for page in listing.pages(self.client, kind, request, first=first):
                    if previous:
                        yield previous
                    previous = page
                    if until and any(version.key >= until for version in self._rows(kind, [page])):
                        break
            except ClientError as error:
                if kind is listing.VERSIONS and s3.status_of(error) == 501 and previous is None:
                    raise _Unsupported from None
                raise
        if previous:
            yield previous

    def head(self, version: ObjectVersion) -> ObjectHead | None:
        if not (found := self._fetch(self.client.head_object, version)):
            return None
        count = {name.lower(): value for name, value in found.get("Metadata", {}).items()}.get("records", "")
        until = found.get("ObjectLockRetainUntilDate")
        locked = found.get("ObjectLockLegalHoldStatus") == "ON" or bool(until and until > until.now(until.tzinfo))
        return ObjectHead(int(count) if count.isdecimal() else 0, locked, found.get("ETag", "").strip('"'))

    def get(self, version: ObjectVersion) -> bytes | None:
        if not (found := self._fetch(self.client.get_object, version)):
            return None
        with self._trying("read"), found["Body"]:
            return b"".join(_up_to(found["Body"].iter_chunks(1 << 20), MAX_OBJECT_BYTES))

    def get_many(self, keys: Iterable[str]) -> Iterator[tuple[str, bytes | None]]:
        return self.each(lambda key: (key, self.get(ObjectVersion(key))), keys)

    def _fetch(self, request: Callable[..., Any], version: ObjectVersion) -> Any:
        which = {"VersionId": version.id} if version.id not in (None, "null") else {}
        with self._trying("read"):
            try:
                return request(Bucket=self.spec.bucket, Key=self.prefix + version.key, **which)
            except ClientError as error:
                if s3.status_of(error) == 404 and s3.code_of(error) != "NoSuchBucket":
                    return None
                if s3.code_of(error) in ("AccessDenied", "403") and not self._is_listed(version):
                    return None
                raise

    def _is_listed(self, version: ObjectVersion) -> bool:
        """Where listing is limited to a prefix, Ceph answers 403 for a key that is not there."""
        if version.id in (None, "null"):
            return version.key in self.keys(version.key)
        return version in self.versions(version.key)

    def read(self, key: ObjectKey, version_id: str | None = None) -> bytes | None:
        """The lines of a shipped object, checked against the digest in its key. None if it is not there."""
        if (body := self.get(ObjectVersion(str(key), version_id))) is None:
            return None
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_OBJECT_BYTES)
        except (OSError, EOFError, zlib.error):
            content = b""
        if digest(content) != key.digest:
            advice = "`learnpolicy audit --verify` lists such objects"
            raise Failure("ObjectChanged", f"Object {key} no longer matches the digest in its key; {advice}")
        return content

    def ship(self, key: ObjectKey, content: bytes) -> None:
        """Returns only when the server is known to hold these very lines."""
        body = gzip.compress(content, compresslevel=6, mtime=0)
        metadata = {"records": str(content.count(b"\n"))}
        answer = self._put(str(key), body, once=True, ContentType="application/gzip", Metadata=metadata)
        if answer and answer.get("ServerSideEncryption", "").startswith("aws:kms"):
            return  # Its ETag is no MD5, and a server that has KMS has checked Content-MD5.
        head = None if answer else self.head(ObjectVersion(str(key)))
        etag = head.etag if head else answer.get("ETag", "").strip('"')
        if etag != _md5(body).hex() and self.read(key) is None:
            message = f"Bucket {self.spec.bucket} does not have an object that it accepted; run again"
            with self._trying("write"):
                raise BucketFailure("ChecksumMismatch", message, retry=True)

    def put(self, key: str, document: bytes, *, once: bool) -> None:
        self._put(key, document, once=once, ContentType="application/json")

    def _put(self, key: str, body: bytes, *, once: bool, **options: Any) -> Any:
        """The server's answer, which is empty if `once` and the key exists."""
        options |= {"Bucket": self.spec.bucket, "Key": self.prefix + key, "Body": body}
        options["ContentMD5"] = base64.b64encode(_md5(body)).decode()
        if self.spec.server_side_encryption:
            options["ServerSideEncryption"] = self.spec.server_side_encryption
        if self.spec.kms_key_id:
            options["SSEKMSKeyId"] = self.spec.kms_key_id
        with self._trying("write"):
            if once:
                try:
                    return self.client.put_object(IfNoneMatch="*", **options)
                except ClientError as error:
                    if s3.status_of(error) not in (412, 501):
                        raise
                    # 501: the server has no conditional writes, so look before writing.
                    if s3.status_of(error) == 412 or self.head(ObjectVersion(key)):
                        return {}
            return self.client.put_object(**options)

    def remove(self, key: str) -> None:
        """A plain delete, for a marker: a versioned bucket keeps the history."""
        with self._trying("delete"):
            self.client.delete_object(Bucket=self.spec.bucket, Key=self.prefix + key)

    def destroy(self, versions: list[ObjectVersion]) -> set[str]:
        """Delete these versions for good. Returns the keys of which an object lock kept one."""
        locked = set()
        for start in range(0, len(versions), DELETE_BATCH):
            objects: Any = [
                {"Key": self.prefix + version.key} | ({"VersionId": version.id} if version.id else {})
                for version in versions[start : start + DELETE_BATCH]
            ]
            with self._trying("delete"):
                errors = self._delete(objects)
            # The server answers 200 even if it refuses some keys, and lists those in the body.
            for error in errors:
                code, key = error.get("Code", ""), error.get("Key", "").removeprefix(self.prefix)
                if code in ("NoSuchKey", "NoSuchVersion"):
                    continue
                if not self._is_locked(ObjectVersion(key, error.get("VersionId")), error.get("Message") or ""):
                    with self._trying("delete"):
                        raise s3.refusal(self.spec, "delete", code, 403 if code == "AccessDenied" else 500)
                locked.add(key)
        return locked

    def _delete(self, objects: Any) -> list[Any]:
        """Returns the refusals. Objects are deleted one by one if the server has no bulk delete."""
        try:
            answer = self.client.delete_objects(Bucket=self.spec.bucket, Delete={"Objects": objects, "Quiet": True})
            return list(answer.get("Errors", ()))
        except ClientError as error:
            if s3.status_of(error) != 501 and s3.code_of(error) != "NotImplemented":
                raise
        errors = []
        for each in objects:
            try:
                self.client.delete_object(Bucket=self.spec.bucket, **each)
            except ClientError as error:
                errors.append(each | error.response.get("Error", {}))
        return errors

    def _is_locked(self, version: ObjectVersion, message: str) -> bool:
        # Servers share no error code for a lock, and HEAD shows one only to credentials that may read lock settings.
        if any(word in message.lower() for word in ("worm", "object lock")):
            return True
        return bool((head := self.head(version)) and head.locked)

    def each(self, work: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """`work` on each item, several at once and in order, with only a few results in memory."""
        waiting = []
        for item in items:
            waiting.append(self.pool.submit(work, item))
            if len(waiting) > s3.CONNECTIONS:
                yield waiting.pop(0).result()
        yield from (future.result() for future in waiting)

    @contextmanager
    def _trying(self, verb: str) -> Iterator[None]:
        try:
            with s3.translated(self.spec, verb):
                yield
        except BucketFailure as failure:
            failure.earlier = self.earlier
            raise


class _Unsupported(Exception):
    """The server cannot list versions, and so keeps none."""


def _md5(body: bytes) -> bytes:
    return hashlib.md5(body, usedforsecurity=False).digest()


def _add_content_md5(request: Any, **_: object) -> None:
    """boto3 sends only a CRC with DeleteObjects, which older servers refuse."""
    if "Content-MD5" not in request.headers:
        request.headers["Content-MD5"] = base64.b64encode(_md5(request.body)).decode()


def _up_to(chunks: Iterable[bytes], limit: int) -> Iterator[bytes]:
    for chunk in chunks:
        yield chunk
        if (limit := limit - len(chunk)) <= 0:
            return

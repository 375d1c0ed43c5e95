"""Reads a listing to its end. One that stops short, or is in a form that we do not know, is an error.

Taking such a listing for the whole truth would let an erasure complete with objects left.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from learnpolicy_operator.run.errors import BucketFailure

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

PAGE = 1000
Page = dict[str, Any]


class ListingForm(NamedTuple):
    operation: str
    rows: tuple[str, ...]
    start: str
    """The parameter that starts the listing after a key."""
    markers: dict[str, str]
    """The parameters that ask for the next page, and the fields that give them. The first is required."""


KEYS = ListingForm("list_objects_v2", ("Contents",), "StartAfter", {"ContinuationToken": "NextContinuationToken"})
VERSIONS = ListingForm(
    "list_object_versions",
    ("Versions", "DeleteMarkers"),
    "KeyMarker",
    {"KeyMarker": "NextKeyMarker", "VersionIdMarker": "NextVersionIdMarker"},
)


def prepare(client: "S3Client") -> None:
    client.meta.events.register("before-sign.s3.ListObjectVersions", _ask_for_s3_format)
    client.meta.events.register("after-call.s3.ListObjectVersions", _notice_other_format)


def _ask_for_s3_format(request: Any, **_: object) -> None:
    """Without this header Google Cloud Storage lists generations in a form of its own. Other servers ignore it."""
    if "x-amz-interop-list-objects-format" not in request.headers:
        request.headers["x-amz-interop-list-objects-format"] = "enabled"


def _notice_other_format(http_response: Any, parsed: Page, **_: object) -> None:
    """boto3 drops the elements that it does not expect, which would leave the listing looking empty."""
    parsed["OtherFormat"] = b"<Contents>" in http_response.content


def pages(client: "S3Client", kind: ListingForm, request: dict[str, Any], *, first: int = PAGE) -> Iterator[Page]:
    """`first` is the size of the first page."""
    seen: set[tuple[str, ...]] = set()
    position: dict[str, str] = {}
    while True:
        page: Page = getattr(client, kind.operation)(**request | position, MaxKeys=PAGE if position else first)
        needed = ("Key", "VersionId") if kind is VERSIONS else ("Key",)
        complete = all(row.get(name) for rows in kind.rows for row in page.get(rows, ()) for name in needed)
        if "IsTruncated" not in page or page.get("OtherFormat") or not complete:
            raise _failure(request, "is not in S3's format")
        position = {name: page[field] for name, field in kind.markers.items() if page.get(field)}
        if page["IsTruncated"] and (next(iter(kind.markers)) not in position or tuple(position.values()) in seen):
            raise _failure(request, "stops short and does not say where to go on")
        yield page
        if not page["IsTruncated"]:
            return
        seen.add(tuple(position.values()))


def _failure(request: dict[str, Any], fault: str) -> BucketFailure:
    advice = "check that archive.s3.endpoint is the server's S3 API"
    return BucketFailure("BucketListingInvalid", f"Bucket {request['Bucket']} gave a listing that {fault}; {advice}")

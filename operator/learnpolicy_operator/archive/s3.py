"""The S3 client, and what its errors mean."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import boto3
from botocore import exceptions
from botocore.config import Config
from botocore.parsers import ResponseParserError

from learnpolicy_operator.api.policy import S3
from learnpolicy_operator.api.task import CREDENTIAL_VARIABLES
from learnpolicy_operator.run.errors import BucketFailure, Failure

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

CONNECT_SECONDS = 5
READ_SECONDS = 30
CONNECTIONS = 8

_NO_CREDENTIALS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.ProfileNotFound,
)


def connect(spec: S3, variables: str = "") -> "S3Client":
    """Where they are set, the AWS variables whose names start with `variables` replace the usual ones."""
    config = Config(
        connect_timeout=CONNECT_SECONDS,
        read_timeout=READ_SECONDS,
        retries={"mode": "standard"},
        max_pool_connections=CONNECTIONS + 1,
        # boto3's default checksums break many S3-compatible servers. Content-MD5 works on all.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        s3={"addressing_style": "path" if spec.endpoint else "auto"},
    )
    with translated(spec, "use"):
        own = {name.lower(): os.getenv(variables + name) for name in CREDENTIAL_VARIABLES} if variables else {}
        is_whole = own.get("aws_access_key_id") and own.get("aws_secret_access_key")
        session = boto3.Session(**own if is_whole else {})  # type: ignore[arg-type]
        bundle = os.getenv(f"{variables}AWS_CA_BUNDLE", "")
        trust = bundle if variables and os.path.isfile(bundle) else None
        region = spec.region or session.region_name or "us-east-1"
        try:
            return session.client("s3", region, endpoint_url=spec.endpoint or None, verify=trust, config=config)
        except ValueError:
            raise BucketFailure("BucketRefused", "archive.s3.endpoint is not a usable URL; correct it") from None


def code_of(error: exceptions.ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")[:64]


def status_of(error: exceptions.ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


@contextmanager
def translated(spec: S3, verb: str) -> Iterator[None]:
    """Only an error's code is passed on: a server's message may repeat the access key."""
    bucket = f"Bucket {spec.bucket}"
    try:
        yield
    except exceptions.ClientError as error:
        if code_of(error) == "InvalidObjectState":
            advice = "restore it with the server's tools, and keep lifecycle rules from moving archives there"
            raise Failure(
                "ObjectInColdStorage", f"{bucket} has an object in a class such as Glacier; {advice}"
            ) from None
        if code_of(error).startswith("KMS.") or "kms:" in str(error.response.get("Error", {}).get("Message")):
            advice = "check that it is enabled, and allow kms:GenerateDataKey and kms:Decrypt on it"
            message = f"{bucket} cannot use its KMS key to {verb} objects ({code_of(error)}); {advice}"
            raise BucketFailure("BucketDenied", message, retry=status_of(error) >= 500) from None
        raise refusal(spec, verb, code_of(error), status_of(error)) from None
    except _NO_CREDENTIALS:
        advice = "set archive.s3.secretName, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        raise BucketFailure("NoCredentials", f"{bucket} needs credentials; {advice}") from None
    except exceptions.SSLError:
        advice = "check the endpoint's scheme, and set archive.s3.caBundle or AWS_CA_BUNDLE"
        raise BucketFailure("BucketUntrusted", f"{bucket} has no TLS certificate that we trust; {advice}") from None
    except ResponseParserError:
        raise BucketFailure("BucketRefused", f"{bucket} did not answer in XML; check archive.s3.endpoint") from None
    except exceptions.BotoCoreError as error:
        message = f"{bucket} did not answer ({type(error).__name__}); check archive.s3.endpoint and the network"
        raise BucketFailure("BucketUnreachable", message, retry=True) from None


def refusal(spec: S3, verb: str, code: str, status: int) -> BucketFailure:
    bucket = f"Bucket {spec.bucket}"
    if code == "NoSuchBucket":
        return BucketFailure("BucketMissing", f"{bucket} does not exist; create it or correct archive.s3.bucket")
    if code in ("BadDigest", "InvalidDigest", "XAmzContentSHA256Mismatch"):
        return BucketFailure("ChecksumMismatch", f"{bucket} received other bytes than were sent; run again", retry=True)
    if status in (401, 403):
        advice = "check the credentials and what they allow"
        if spec.server_side_encryption == "aws:kms":
            advice += ", which for aws:kms must include kms:GenerateDataKey and kms:Decrypt"
        return BucketFailure("BucketDenied", f"{bucket} does not let us {verb} objects ({code}); {advice}")
    if status in (408, 409, 429, 500, 502, 503, 504) or code == "RequestTimeout":
        return BucketFailure("BucketUnreachable", f"{bucket} could not {verb} objects ({code}); run again", retry=True)
    return BucketFailure("BucketRefused", f"{bucket} refused to {verb} objects ({code}); check archive.s3")

"""Checks that a pod has the Secret and the ConfigMap that its task names for a bucket. It starts without them.

boto3 would otherwise go on to whatever other credentials it finds. The command line is not checked: it uses those of
whoever runs it.
"""

import os

from learnpolicy_operator.api.policy import S3
from learnpolicy_operator.api.task import TASK_VARIABLE
from learnpolicy_operator.run.errors import BucketFailure

_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


def check_present(s3: S3) -> None:
    if _lacks_secret(s3):
        raise _secret_missing(s3)
    if TASK_VARIABLE in os.environ and (bundle := s3.ca_bundle) and not os.path.isfile(os.getenv("AWS_CA_BUNDLE", "")):
        cause = f"ConfigMap {bundle.config_map_name} is not in the Job's namespace, or has no {bundle.key or 'ca.crt'}"
        raise BucketFailure("BucketCaMissing", f"Bucket {s3.bucket} is not used, as {cause}; create it")


def credentials_for_earlier(s3: S3, own: str, present: S3 | None) -> list[str]:
    """The prefixes of the variables with which to try an earlier bucket: its `own`, and then the present bucket's."""
    has_own = bool(own) and _has_keys(own)
    if _lacks_secret(present or s3):
        if not has_own:
            raise _secret_missing(s3 if s3.secret_name or not present else present)
        return [own]
    return [own, ""] if has_own else [own]


def _has_keys(prefix: str = "") -> bool:
    return all(os.getenv(prefix + name) for name in _KEYS)


def _lacks_secret(s3: S3) -> bool:
    return TASK_VARIABLE in os.environ and bool(s3.secret_name) and not _has_keys()


def _secret_missing(s3: S3) -> BucketFailure:
    cause = f"Secret {s3.secret_name} is not in the Job's namespace, or lacks {' or '.join(_KEYS)}"
    return BucketFailure("BucketSecretMissing", f"Bucket {s3.bucket} is not used, as {cause}; create it")

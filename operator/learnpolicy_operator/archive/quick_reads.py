"""Plain signed GETs, for reading thousands of small objects. Most of the time of a boto3 call is boto3's own."""

import os
from typing import TYPE_CHECKING
from urllib.parse import quote

import urllib3
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.httpsession import get_cert_path
from botocore.utils import get_environ_proxies

from learnpolicy_operator.archive import s3

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

MAX_BYTES = 8 << 20


class QuickReads:
    """Only a whole answer of 200 counts. All else is left to boto3, which retries, redirects and explains."""

    def __init__(self, client: "S3Client", credentials: Credentials, bucket: str) -> None:
        sample = client.generate_presigned_url("get_object", {"Bucket": bucket, "Key": "k"})
        self._root = sample.partition("?")[0].removesuffix("k")
        self._credentials, self._region = credentials, client.meta.region_name
        self._works = not get_environ_proxies(self._root)
        self._pool = urllib3.PoolManager(
            maxsize=s3.CONNECTIONS,
            retries=False,
            timeout=urllib3.Timeout(connect=s3.CONNECT_SECONDS, read=s3.READ_SECONDS),
            ca_certs=os.getenv("AWS_CA_BUNDLE") or get_cert_path(True),
        )

    def get(self, key: str) -> bytes | None:
        if not self._works:
            return None
        request = AWSRequest("GET", self._root + quote(key, safe="/~"))
        S3SigV4Auth(self._credentials.get_frozen_credentials(), "s3", self._region).add_auth(request)
        try:
            headers = dict(request.headers.items())
            answer = self._pool.request("GET", str(request.url), headers=headers, preload_content=False)
            if answer.status == 200 and (answer.length_remaining or MAX_BYTES) < MAX_BYTES:
                return answer.read(decode_content=False)
            answer.close()
            self._works = self._works and answer.status in (200, 404)
        except urllib3.exceptions.HTTPError:
            self._works = False
        return None

"""Lets the controller detect a Job that a tenant has edited or planted.

The *seal* is an HMAC of the Job's namespace, name, purpose and result. Its key is a Secret in the operator's namespace.
"""

import hmac
import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from learnpolicy_operator.api.kinds import RESULT_ANNOTATION, RUN_ANNOTATION, SEAL_ANNOTATION


@dataclass(frozen=True)
class Seal:
    key: bytes = field(repr=False)

    def on(self, namespace: str, name: str, annotations: Mapping[str, str]) -> dict[str, str]:
        """The annotations, with the seal."""
        content = json.dumps([namespace, name, annotations.get(RUN_ANNOTATION), annotations.get(RESULT_ANNOTATION)])
        return {**annotations, SEAL_ANNOTATION: hmac.new(self.key, content.encode(), "sha256").hexdigest()}

    def is_intact(self, namespace: str, name: str, annotations: Mapping[str, str]) -> bool:
        expected = self.on(namespace, name, annotations)[SEAL_ANNOTATION]
        return hmac.compare_digest(expected.encode(), annotations.get(SEAL_ANNOTATION, "").encode())

"""How receipts, Jobs and the controller refer to a receipt. `archive/chain.py` states the protocol."""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import Field

from learnpolicy_operator.api.base import Model

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
PlaceName = Annotated[str, Field(pattern=r"^(bucket|volume) [ -~]{0,63}#[0-9a-f]{12}$")]
"""A readable name, then `#` and a hash that tells apart two prefixes of a bucket, or two claims of one name."""


class Link(Model):
    """One part of a receipt. Links come from tenants' pods, so each field has a bounded size."""

    name: Annotated[str, Field(pattern=r"^[a-z][-.0-9A-Za-z]{0,120}\.json$")]
    digest: Digest
    """The SHA-256 of its bytes."""
    place: PlaceName
    """Where it was written."""

    @property
    def is_on_a_volume(self) -> bool:
        return self.place.startswith("volume ")


class Head(Link):
    """The newest receipt that the controller has been told of, in one place."""

    proof: Digest
    """Depends on every earlier head. A forged Job result therefore cannot start the chain afresh unnoticed."""

    @classmethod
    def after(cls, proofs: Iterable[str], link: Link) -> Self:
        """`proofs` are those of the heads that the run which wrote the receipt was given."""
        proof = hashlib.sha256("".join([*sorted(proofs), link.digest]).encode()).hexdigest()
        return cls(name=link.name, digest=link.digest, place=link.place, proof=proof)

"""Checks, before anything is patched, that this version of PraisonAI has the shape that a hook expects."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence


def require(owner: type, methods: Mapping[str, Sequence[str] | None]) -> None:
    """Each method must exist and, where parameters are listed, take just those after `self`."""
    for name, parameters in methods.items():
        method = getattr(owner, name, None)
        if not callable(method):
            raise TypeError(f"{owner.__name__} has no {name}")
        if parameters is not None and list(inspect.signature(method).parameters)[1:] != list(parameters):
            raise TypeError(f"{owner.__name__}.{name} does not take ({', '.join(parameters)})")

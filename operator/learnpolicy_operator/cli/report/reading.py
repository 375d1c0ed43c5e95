"""Lets a report go on without a part that cannot be read, and say so."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from learnpolicy_operator.cli.terminal.errors import CommandError
from learnpolicy_operator.cluster.kube.client import ApiError


class Omissions(list[str]):
    @contextmanager
    def noting(self, what: str) -> Iterator[None]:
        try:
            yield
        except (ApiError, CommandError) as error:
            self.append(f"{what} could not be read: {error}")
        except (ValidationError, KeyError):
            self.append(f"{what} could not be read: it is damaged, or from a later release")

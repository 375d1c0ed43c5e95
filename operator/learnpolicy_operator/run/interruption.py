"""How a signal stops a run."""

from collections.abc import Iterator
from contextlib import contextmanager


class Interrupted(BaseException):
    """A BaseException, so that the `except Exception` around each store does not swallow it."""


_postponing = False
_asked = False


def interrupt() -> None:
    """For a signal handler. It raises, unless the main thread is inside `postponed`."""
    global _asked
    if not _postponing:
        raise Interrupted
    _asked = True


@contextmanager
def postponed() -> Iterator[None]:
    """A stop that is asked for inside takes effect at the end."""
    global _postponing, _asked
    _postponing = True
    try:
        yield
    finally:
        _postponing = False
        if _asked:
            _asked = False
            raise Interrupted

"""Keeps two runs on one volume apart."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from learnpolicy.lock import FileLock, LockTimeout
from learnpolicy_operator.run.errors import Failure
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Progress
from learnpolicy_operator.run.volume import own_directory

LOCK_SECONDS = 300


@contextmanager
def one_run_at_a_time(orders: Orders, progress: Progress) -> Iterator[None]:
    """Hold the run lock of each data directory.

    Without it, a prune could read a batch, an erasure could finish, and the prune could then ship the erased entries.
    Agents do not take this lock.
    """
    with ExitStack() as locks:
        for home in sorted(home.resolve() for home in orders.homes if home.is_dir() and not orders.dry_run):
            progress("Waiting for another run to finish")
            try:
                locks.enter_context(FileLock(own_directory(home) / "run", timeout=LOCK_SECONDS))
            except LockTimeout:
                raise Failure("VolumeBusy", f"Another run is working on {home}; run again", retry=True) from None
        yield

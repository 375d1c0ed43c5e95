"""Failures, in words that are safe to publish: no entry content, no user id, no credential."""

import errno
import os

from learnpolicy.lock import LockTimeout
from learnpolicy.store.errors import TooLarge
from learnpolicy.store.reading import MAX_FILE_BYTES


class Failure(Exception):
    def __init__(self, reason: str, message: str, *, retry: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.retry = retry


class BucketFailure(Failure):
    """The bucket as a whole cannot be used, so a run does not try it again for each store."""

    earlier: str | None = None
    """The URL, if this is a bucket that the workload used earlier. The run reports it as out of reach and goes on."""


_FULL = ("VolumeFull", "free some space or enlarge the volume")
_DENIED = ("PermissionDenied", "the Job's user, which is the agent's, needs to read and write it")
_BY_ERRNO = {
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EACCES: _DENIED,
    errno.EPERM: _DENIED,
    errno.EROFS: ("VolumeReadOnly", "mount the volume for writing"),
}


def is_full(error: OSError) -> bool:
    return error.errno is not None and _BY_ERRNO.get(error.errno) is _FULL


def explain(error: Exception, subject: str) -> Failure:
    """The failure to publish for an exception.

    A foreign exception's text is left out, because it may hold part of an entry, or a path with a user id.
    """
    if isinstance(error, Failure):
        return error
    if isinstance(error, LockTimeout):
        return Failure("StoreBusy", f"{subject} stayed locked by another process; run again", retry=True)
    if isinstance(error, TooLarge):
        advice = "no agent with the library can read it; split it, move it away, or erase its user"
        return Failure("StoreTooLarge", f"{subject} is over the limit of {MAX_FILE_BYTES >> 20} MiB, so {advice}")
    if not isinstance(error, OSError):
        return Failure("InternalError", f"{subject}: unexpected {type(error).__name__}; please report this")
    cause = os.strerror(error.errno) if error.errno else type(error).__name__
    if error.errno in _BY_ERRNO:
        reason, advice = _BY_ERRNO[error.errno]
        return Failure(reason, f"{subject}: {cause}; {advice}")
    return Failure("StoreFailed", f"{subject} could not be read or written ({cause}); check the file", retry=True)

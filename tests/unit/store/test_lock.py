"""On NFS, a marker that another client has removed answers ESTALE."""

import errno
import fcntl
import os

import pytest

from learnpolicy.lock import FileLock, LockTimeout


def stale(*_):
    raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))


@pytest.mark.parametrize("waiting", [False, True], ids=["our own marker", "another's marker"])
@pytest.mark.parametrize(("module", "call"), [(os, "fstat"), (fcntl, "flock")])
def test_a_marker_that_another_client_removes_is_taken_again(tmp_path, monkeypatch, module, call, waiting):
    marker = tmp_path / "store.lock"
    if waiting:
        marker.touch(0o1666)

    def removed(*_):
        monkeypatch.undo()
        marker.unlink()
        stale()

    monkeypatch.setattr(module, call, removed)
    with FileLock(tmp_path / "store", 0), pytest.raises(LockTimeout), FileLock(tmp_path / "store", 0):
        pass
    assert not marker.exists()


def test_a_mount_that_stays_stale_ends_the_wait(tmp_path, monkeypatch):
    monkeypatch.setattr("learnpolicy.lock.STALE_AFTER", 0.05)
    monkeypatch.setattr(fcntl, "flock", stale)
    with pytest.raises(LockTimeout), FileLock(tmp_path / "store", 0):
        pass

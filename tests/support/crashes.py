"""Run work in a child process that dies, with no clean-up, at a chosen operation."""

import itertools
import os
import traceback

from botocore.client import BaseClient

FILE_OPERATIONS = [
    (os, name) for name in ("open", "write", "fsync", "replace", "unlink", "ftruncate", "utime", "mkdir", "rmdir")
]
CRASHED = 9


def requests_and(*names: str) -> list:
    """Every S3 request, and these file operations, as steps to die at."""
    return [*((os, name) for name in names), (BaseClient, "_make_api_call")]


def forked(work) -> int:
    """Start `work` in a child, and give its process id."""
    if child := os.fork():
        return child
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def exit_code(child: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def crashes(work, at: int, operations=FILE_OPERATIONS) -> bool:
    """Dies just before operation number `at`, or half way through it if it is a write. False if `work` ended first."""

    def doomed():
        counter = itertools.count()

        def fatal(name, real):
            def operation(*arguments, **keywords):
                if next(counter) == at:
                    if name == "write":
                        real(arguments[0], arguments[1][: len(arguments[1]) // 2])
                    os._exit(CRASHED)
                return real(*arguments, **keywords)

            return operation

        for owner, name in operations:
            setattr(owner, name, fatal(name, getattr(owner, name)))
        work()

    code = exit_code(forked(doomed))
    assert code in (0, CRASHED)
    return code == CRASHED

"""`learnpolicy run`: starts a program with the library loaded and a policy in force, as the webhook does for a pod."""

import hashlib
import os
import signal
from pathlib import Path
from typing import NoReturn

from learnpolicy.bootstrap import SITE_DIRECTORY
from learnpolicy.durable import make_directories, write_atomic
from learnpolicy.layout import OWN_DIRECTORY
from learnpolicy.policy import FILE_VARIABLE
from learnpolicy_operator.cli.local import working_directory
from learnpolicy_operator.cli.local.orders import settings
from learnpolicy_operator.cli.terminal.errors import UsageError
from learnpolicy_operator.cli.terminal.output import warn


def run(policy: Path, data: list[Path], command: list[str]) -> NoReturn:
    """The program takes this process's place, so its signals, terminal and exit code are its own."""
    effective = settings(policy)
    paths = [os.path.abspath(path.expanduser()) for path in data]
    env = dict(os.environ)
    if paths:
        env["PRAISONAI_HOME"] = paths[0]
        working_directory.join(paths)
    if effective.audit:
        warn("the policy says mode: Audit, so the program runs without it; `learnpolicy prune` shows what it would do")
    else:
        env[FILE_VARIABLE] = str(_write(effective.policy_file(paths).encode(), paths))
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (SITE_DIRECTORY, env.get("PYTHONPATH"))))
    # Python ignores these two, and an ignored signal would stay ignored in the program.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, env)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot run {command[0]!r}: {getattr(error, 'strerror', error)}") from None


def _write(document: bytes, paths: list[str]) -> Path:
    """Named after its content, so that programs under different policies can share the directory."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "learnpolicy").expanduser()
    directory = Path(paths[0], OWN_DIRECTORY) if paths else cache.absolute()
    file = directory / "policies" / f"{hashlib.sha256(document).hexdigest()[:16]}.json"
    try:
        make_directories(file.parent)
        write_atomic(file, document, mode=0o644, sync=False)
    except OSError as error:
        raise UsageError(f"cannot write to {directory} ({error.strerror}); give --data a writable directory") from None
    return file

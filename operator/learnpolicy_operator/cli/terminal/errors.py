"""How a command fails."""

DONE = 0
FAILED = 1
BAD_USAGE = 2


class CommandError(Exception):
    """Printed to standard error with no traceback. The message says what happened, to what, and what to do."""

    exit_code = FAILED


class UsageError(CommandError):
    """The arguments or the policy are wrong, and nothing was done."""

    exit_code = BAD_USAGE

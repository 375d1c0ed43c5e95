"""What can be wrong with a database. A driver's own words may hold the URL or a row, so they are never quoted."""

from learnpolicy_operator.run.errors import Failure

CONNECT_SECONDS = 10
BUSY_SECONDS = 30
STATEMENT_SECONDS = 600


def bad_url(subject: str) -> Failure:
    advice = "percent-encode the signs in its password, and check its options and the files that they name"
    return Failure("InvalidDatabaseUrl", f"{subject} has a URL that cannot be used; {advice}")


def login_refused(subject: str) -> Failure:
    return Failure("DatabaseLoginRefused", f"{subject} refused the user name or password; correct them in its URL")


def unreachable(subject: str) -> Failure:
    advice = "check that the server is up, the host, port and TLS settings in its URL, and any NetworkPolicy"
    return Failure("DatabaseUnreachable", f"{subject} cannot be reached; {advice}", retry=True)


def no_such_database(subject: str) -> Failure:
    return Failure("DatabaseNotFound", f"{subject} does not exist where its URL says; correct the URL", retry=True)


def no_tables(subject: str, what: str) -> Failure:
    advice = "check the database's name in its URL, or run again once the agent has stored something"
    return Failure("DatabaseTablesMissing", f"{subject} has none of PraisonAI's {what}; {advice}", retry=True)


def denied(subject: str) -> Failure:
    advice = "its user must be able to read and write PraisonAI's tables, and to create learnpolicy_marks"
    return Failure("DatabasePermissionDenied", f"{subject} refused an operation; {advice}")


def read_only(subject: str) -> Failure:
    advice = "give a URL that leads to the primary, with a user whose sessions may write"
    return Failure("DatabaseReadOnly", f"{subject} is read-only, as a replica is; {advice}", retry=True)


def rows_hidden(subject: str) -> Failure:
    advice = "give its URL a user who has BYPASSRLS, or who owns the tables where the security is not forced"
    return Failure("DatabasePermissionDenied", f"{subject} may hide rows from its user by row-level security; {advice}")


def busy(subject: str) -> Failure:
    return Failure("DatabaseBusy", f"{subject} stayed locked by another process; run again", retry=True)


def failed(subject: str, code: object) -> Failure:
    return Failure("DatabaseFailed", f"{subject} gave the error {code}; see the database's log", retry=True)

"""Where a run finds its databases' URLs, and which of an agent's variables point to a database."""

import re

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.policy import Database

POSTGRESQL_VARIABLES = {
    "PGHOST": "host",
    "PGPORT": "port",
    "PGUSER": "user",
    "PGPASSWORD": "password",
    "PGDATABASE": "dbname",
    "PGSSLMODE": "sslmode",
}
"""The variables from which the PostgreSQL driver fills in what a URL leaves out."""

_PRODUCTS = (
    "POSTGRES|POSTGRESQL|MONGO|MONGODB|MYSQL|MARIADB|REDIS|VALKEY|QDRANT|WEAVIATE|MILVUS|CHROMA|LANCEDB|SUPABASE"
    "|SURREALDB|SINGLESTORE|CLICKHOUSE|CASSANDRA|COCKROACHDB|UPSTASH_VECTOR"
)
_NAME = re.compile(
    rf"(.*_)?(DATABASE|DB|PG|{_PRODUCTS})_(URL|URI|DSN|CONNECTION_STRING)|({_PRODUCTS})_HOSTS?"
    r"|PRAISONAI_(CONVERSATION|KNOWLEDGE|STATE)_URL|PINECONE_INDEX|DYNAMODB_TABLE|FIRESTORE_PROJECT"
)
_URL = re.compile(r"(postgres|postgresql|pgvector|mongodb|mysql|mariadb|rediss?|valkey|libsql)(\+\w+)?://", re.I)


def points_to_a_database(name: str, value: str | None) -> bool:
    """Whether a variable's name or value suggests a database. `value` is None if it is not known."""
    return value != "" and bool(_NAME.fullmatch(name) or _URL.match(value or ""))


def not_listed(name: str) -> str:
    return (
        f"The variable {name[:100]} points to a database that the policy does not list; add it to storage.databases"
        " if it is PostgreSQL, MongoDB or SQLite, or else use that database's own tools"
    )


def holds_no_memory(backend: str) -> bool:
    """Whether a backend in the pods' reports is one of an Agent's `db=`, which `ageScope: Memory` leaves out."""
    return backend.startswith(("postgresql (", "sqlite (")) or backend.endswith((" store", " database"))


class DatabaseSource(Model):
    """One item of `storage.databases`, as this process can read it."""

    name: str
    """What messages call it."""
    variable: str
    """The name of the variable that holds the URL, without `prefix`."""
    prefix: str = ""
    """A Job has the agent's variables under this prefix, so that none of them acts on the Job itself."""
    required: bool = True
    """False where a cluster policy lists a variable that only some of its workloads have."""
    working_directory: str | None = None
    """The agent's, for a SQLite file with a relative path."""
    mounts: dict[str, str | None] | None = None
    """Maps each of the agent's mount paths to this Job's. "" if only another Job mounts it, and None if no Job does."""

    @classmethod
    def of(cls, listed: Database) -> "DatabaseSource":
        """As the command line reads it."""
        return cls(name=listed.env or f"{listed.secret_name}.{listed.key}", variable=listed.env or listed.key or "")

"""Ageing PraisonAI's conversation tables in PostgreSQL, straight into a bucket."""

import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, memory, within
from benchmarks.jobs import Ran, job
from tests.support.databases import CONVERSATION_TABLES, postgresql, sql
from tests.support.minio import S3Server, minio_server

PER_SESSION = 1000


def aged(directory: Path, server: str, s3: S3Server, count: int) -> Ran:
    sessions, url = count // PER_SESSION, f"{server}/messages_{count}"
    sql(f"{server}/postgres", f"CREATE DATABASE messages_{count}")
    sql(
        url,
        f"""{CONVERSATION_TABLES}
        INSERT INTO praison_sessions SELECT 's' || n, 'user-' || n, 'a', 's', NULL, NULL, 1e9, 1e9
            FROM generate_series(0, {sessions - 1}) n;
        INSERT INTO praison_messages SELECT md5(n::text), 's' || n % {sessions},
            CASE n / {sessions} % 2 WHEN 0 THEN 'user' ELSE 'assistant' END, repeat(md5(n::text), 6),
            NULL, NULL, '{{}}', 1e9 + n FROM generate_series(0, {count - 1}) n;
        ANALYZE""",
    )
    os.environ["DATABASE_URL"] = url
    listed = [{"name": "DATABASE_URL", "variable": "DATABASE_URL"}]
    ran = job(directory / "none", s3, s3.bucket(), paths=[], maxAgeDays=30, databases=listed)
    assert ran.result.shipped == count + sessions
    assert sql(url, "SELECT COUNT(*) FROM praison_messages") == [(0,)]
    return ran


def measure(directory: Path) -> Iterator[Figure]:
    with minio_server(directory / "minio") as s3, postgresql(directory / "postgresql") as server:
        small, large = (aged(directory, server, s3, count) for count in (100_000, 1_000_000))
    yield within("Ageing 1,000,000 messages, against 100,000", large.seconds, small.seconds, 11)
    yield memory("For 1,000,000", large.kibibytes, 150)

"""Real database servers on loopback."""

import contextlib
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import uuid
from pathlib import Path

import psycopg
import pymongo

from hack.shell import free_port
from tests.support.tools import tool
from tests.support.waiting import until


@contextlib.contextmanager
def listening(command, port, **options):
    def answers():
        if process.poll() is not None:
            raise RuntimeError(f"{command[0].name} exited with status {process.returncode} before it listened")
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, **options) as process:
        try:
            until(answers, f"{command[0].name} to start")
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def mongod(directory, *options):
    port = free_port()
    command = [tool("mongod"), "--dbpath", directory, "--bind_ip", "127.0.0.1", "--port", port, "--nounixsocket"]
    with listening(
        [*command, "--setParameter", "enableTestCommands=1", "--wiredTigerCacheSizeGB", "0.25", *options], port
    ):
        yield f"mongodb://127.0.0.1:{port}/?directConnection=true"


PASSWORD = "hunter2-s3cret"
_NOBODY = 65534


@contextlib.contextmanager
def postgresql(directory):
    """Gives the URL of the server, with no database. It asks for a password."""
    port, data, programs, launcher = free_port(), directory / "data", tool("postgres").resolve().parent, []
    data.mkdir(mode=0o700, parents=True)
    (directory / "password").write_text(PASSWORD)
    if os.geteuid() == 0:
        # PostgreSQL refuses to run as root, and another user needs a capability to enter root's directories.
        os.chown(data, _NOBODY, _NOBODY)
        launcher = ["setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
        launcher += ["--securebits=+no_setuid_fixup", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    options = ["--username=agent", f"--pwfile={directory}/password", "--auth=password", "--encoding=UTF8"]
    initdb = [*launcher, programs / "initdb", "--no-sync", "--locale=C", *options, data]
    subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL)
    settings = [f"--port={port}", "--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off"]
    url = f"postgresql://agent:{PASSWORD}@127.0.0.1:{port}"

    def answers():
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(f"{url}/postgres"):
            return True

    with subprocess.Popen(
        [*launcher, programs / "postgres", "-D", data, *settings], stderr=subprocess.DEVNULL
    ) as server:
        try:
            until(answers, "PostgreSQL to start")
            yield url
        finally:
            server.send_signal(signal.SIGQUIT)


def sql(url, statement, *values):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


def new_database(kind: str, request, directory: Path) -> str:
    """The URL of an empty one, on the server of the fixture `postgres` or `mongo`, or else in the directory."""
    name = f"db{uuid.uuid4().hex}"
    if kind == "postgresql":
        sql(f"{request.getfixturevalue('postgres')}/postgres", f"CREATE DATABASE {name}")
        return f"{request.getfixturevalue('postgres')}/{name}"
    if kind == "mongodb":
        return f"{request.getfixturevalue('mongo')}/{name}?directConnection=true"
    return str(directory / "chats.db")


def rows_in(url: str) -> dict[str, list]:
    """All that PraisonAI keeps there."""
    if url.startswith("mongodb"):
        with pymongo.MongoClient(url) as client:
            names = ("long_term_memory", "short_term_memory")
            return {name: list(client.get_database()[name].find(sort=[("_id", 1)])) for name in names}
    with contextlib.closing((psycopg if url.startswith("postgresql") else sqlite3).connect(url)) as connection:
        names = ("sessions", "messages")
        return {name: connection.execute(f"SELECT * FROM praison_{name} ORDER BY 1").fetchall() for name in names}


def copy_database(source: str, target: str) -> None:
    """Replaces all that the target has."""
    if source.startswith("postgresql"):
        (server, _, original), copy = source.rpartition("/"), target.rpartition("/")[2]
        sql(f"{server}/postgres", f"DROP DATABASE {copy} WITH (FORCE)")
        sql(f"{server}/postgres", f"CREATE DATABASE {copy} TEMPLATE {original}")
    elif source.startswith("mongodb"):
        with pymongo.MongoClient(target) as client:
            database = client.get_database()
            for name in database.list_collection_names():
                database[name].delete_many({})
            for name, documents in rows_in(source).items():
                database[name].insert_many(documents)
    else:
        for file in Path(target).parent.glob(f"{Path(target).name}*"):
            file.unlink()
        shutil.copy(source, target)


CONVERSATION_TABLES = """
CREATE TABLE praison_sessions (session_id varchar(255) PRIMARY KEY, user_id varchar(255), agent_id varchar(255),
    name varchar(255), state jsonb, metadata jsonb, created_at double precision, updated_at double precision);
CREATE TABLE praison_messages (id varchar(255) PRIMARY KEY,
    session_id varchar(255) REFERENCES praison_sessions ON DELETE CASCADE, role varchar(50), content text,
    tool_calls jsonb, tool_call_id varchar(255), metadata jsonb, created_at double precision);
CREATE INDEX ON praison_sessions (user_id);
CREATE INDEX ON praison_messages (session_id);
CREATE INDEX ON praison_messages (created_at DESC);
"""
"""As PraisonAI makes them in PostgreSQL, for where it is not installed."""


@contextlib.contextmanager
def redis(directory):
    port = free_port()
    with listening([tool("redis-server"), "--bind", "127.0.0.1", "--port", port, "--dir", directory], port):
        yield f"redis://127.0.0.1:{port}"

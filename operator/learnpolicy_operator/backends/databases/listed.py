"""Turns the variables of a run into roots. A URL goes no further than its driver."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from learnpolicy.databases import KINDS, kind_of
from learnpolicy_operator.api.databases import DatabaseSource, not_listed, points_to_a_database
from learnpolicy_operator.backends.databases.driver import DatabaseRoot
from learnpolicy_operator.backends.databases.drivers import driver_of
from learnpolicy_operator.backends.databases.urls import read_variable
from learnpolicy_operator.backends.roots import DataDirectory, Root, data_directories
from learnpolicy_operator.run.errors import Failure
from learnpolicy_operator.run.orders import Orders


@dataclass(frozen=True, kw_only=True)
class UnopenedDatabase(Root):
    """A database that the run knows of and cannot open."""

    label = "A database"

    what: str
    failure: Failure | None = None

    @property
    def name(self) -> str:
        return self.what


@dataclass(frozen=True, kw_only=True)
class DatabaseFiles(Root):
    """What a data directory has to do with databases: SQLite files, and archives of evicted rows."""

    label = "A data directory"

    path: Path
    ages_all: bool
    listed: tuple[DatabaseRoot, ...]
    directories: tuple[DataDirectory, ...]

    @property
    def name(self) -> str:
        return str(self.path)


def database_roots(orders: Orders) -> Iterator[Root]:
    """Directories come last, so that rows which a run evicts into one are shipped or counted by the same run."""
    listed: dict[str, DatabaseRoot] = {}
    directories = data_directories(orders)
    for source in orders.task.databases:
        try:
            if database := _database(source, orders):
                listed.setdefault(database.url, replace(database, directories=directories))
        except Failure as failure:
            yield UnopenedDatabase(what=f"Database {source.name}", failure=failure, read_only=True)
    yield from listed.values()
    for what in (*map(not_listed, _unlisted(orders)), *orders.task.out_of_reach):
        yield UnopenedDatabase(what=what, read_only=True)
    for path in orders.paths:
        yield DatabaseFiles(
            path=path,
            ages_all=orders.ages_all,
            listed=(*listed.values(),),
            directories=directories,
            read_only=orders.dry_run,
            on_several_nodes=orders.task.on_several_nodes,
        )


def _database(source: DatabaseSource, orders: Orders) -> DatabaseRoot | None:
    url, subject = read_variable(source.prefix, source.variable), f"Database {source.name}"
    if not url and not source.required:
        return None
    if not url:
        where = "in the agent's env or envFrom" if source.prefix else f"in this shell, as {source.variable}"
        raise Failure("DatabaseUrlMissing", f"{subject} has no URL; set it {where}")
    if (kind := kind_of(url)) is None:
        advice = f"it must start with one of {', '.join(f'{scheme}://' for scheme in KINDS)}"
        raise Failure("UnknownDatabaseScheme", f"{subject} has a URL with an unknown scheme; {advice}")
    database = driver_of(kind).from_url(url, source, read_only=orders.dry_run)
    return database and replace(
        database,
        home=next(iter(orders.paths), None),
        tended=orders.task.tends_databases or not database.is_server,
        on_several_nodes=orders.task.on_several_nodes,
    )


def _unlisted(orders: Orders) -> list[str]:
    """The agent's variables that point to a database, and to none of those listed."""
    urls = [read_variable(source.prefix, source.variable) for source in orders.task.databases]
    urls = [url for url in urls if url]
    found = set()
    for prefix in orders.task.agent_prefixes:
        for name in (each.removeprefix(prefix) for each in os.environ if each.startswith(prefix)):
            value = read_variable(prefix, name)
            if points_to_a_database(name, value) and not any(_is_part_of(value, url) for url in urls):
                found.add(name)
    return sorted(found)


def _is_part_of(value: str, url: str) -> bool:
    """The same URL with other options, the server's URL that this one was built from, or its host."""
    if "://" not in value:
        return value == url or any(f"{a}{value}{b}" in f"{url}/" for a in ("@", "//") for b in ":/")
    return f"{url.partition('?')[0]}/".startswith(f"{value.partition('?')[0].rstrip('/')}/")

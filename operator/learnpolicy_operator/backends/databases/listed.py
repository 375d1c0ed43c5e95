"""Turns the variables of a run into locations. A URL goes no further than its location and the driver."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from posixpath import normpath

from learnpolicy import owners
from learnpolicy.databases import kind_of, name_in, reported_as
from learnpolicy_operator.api.databases import POSTGRESQL_VARIABLES, DatabaseSource, not_listed, points_to_a_database
from learnpolicy_operator.backends.locations import DataDirectory, Location, data_directories
from learnpolicy_operator.run.errors import Failure
from learnpolicy_operator.run.orders import Orders

DEFAULT_MONGODB_DATABASE = "praisonai"


@dataclass(frozen=True, kw_only=True)
class DatabaseLocation(Location):
    label = "A database"

    listed_as: str
    url: str = field(repr=False)
    """For SQLite, the file's path as this process sees it."""
    reported_as: str
    """What the pods' reports call it."""
    home: Path | None
    """The data directory that takes evicted rows when no bucket does."""
    tended: bool = True
    """False where it is another of the workload's Jobs that prunes it and restores into it."""
    directories: tuple[DataDirectory, ...] = ()
    """The run's data directories, in which the pods note the ids that stand for no one person."""

    def is_shared(self, user: str) -> bool:
        return owners.is_anonymous(user) or any(directory.is_shared(user) for directory in self.directories)

    @property
    def name(self) -> str:
        return self.listed_as

    @property
    def subject(self) -> str:
        return f"Database {self.listed_as}"


@dataclass(frozen=True, kw_only=True)
class SqlDatabase(DatabaseLocation):
    pass


@dataclass(frozen=True, kw_only=True)
class SqliteDatabase(SqlDatabase):
    pass


@dataclass(frozen=True, kw_only=True)
class PostgresDatabase(SqlDatabase):
    defaults: Mapping[str, str] = field(repr=False)
    """Connection settings for what the URL leaves out."""


@dataclass(frozen=True, kw_only=True)
class MongoDatabase(DatabaseLocation):
    @property
    def database(self) -> str:
        return _mongodb_database(self.url)


@dataclass(frozen=True, kw_only=True)
class UnopenedLocation(Location):
    """A place that the run knows of and cannot open."""

    label = "A database"

    what: str
    failure: Failure | None = None

    @property
    def name(self) -> str:
        return self.what


@dataclass(frozen=True, kw_only=True)
class DatabaseFiles(Location):
    """What a data directory has to do with databases: SQLite files, and archives of evicted rows."""

    label = "A data directory"

    path: Path
    ages_all: bool
    listed: tuple[DatabaseLocation, ...]
    directories: tuple[DataDirectory, ...]

    @property
    def name(self) -> str:
        return str(self.path)


def database_locations(orders: Orders) -> Iterator[Location]:
    """Directories come last, so that rows which a run evicts into one are shipped or counted by the same run."""
    listed: dict[str, DatabaseLocation] = {}
    directories = data_directories(orders)
    for source in orders.task.databases:
        try:
            if database := _database(source, orders):
                listed.setdefault(database.url, replace(database, directories=directories))
        except Failure as failure:
            yield UnopenedLocation(what=f"Database {source.name}", failure=failure, read_only=True)
    yield from listed.values()
    for what in (*map(not_listed, _unlisted(orders)), *orders.task.out_of_reach):
        yield UnopenedLocation(what=what, read_only=True)
    for path in orders.paths:
        yield DatabaseFiles(
            path=path,
            ages_all=orders.ages_all,
            listed=(*listed.values(),),
            directories=directories,
            read_only=orders.dry_run,
            on_several_nodes=orders.task.on_several_nodes,
        )


def _read(prefix: str, name: str) -> str:
    # The kubelet leaves a reference that it cannot resolve as it is, and the agent's has no prefix.
    return os.environ.get(prefix + name, "").replace(f"$({prefix}", "$(").strip()


def _database(source: DatabaseSource, orders: Orders) -> DatabaseLocation | None:
    url, subject = _read(source.prefix, source.variable), f"Database {source.name}"
    if not url and not source.required:
        return None
    if not url:
        where = "in the agent's env or envFrom" if source.prefix else f"in this shell, as {source.variable}"
        raise Failure("DatabaseUrlMissing", f"{subject} has no URL; set it {where}")
    kind, name, home = kind_of(url), name_in(url), next(iter(orders.paths), None)
    if kind is None:
        advice = "it must start with postgresql://, mongodb://, mongodb+srv:// or sqlite://"
        raise Failure("UnknownDatabaseScheme", f"{subject} has a URL with an unknown scheme; {advice}")
    listed_as, read_only, tended = source.name, orders.dry_run, orders.task.tends_databases
    if kind == "sqlite":
        theirs, ours = _sqlite_paths(source, name)
        reported = reported_as(kind, theirs)
        file = SqliteDatabase(listed_as=listed_as, url=ours, reported_as=reported, home=home, read_only=read_only)
        return replace(file, on_several_nodes=orders.task.on_several_nodes) if ours else None
    scheme, _, rest = url.partition("://")
    url = f"{scheme.lower()}://{rest}"
    if kind == "mongodb":
        reported = reported_as(kind, _mongodb_database(url))
        return MongoDatabase(
            listed_as=listed_as, url=url, reported_as=reported, home=home, read_only=read_only, tended=tended
        )
    return PostgresDatabase(
        listed_as=listed_as,
        url=url,
        reported_as=reported_as(kind, name),
        home=home,
        read_only=read_only,
        tended=tended,
        defaults={key: value for each, key in POSTGRESQL_VARIABLES.items() if (value := _read(source.prefix, each))},
    )


def _mongodb_database(url: str) -> str:
    """`admin` in a URL says only where the user is defined."""
    name = name_in(url)
    return DEFAULT_MONGODB_DATABASE if name in ("", "admin") else name


def _sqlite_paths(source: DatabaseSource, name: str) -> tuple[str, str]:
    """The file as the agent sees it, and as this process does. The second is empty if another Job has the file."""
    if source.mounts is None:
        return os.path.abspath(name), os.path.realpath(name)
    theirs = PurePosixPath(normpath(PurePosixPath(source.working_directory or "", name)))
    mount = max((path for path in source.mounts if theirs.is_relative_to(path)), key=len, default="")
    if (ours := source.mounts.get(mount)) is None:
        advice = "give its absolute path, on a claim that holds one of storage.paths"
        raise Failure("DatabaseUnreachable", f"Database {source.name} is a file that no Job mounts; {advice}")
    return str(theirs), ours and os.path.realpath(Path(ours, theirs.relative_to(mount)))


def _unlisted(orders: Orders) -> list[str]:
    """The agent's variables that point to a database, and to none of those listed."""
    urls = [_read(source.prefix, source.variable) for source in orders.task.databases]
    urls = [url for url in urls if url]
    found = set()
    for prefix in orders.task.agent_prefixes:
        for name in (each.removeprefix(prefix) for each in os.environ if each.startswith(prefix)):
            value = _read(prefix, name)
            if points_to_a_database(name, value) and not any(_is_part_of(value, url) for url in urls):
                found.add(name)
    return sorted(found)


def _is_part_of(value: str, url: str) -> bool:
    """The same URL with other options, the server's URL that this one was built from, or its host."""
    if "://" not in value:
        return value == url or any(f"{a}{value}{b}" in f"{url}/" for a in ("@", "//") for b in ":/")
    return f"{url.partition('?')[0]}/".startswith(f"{value.partition('?')[0].rstrip('/')}/")

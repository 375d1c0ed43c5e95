"""Searches every kind of place, and names those that cannot be searched."""

from collections.abc import Iterator
from pathlib import Path

from learnpolicy_operator.job import keys
from learnpolicy_operator.job.owners import lossy_name, shared_key
from learnpolicy_operator.job.person import databases, sessions, stores
from learnpolicy_operator.job.person.holding import Holding
from learnpolicy_operator.job.run import Run


def holdings(run: Run, user: str, backends: list[str]) -> Iterator[Holding]:
    """What is on the volume. `backends` are those out of reach that the agent's processes have reported."""
    for data in run.paths:
        for find in (stores.find, sessions.find, databases.find):
            run.progress("Searching the volume")
            with run.attempt("erase", "A data directory"):
                yield from list(find(run, data, user))
    with run.attempt("erase", "A shared store"):
        stores.name_shared(run)
    for backend in backends:
        run.out_of_reach(f"The agent has used the {backend} backend, which must be erased with its own tools")
    _name_other_directories(run)
    if run.bucket:
        for key in (keys.SHARED, shared_key(lossy_name(user))):
            if next(run.bucket.versions(f"{key}/"), None):
                run.out_of_reach("The bucket has objects from shared stores, whose entries cannot be told apart")


def _name_other_directories(run: Run) -> None:
    """On the command line it is easy to give the home and forget the memory, which is under the working directory.

    A Job does not see the pods' paths at all: the controller compares those.
    """
    visited = {path.resolve() for path in (*run.paths, *run.store_paths)}
    for directory in (*run.result.reports.directories, *run.result.reports.memory_directories):
        if Path(directory).is_dir() and Path(directory).resolve() not in visited:
            run.out_of_reach(f"The agent also keeps data in {directory}, which this run was not given")

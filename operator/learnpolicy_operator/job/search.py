"""Asks every backend for its stores, at every root of a run."""

from collections.abc import Iterator
from pathlib import Path

from learnpolicy.layout import user_key
from learnpolicy_operator.api.result import ATTACH_ADVICE, Step
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.backends.protocols import OutOfReach, RecordStore
from learnpolicy_operator.backends.registry import BACKENDS, visits
from learnpolicy_operator.run.errors import explain
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome


def stores(orders: Orders, outcome: Outcome, step: Step, user: str | None = None) -> Iterator[RecordStore | OutOfReach]:
    """What `Backend.stores` gives. A failure becomes a problem of `step`, and the search goes on."""
    for backend, at in visits(orders):
        if at.name in outcome.left_alone:
            continue
        with outcome.attempt(step, at.label):
            for found in backend.stores(at, user):
                if isinstance(found, OutOfReach) and found.error:
                    outcome.fail(step, explain(found.error, found.what))
                else:
                    yield found


def stores_of(
    user: str, orders: Orders, outcome: Outcome, storage: ObjectStorage, *, unreachable: list[str], asked: list[str]
) -> Iterator[RecordStore]:
    """One person's stores, for erasure and export alike. All else that may hold their data is named in the outcome.

    `unreachable` are the backends out of our reach that the agent's processes have reported. `asked` are all the ids of
    the request, whose data is not named since each gets a search of its own.
    """
    for failure in outcome.result.reports.erasure_failures:
        outcome.out_of_reach(f"What the agent has kept while a hook has failed ({failure}); {ATTACH_ADVICE}")
    outcome.progress("Searching the volume")
    for found in stores(orders, outcome, "erase", user):
        if isinstance(found, OutOfReach):
            outcome.out_of_reach(found.what)
        else:
            yield found
    for name in unreachable:
        advice = "is not in storage.databases" if name.endswith(")") else "must be erased with its own tools"
        outcome.out_of_reach(f"The agent has used the {name} backend, which {advice}")
    name_other_directories(orders, outcome)
    _name_other_spellings(user, asked, orders, outcome, storage)
    storage.name_the_rest(holding=f"{user_key(user)}/")
    for each in storage.everywhere():
        with outcome.attempt("erase", "The bucket"):
            unowned = sorted(set(unowned_keys(user, orders)).difference(map(user_key, asked)))
            if any(next(each.bucket.versions(f"{key}/"), None) for key in unowned):
                days = orders.task.purge_after_days
                advice = f"each is purged {days} days after its eviction" if days else "set archive.purgeAfterDays"
                what = "The bucket has objects from shared stores, whose entries cannot be told apart"
                outcome.out_of_reach(f"{what}; {advice}")


def _name_other_spellings(
    user: str, asked: list[str], orders: Orders, outcome: Outcome, storage: ObjectStorage
) -> None:
    """An id that differs only in letter case may be the same person's or another's, so its data is only named.

    The message says how to make that id from this one, since it may hold neither.
    """
    spellings = {user.lower()}
    for backend, at in visits(orders):
        if at.name not in outcome.left_alone:
            with outcome.attempt("erase", at.label):
                spellings.update(each for each in backend.ids_like(at, user) if each.lower() == user.lower())
    for other in sorted(spellings - {user, *asked}):
        with outcome.attempt("erase", "An id in another letter case"):
            if _has_records(other, orders, outcome, storage):
                positions = ", ".join(str(at) for at, letter in enumerate(other, 1) if letter.isupper())
                spelling = f"capitals at {positions[:100]}" if positions else "no capitals"
                what = f"The id that differs only in letter case ({spelling}; user {user_key(other)[:8]}) has data too"
                outcome.out_of_reach(f"{what}; if it is the same person's, ask for that id as well")


def _has_records(user: str, orders: Orders, outcome: Outcome, storage: ObjectStorage) -> bool:
    found = (store for store in stores(orders, outcome, "erase", user) if not isinstance(store, OutOfReach))
    shipped = (version for each in storage.everywhere() for version in each.bucket.versions(f"{user_key(user)}/"))
    return any(next(store.records_of(user), None) for store in found) or any(not each.deleted for each in shipped)


def unowned_keys(user: str, orders: Orders) -> list[str]:
    """The user keys in a bucket under which the person's entries may lie among others'."""
    keys = {key for backend in BACKENDS for key in backend.unowned_keys(user)}
    keys |= {key for backend, at in visits(orders) for key in backend.shared_keys(at)}
    return sorted(keys - {user_key(user)})


def name_other_directories(orders: Orders, outcome: Outcome) -> None:
    """On the command line it is easy to give the home and forget the memory, which is under the working directory.

    A Job does not see the pods' paths at all: the controller compares those.
    """
    searched = {path.resolve() for path in orders.paths}
    visited = searched | {path.resolve() for path in orders.store_paths}
    reports = outcome.result.reports
    for directory in reports.every_directory:
        # A pod puts a `*` for the part of a path that may be a user's id. Only the inventory sees what is below it.
        path = Path(directory.removesuffix("*"))
        if path.is_dir() and path.resolve() not in (searched if directory.endswith("*") else visited):
            outcome.out_of_reach(
                f"The agent also keeps data in {directory}, which this run was not given; add it with --data"
            )

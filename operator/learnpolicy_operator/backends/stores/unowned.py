"""Counts records that name nobody, which an erasure must leave, and says how to be rid of them."""

from collections.abc import Iterator

from learnpolicy import owners
from learnpolicy.retention import DAY, NEVER, parse_time, to_datetime
from learnpolicy.store.records import Record
from learnpolicy_operator.backends.protocols import OutOfReach
from learnpolicy_operator.backends.roots import Directory

_LAST_DAY = 253_370_764_800


class Unowned:
    def __init__(self, at: Directory, what: str, *, is_memory: bool = False) -> None:
        """`what` is a plural, such as "Tool outputs". Memory ages without `ageScope: All`."""
        self._terms, self._what, self._is_memory = at.terms, what, is_memory
        self._count = self._guests = 0
        self._newest = self._last_evicted = -NEVER
        self._ids: set[str] = set()

    def add(self, created: float, under: str | None = None) -> None:
        """A live record. `created` is NEVER if it does not age. `under` is the id that it is kept under."""
        self._count += 1
        self._newest = max(self._newest, created)
        self._note(under)

    def add_archived(self, record: Record, under: str | None = None) -> None:
        self._count += 1
        evicted = parse_time(record.get("evicted_at"))
        self._last_evicted = max(self._last_evicted, self._terms.now if evicted is None else evicted)
        self._note(under)

    def add_guest(self) -> None:
        """Count a record that is stored under the id being erased, but that a pod has tagged as another person's."""
        self._guests += 1

    def _note(self, under: str | None) -> None:
        if under and owners.is_anonymous(under):  # Any other id may be a person's, and is not published.
            self._ids.add("agent-*" if owners.is_generated(under) else under)

    def named(self) -> Iterator[OutOfReach]:
        if self._count:
            ids = f", under the id {' or '.join(sorted(self._ids))}" if self._ids else ""
            advice = self._advice() + (", or erase that id" if ids else "")
            yield OutOfReach(f"{self._what} that name no user cannot be told apart ({self._count}{ids}); {advice}")
        if self._guests:
            yield OutOfReach(
                f"{self._what} under this id are tied to other ids, and stay ({self._guests}); "
                "erase each person as the agent knows them, such as <platform>:<user id>"
            )

    def _advice(self) -> str:
        terms, is_live = self._terms, self._newest != -NEVER
        if self._newest == NEVER:
            return "some are damaged, undated or unfinished and never age, so remove them by hand"
        wanted = {
            "maxAgeDays": terms.max_age_days or not is_live,
            "ageScope: All": terms.ages_all or self._is_memory or not is_live,
            "archive.purgeAfterDays": terms.purge_after_days,
        }
        if missing := [name for name, is_set in wanted.items() if not is_set]:
            return f"set {' and '.join(missing)} to age them out"
        evicted = max(self._last_evicted, max(terms.now, self._newest + terms.max_age_days * DAY) if is_live else 0)
        end = max(terms.now, evicted + terms.purge_after_days * DAY) + DAY
        return f"they age out by {to_datetime(min(end, _LAST_DAY)):%Y-%m-%d}"

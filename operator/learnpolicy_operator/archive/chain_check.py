"""Follows the links between receipts, and says what is wrong and what could not be told."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.chain import Head, Link
from learnpolicy_operator.archive.chain import Note
from learnpolicy_operator.archive.receipts import Part, Receipt, began

_CLOCK_SKEW = timedelta(minutes=5)
_ELSEWHERE = "which is gone or was not visited"


class ChainCheck(Model):
    """Counts and names are of the parts that receipts are written in."""

    confirmed: int = 0
    """A head that the controller keeps leads to them."""
    removed: list[str] = []
    changed: list[str] = []
    inserted: list[str] = []
    """They claim to be from a volume, or a run, that is known not to have written them."""
    unlinked: list[str] = []
    """Nothing links to them, and nothing else explains why an object that a confirmed receipt added is gone."""
    unconfirmed: list[str] = []
    """No head leads to them, which a kill, a sweep or a local run would explain. Empty if there are no heads."""
    not_checked: list[str] = []
    """Sentences. None of them means a fault."""

    @property
    def is_broken(self) -> bool:
        return bool(self.removed or self.changed or self.inserted or self.unlinked)


def joined(checks: Sequence[ChainCheck], *, share_a_bucket: bool) -> ChainCheck:
    """Of the checks of one workload's volumes, each of which was made with all its heads and all its buckets."""
    counts = [each.confirmed for each in checks]
    doubts = dict.fromkeys(what for each in checks for what in each.not_checked)
    inserted = {name for each in checks for name in each.inserted}
    return ChainCheck(
        confirmed=max(counts) if share_a_bucket else sum(counts),
        removed=sorted({name for each in checks for name in each.removed}),
        changed=sorted({name for each in checks for name in each.changed}),
        inserted=sorted(inserted),
        # Each check has read only its own volume's note, and a link from any of them will do.
        unlinked=sorted(set.intersection(*(set(each.unlinked) for each in checks)) - inserted),
        unconfirmed=sorted({name for each in checks for name in each.unconfirmed} - inserted),
        # A place that one check did not miss is a place that it visited.
        not_checked=[
            what for what in doubts if not what.endswith(_ELSEWHERE) or all(what in c.not_checked for c in checks)
        ],
    )


def links_in(parts: Iterable[Part]) -> Iterator[Link]:
    for part in parts:
        if part.receipt:
            yield from (*(part.receipt.previous or ()), *part.receipt.heads, *part.receipt.moved)


def check(
    parts: Sequence[Part], heads: Sequence[Head] | None, notes: Sequence[Note], visited: Collection[str], gone: set[str]
) -> ChainCheck:
    """`visited` are the places whose receipts are all among `parts`. `gone` are the shipped objects that are absent."""
    copies: dict[str, list[Part]] = defaultdict(list)
    for part in parts:
        copies[part.name].append(part)
    noted = [note.last for note in notes if note.last]
    changed, removed, elsewhere = set(), set(), {}
    for link in (*(heads or ()), *noted, *links_in(parts)):
        if found := copies.get(link.name):
            if not all(_matches(part, link) for part in found):
                changed.add(link.name)
        elif link.place in visited:
            removed.add(link.name)
        else:
            elsewhere[link.name] = link
    confirmed = _reached(copies, heads or (), {})
    linked = _reached(copies, noted, confirmed)
    rest = {name: r for name, found in copies.items() if (r := found[0].receipt) and name not in changed}
    gaps = [*changed, *removed, *elsewhere]
    strays = {name: each for name, each in rest.items() if name not in linked}
    inserted = set(_inserted(strays, linked.values(), notes, gaps))
    first = min((each.at for each in confirmed.values() if each.previous is not None), default=None)
    older = {name for name, each in rest.items() if each.previous is None and not (first and each.at > first)}
    # Whatever its date, a receipt that removes an object is not older than the one that added it.
    added_since = {key for each in confirmed.values() for key in each.added}
    older = {name for name in older if added_since.isdisjoint(rest[name].removing)}
    unconfirmed = sorted(rest.keys() - confirmed.keys() - inserted - older) if heads else []
    unlinked = _unlinked(strays, linked.values(), notes, gaps, gone & added_since)
    places = sorted({link.place.rpartition("#")[0] for name, link in elsewhere.items() if name not in removed})
    return ChainCheck(
        confirmed=len(confirmed.keys() - changed),
        removed=sorted(removed),
        changed=sorted(changed),
        inserted=sorted(inserted),
        unlinked=sorted(set(unlinked) - inserted),
        unconfirmed=unconfirmed,
        not_checked=list(_not_checked(heads, len(unconfirmed), len(older), places)),
    )


def _matches(part: Part, link: Link) -> bool:
    if not (part.receipt and part.digest == link.digest):
        return False
    return not isinstance(link, Head) or Head.after((head.proof for head in part.receipt.heads), link) == link


def _reached(copies: dict[str, list[Part]], roots: Sequence[Link], known: dict[str, Receipt]) -> dict[str, Receipt]:
    reached, waiting = dict(known), list(roots)
    while waiting:
        link = waiting.pop()
        for part in () if link.name in reached else copies.get(link.name, ()):
            if part.receipt and part.digest == link.digest:
                reached[link.name] = part.receipt
                waiting += [*(part.receipt.previous or ()), *part.receipt.heads]
    return reached


def _inserted(
    strays: dict[str, Receipt], linked: Collection[Receipt], notes: Sequence[Note], gaps: Iterable[str]
) -> Iterator[str]:
    """Those of the parts with no link to them that no run can have left.

    `gaps` are parts that could not be followed. One of them may have held the link to an older part.
    """
    if not strays:
        return
    taken = {(each.run, each.part) for each in linked}
    last_parts = {each.run: each.part for each in linked if each.last}
    known_runs = _known_runs(linked, notes)
    known_until: dict[str | None, datetime] = {each.series: each.at for each in sorted(linked, key=lambda r: r.at)}
    newest_gap = max(map(began, gaps), default=None)
    for name, each in strays.items():
        is_surplus = (each.run, each.part) in taken or each.part > last_parts.get(each.run, each.part)
        would_be_known = each.series and (
            any(note.series == each.series for note in notes)
            or (each.series in known_until and each.at < known_until[each.series] - _CLOCK_SKEW)
        )
        if is_surplus or (
            would_be_known and each.run not in known_runs and not (newest_gap and began(name) <= newest_gap)
        ):
            yield name


def _unlinked(
    strays: dict[str, Receipt], linked: Collection[Receipt], notes: Sequence[Note], gaps: Iterable[str], gone: set[str]
) -> Iterator[str]:
    """Every run leaves a link to a part before it deletes the objects that the part lists."""
    known_runs, newest_gap = _known_runs(linked, notes), max(map(began, gaps), default=None)
    doubted = {
        name
        for name, each in strays.items()
        if each.run not in known_runs and not (newest_gap and began(name) <= newest_gap)
    }
    trusted = (*linked, *(each for name, each in strays.items() if name not in doubted))
    unexplained = gone.difference(*(each.removing for each in trusted))
    return (name for name in doubted if not unexplained.isdisjoint(strays[name].removing))


def _known_runs(linked: Collection[Receipt], notes: Sequence[Note]) -> set[str]:
    begun = {run for note in notes for run in note.begun}
    return begun.union(run for each in linked for run in (each.run, *each.interrupted))


def _not_checked(heads: Sequence[Head] | None, unconfirmed: int, older: int, places: Sequence[str]) -> Iterator[str]:
    newest = "whether the newest receipts, or all of them, were removed or rewritten"
    if heads is None:
        yield f"{newest}. That needs a cluster, and the right to read ConfigMaps in the operator's namespace"
    elif not heads:
        yield f"{newest}. No Job has reported one yet"
    if unconfirmed:
        yield (
            f"receipts that no Job has reported ({unconfirmed:,}). A kill, a sweep or a local run leaves them, "
            "and so could anyone who may write there"
        )
    if older:
        yield f"receipts from a release that did not chain them ({older:,}), so tampering with those would not show"
    for place in places:
        yield f"receipts that were written to {place}, {_ELSEWHERE}"

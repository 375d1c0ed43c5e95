"""Follows the links between receipts, and says what is wrong and what could not be told."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.chain import Head, Link
from learnpolicy_operator.archive.receipts import Part

_UNSEEN = "so it would not show if they, or newer ones, were removed or changed"
_ELSEWHERE = "which is gone or was not visited"


class ChainCheck(Model):
    """Counts and names are of the parts that receipts are written in."""

    confirmed: int = 0
    """A head that the controller keeps leads to them."""
    removed: list[str] = []
    changed: list[str] = []
    not_checked: list[str] = []
    """Sentences. None of them means a fault."""


def links_in(parts: Iterable[Part]) -> Iterator[Link]:
    for part in parts:
        if part.receipt:
            yield from part.receipt.previous or ()
            yield from part.receipt.heads


def check(
    parts: Sequence[Part], heads: Sequence[Head] | None, noted: Sequence[Link], visited: Collection[str]
) -> ChainCheck:
    """`noted` are links from the runs' own notes, and `visited` the places whose receipts are all among `parts`."""
    copies: dict[str, list[Part]] = defaultdict(list)
    for part in parts:
        copies[part.name].append(part)
    changed, removed, elsewhere = set(), set(), {}
    for link in (*(heads or ()), *noted, *links_in(parts)):
        if found := copies.get(link.name):
            if not all(_matches(part, link) for part in found):
                changed.add(link.name)
        elif link.place in visited:
            removed.add(link.name)
        else:
            elsewhere[link.name] = link.place.rpartition("#")[0]
    confirmed = _reached(copies, heads or ()) - changed
    places = sorted({place for name, place in elsewhere.items() if name not in removed})
    rest = [found[0] for name, found in copies.items() if name not in confirmed and name not in changed]
    return ChainCheck(
        confirmed=len(confirmed),
        removed=sorted(removed),
        changed=sorted(changed),
        not_checked=list(_not_checked(rest, heads, places)),
    )


def joined(checks: Sequence[ChainCheck], *, share_a_bucket: bool) -> ChainCheck:
    """Of the checks of one workload's volumes, each of which was made with all its heads and all its buckets."""
    counts = [each.confirmed for each in checks]
    doubts = dict.fromkeys(what for each in checks for what in each.not_checked)
    return ChainCheck(
        confirmed=max(counts) if share_a_bucket else sum(counts),
        removed=sorted({name for each in checks for name in each.removed}),
        changed=sorted({name for each in checks for name in each.changed}),
        # A place that one check did not miss is a place that it visited.
        not_checked=[
            what for what in doubts if not what.endswith(_ELSEWHERE) or all(what in c.not_checked for c in checks)
        ],
    )


def _matches(part: Part, link: Link) -> bool:
    if not (part.receipt and part.digest == link.digest):
        return False
    return not isinstance(link, Head) or Head.after((head.proof for head in part.receipt.heads), link) == link


def _reached(copies: dict[str, list[Part]], heads: Sequence[Head]) -> set[str]:
    reached: set[str] = set()
    waiting: list[Link] = list(heads)
    while waiting:
        link = waiting.pop()
        if link.name not in reached and (found := [p for p in copies.get(link.name, ()) if p.digest == link.digest]):
            reached.add(link.name)
            waiting += links_in(found[:1])
    return reached


def _not_checked(rest: Sequence[Part], heads: Sequence[Head] | None, places: Sequence[str]) -> Iterator[str]:
    is_chained = Counter(part.receipt.previous is not None for part in rest if part.receipt)
    if heads is None:
        yield (
            "whether the newest receipts, or all of them, were removed or rewritten. "
            "Only the controller knows the newest, so audit through the cluster, with the right to read its ConfigMaps"
        )
    elif not heads:
        yield "whether the newest receipts, or all of them, were removed or rewritten. No Job has reported one yet"
    elif count := is_chained[True]:
        yield f"receipts that no Job has reported, as after a kill, a sweep or a local run ({count:,}), {_UNSEEN}"
    if count := is_chained[False]:
        yield f"receipts from a release that did not chain them ({count:,}), so it would not show if one were removed"
    for place in places:
        yield f"receipts that were written to {place}, {_ELSEWHERE}"

"""What a benchmark gives, and how it is written into the manual."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from hack.paths import ROOT

PAGE = ROOT / "docs/performance.md"


class Figure(NamedTuple):
    what: str
    measured: str
    result: str
    target: str
    met: bool

    def __str__(self) -> str:
        return f"| {self.what} | {self.measured} | {self.result} | {self.target}{'' if self.met else ', **missed**'} |"


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def faster(what: str, ours: float, theirs: float, target: float) -> Figure:
    measured, ratio = f"{duration(ours)} against {duration(theirs)}", theirs / ours
    return Figure(what, measured, f"{ratio:,.{0 if ratio > 20 else 1}f}x faster", f"{target:g}x", ratio >= target)


def within(what: str, ours: float, theirs: float, target: float) -> Figure:
    measured, ratio = f"{duration(ours)} against {duration(theirs)}", ours / theirs
    return Figure(what, measured, f"{ratio:.2f}x as long", f"at most {target:g}x", ratio <= target)


def memory(what: str, kibibytes: int, target: int) -> Figure:
    return Figure(
        what, "peak resident", f"{kibibytes / 1024:.0f} MiB", f"under {target} MiB", kibibytes < target * 1024
    )


def none(what: str, measured: str, count: int) -> Figure:
    return Figure(what, measured, str(count), "0", count == 0)


def publish(part: str, figures: Iterable[Figure]) -> None:
    table = "\n".join(["| What | Measured | Result | Target |", "|---|---|---|---|", *map(str, figures)])
    print(table, flush=True)
    between = re.compile(rf"(?<=<!-- {part} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    PAGE.write_text(between.sub(lambda _: f"\n{table}\n\n", PAGE.read_text(), count=1))

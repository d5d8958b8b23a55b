"""What the samples say of each comparison in bench/rows. docs/performance.md gives the method."""

import math
from collections.abc import Sequence
from fnmatch import fnmatchcase
from statistics import geometric_mean, median, quantiles
from typing import NamedTuple, Optional

from plan import Comparison
from samples import Samples

MEAN = "mean "


class Side(NamedTuple):
    """A candidate's figure. It is rounded as it will be printed, so that a row gives its ratio."""

    name: str
    value: Optional[float] = None
    turns: Sequence[float] = ()
    lack: str = "no result"


class Result(NamedTuple):
    comparison: Comparison
    benchmark: str
    figure: str
    ours: Side
    peers: Sequence[Side]  # the best first

    @property
    def ratio(self) -> Optional[float]:
        if self.ours.value is None or not self.peers or self.peers[0].value is None:
            return None
        return advantage(self.figure, self.ours.value, self.peers[0].value)

    @property
    def spread(self) -> Optional[tuple[float, float]]:
        """The middle half of the ratios between any turn of ours and any of the best peer's."""
        theirs = self.peers[0].turns if self.peers else ()
        ratios = [advantage(self.figure, a, b) for a in self.ours.turns for b in theirs]
        if len(ratios) < 3:
            return None
        low, _, high = quantiles(ratios, n=4, method="inclusive")
        return low, high

    @property
    def margin(self) -> Optional[float]:
        """1 at the target, and more beyond it."""
        if not self.comparison.needs or self.ours.value is None:
            return None
        needs = float(self.comparison.needs)
        if not self.peers:
            return advantage(self.figure, self.ours.value, needs)
        return None if self.ratio is None else self.ratio / needs

    @property
    def is_met(self) -> Optional[bool]:
        """A peer without a result might have been the best, so then it can only be missed."""
        if self.margin is None:
            return None
        if self.margin < 1 - 1e-9 and not self._is_within_slack():
            return False
        return True if all(peer.value is not None for peer in self.peers) else None

    def _is_within_slack(self) -> bool:
        if not self.comparison.slack:
            return False
        gap = abs((self.ours.value or 0) - (self.peers[0].value or 0))
        return gap <= float(self.comparison.slack) + 1e-9


def is_rate(figure: str) -> bool:
    return "_per_s" in figure


def advantage(figure: str, ours: float, theirs: float) -> float:
    """Above 1 where ours is better: a higher rate, or less of anything else."""
    above, below = (ours, theirs) if is_rate(figure) else (theirs, ours)
    return above / below if below else math.inf


def rounded(figure: str, value: float) -> float:
    """To three significant digits of the unit in which it is printed."""
    unit = 1 << 10 * int(math.log(max(value, 1), 1024)) if figure.endswith("_bytes") else 1
    return float(f"{value / unit:.3g}") * unit


def best_first(figure: str, sides: list[Side]) -> list[Side]:
    sign = -1 if is_rate(figure) else 1
    return sorted(sides, key=lambda side: math.inf if side.value is None else sign * side.value)


def side_of(name: str, figure: str, turns: list[float]) -> Side:
    return Side(name, rounded(figure, median(turns)) if turns else None, turns)


def peer_side(samples: Samples, benchmark: str, peer: str, figure: str) -> Side:
    """A constant, or the peer's best variant."""
    name, _, constant = peer.partition("=")
    if constant:
        return side_of(name, figure, [float(constant)])
    variants = samples.variants(benchmark, peer, figure)
    sides = [side_of(name, figure, samples.values(benchmark, name, figure)) for name in variants]
    if sides:
        return best_first(figure, sides)[0]
    is_absent = bool(samples.variants(benchmark, peer, "not_installed"))
    return Side(peer, lack="not installed") if is_absent else Side(peer)


def compare_one(samples: Samples, comparison: Comparison, benchmark: str, figure: str) -> Result:
    ours = side_of(comparison.ours, figure, samples.values(benchmark, comparison.ours, figure))
    names = filter(None, comparison.beside.split("; "))
    peers = [peer_side(samples, benchmark, name, figure) for name in names]
    return Result(comparison, benchmark, figure, ours, best_first(figure, peers))


def compare_each(samples: Samples, comparison: Comparison) -> list[Result]:
    """A result for each benchmark and figure that matches."""
    pattern = comparison.figure.removeprefix(MEAN)
    return [
        compare_one(samples, comparison, benchmark, figure)
        for benchmark in samples.benchmarks
        if fnmatchcase(benchmark, comparison.benchmark)
        for figure in samples.figures(benchmark, comparison.ours, pattern) or [pattern]
    ]


def weakest(results: Sequence[Result]) -> Result:
    """A miss before a lack of a verdict, and that before a success; then the least margin."""

    def strength(result: Result) -> tuple[bool, int, float]:
        verdict = {False: 0, None: 1, True: 2}[result.is_met]
        return not result.comparison.needs, verdict, result.margin or result.ratio or 0

    return min(results, key=strength)


def mean_of(results: Sequence[Result]) -> Result:
    """The geometric mean of our figures, beside that of the best peer's for each."""
    lacking = [r for r in results if r.ratio is None or any(p.value is None for p in r.peers)]
    if lacking:
        return lacking[0]

    def mean(sides: list[Side]) -> Side:
        name = ", ".join(dict.fromkeys(side.name.partition(" (")[0] for side in sides))
        return Side(name, rounded(results[0].figure, geometric_mean(s.value or 0 for s in sides)))

    return results[0]._replace(
        ours=mean([r.ours for r in results]), peers=[mean([r.peers[0] for r in results])]
    )


def compare(samples: Samples, comparison: Comparison) -> list[Result]:
    """The results that the target applies to."""
    results = compare_each(samples, comparison)
    return [mean_of(results)] if results and comparison.figure.startswith(MEAN) else results

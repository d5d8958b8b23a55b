"""Which turns are alike, by where the two CPUs were.

A virtual machine's CPUs move between cores that share a cache and cores that do not. A probe before
and after each turn times a cache line's passage from one to the other. Nothing here sees a turn's
results, so no choice can favour a candidate.
"""

from collections.abc import Collection
from statistics import median
from typing import NamedTuple

# Probes of one placement are within this factor. Those of two are about four times apart.
WIDTH = 2.5


class Turn(NamedTuple):
    number: int
    candidate: str
    before_ns: float
    after_ns: float


def within(turns: Collection[Turn], least_ns: float) -> list[Turn]:
    """The turns that began and ended in the placement whose probes start at `least_ns`."""
    return [
        turn
        for turn in turns
        if all(least_ns <= ns <= least_ns * WIDTH for ns in (turn.before_ns, turn.after_ns))
    ]


def count(turns: Collection[Turn], candidate: str) -> int:
    return sum(turn.candidate == candidate for turn in turns)


def fewest(turns: Collection[Turn], candidates: Collection[str]) -> int:
    return min((count(turns, candidate) for candidate in candidates), default=0)


def fullest(turns: Collection[Turn], starts_ns: Collection[float]) -> list[Turn]:
    candidates = {turn.candidate for turn in turns}
    return max(
        (within(turns, start) for start in sorted(starts_ns)),
        key=lambda alike: (fewest(alike, candidates), len(alike)),
        default=[],
    )


def probes(turns: Collection[Turn]) -> list[float]:
    return [ns for turn in turns for ns in (turn.before_ns, turn.after_ns)]


def commonest(turns: Collection[Turn]) -> list[Turn]:
    """The turns of the placement in which the candidate with the fewest has the most."""
    return fullest(turns, set(probes(turns)))


def around(turns: Collection[Turn], now_ns: float) -> list[Turn]:
    """The turns of the placement that a probe has just found."""
    return fullest(turns, {ns for ns in [now_ns, *probes(turns)] if ns <= now_ns <= ns * WIDTH})


def distance_ns(turns: Collection[Turn]) -> float:
    return median(probes(turns))

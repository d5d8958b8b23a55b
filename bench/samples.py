"""The samples of bench/run, less the turns that were not in their benchmark's placement.

Each line has, between tabs: benchmark, turn, candidate, figure and value.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Optional

import placement
from placement import Turn


class Samples:
    def __init__(self, lines: Iterable[str]) -> None:
        self._values: dict[tuple[str, str, str], dict[int, float]] = {}
        for line in lines:
            benchmark, turn, candidate, figure, value = line.split("\t")
            self._values.setdefault((benchmark, candidate, figure), {})[int(turn)] = float(value)
        self.benchmarks = list(dict.fromkeys(benchmark for benchmark, _, _ in self._values))

        # For each benchmark with probes: a cache line's passage, or None if no placement had all.
        self.distance_ns: dict[str, Optional[float]] = {}
        self._dropped: dict[str, set[int]] = {}
        for benchmark in self.benchmarks:
            self._choose_turns(benchmark)

    def _choose_turns(self, benchmark: str) -> None:
        candidates = self.candidates(benchmark, "probe_before_ns")
        turns = [
            Turn(
                number, candidate, ns, self._values[benchmark, candidate, "probe_after_ns"][number]
            )
            for candidate in candidates
            for number, ns in self._values[benchmark, candidate, "probe_before_ns"].items()
        ]
        alike = placement.commonest(turns)
        if placement.fewest(alike, candidates):
            self.distance_ns[benchmark] = placement.distance_ns(alike)
            self._dropped[benchmark] = {turn.number for turn in turns if turn not in alike}
        elif turns:
            self.distance_ns[benchmark] = None

    def values(self, benchmark: str, candidate: str, figure: str) -> list[float]:
        turns = self._values.get((benchmark, candidate, figure), {})
        dropped = self._dropped.get(benchmark, set())
        return [value for number, value in turns.items() if number not in dropped]

    def candidates(self, benchmark: str, figure: str) -> list[str]:
        return [key[1] for key in self._values if (key[0], key[2]) == (benchmark, figure)]

    def variants(self, benchmark: str, peer: str, figure: str) -> list[str]:
        """The candidates "PEER" and "PEER (VARIANT)" that have this figure."""
        names = self.candidates(benchmark, figure)
        return [name for name in names if peer in (name, name.partition(" (")[0])]

    def figures(self, benchmark: str, candidate: str, pattern: str) -> list[str]:
        own = (key[2] for key in self._values if key[:2] == (benchmark, candidate))
        return [name for name in own if fnmatchcase(name, pattern) and "probe_" not in name]

#!/usr/bin/env python3
"""The statistics of bench/run. docs/performance.md gives the method.

usage: bench/report.py table SAMPLES...    bench/rows as a Markdown table
       bench/report.py points SAMPLES...   the medians of the sweep, as bench_draw reads them

Each line of SAMPLES has, between tabs: benchmark, round, candidate, figure and value.
"""

import math
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple, Optional

ROWS = Path(__file__).with_name("rows")
CACHED_BYTES = 4 * 2**20  # Larger buffers outgrow the processor's cache.


class Row(NamedTuple):
    """A line of bench/rows, which describes the fields."""

    benchmark: str
    figure: str
    work: str
    memory: str
    ours: str
    beside: str = ""
    target: str = ""
    needs: str = ""
    slack: str = ""


class Result(NamedTuple):
    ours: str
    beside: str = ""
    ratio: str = ""
    is_met: Optional[bool] = None


class Samples:
    def __init__(self, lines: Iterable[str]) -> None:
        self.values: dict[tuple[str, str, str], dict[str, float]] = {}
        for line in lines:
            benchmark, number, candidate, figure, value = line.split("\t")
            self.values.setdefault((benchmark, candidate, figure), {})[number] = float(value)
        self.benchmarks = {benchmark for benchmark, _, _ in self.values}

        # The sweep's candidates and sizes, in the order in which they were measured.
        sweep = [key for key in self.values if key[0] == "sweep" and "latency_us:" in key[2]]
        self.sweep_candidates = list(dict.fromkeys(key[1] for key in sweep))
        self.sweep_sizes = list(dict.fromkeys(int(key[2].partition(":")[2]) for key in sweep))

    def by_round(self, benchmark: str, candidate: str, figure: str) -> dict[str, float]:
        return self.values.get((benchmark, candidate, figure), {})

    def median(self, benchmark: str, candidate: str, figure: str) -> Optional[float]:
        values = self.by_round(benchmark, candidate, figure).values()
        return median(values) if values else None

    def variants(self, benchmark: str, peer: str, figure: str) -> list[str]:
        """The candidates "PEER" and "PEER (VARIANT)" that have this figure."""
        return [
            key[1]
            for key in self.values
            if (key[0], key[1].partition(" (")[0], key[2]) == (benchmark, peer, figure)
        ]


def digits(value: float) -> str:
    """Three significant digits, or all those before the point."""
    return format(
        value, ".0f" if value >= 100 else ".1f" if value >= 10 else ".2f" if value >= 1 else ".3g"
    )


def scaled(value: float, *units: tuple[float, str]) -> str:
    """In the first of the units that it reaches, or else in the last."""
    size, name = next((unit for unit in units if value >= unit[0]), units[-1])
    return f"{digits(value / size)} {name}"


def format_bytes(value: float) -> str:
    return scaled(value, (2**20, "MiB"), (2**10, "KiB")) if value >= 2**10 else f"{value:.0f} B"


def format_figure(figure: str, value: Optional[float]) -> str:
    if value is None:
        return "no result"
    if "_us" in figure:
        return scaled(value, (1e6, "s"), (1e3, "ms"), (1, "µs"), (1e-3, "ns"))
    if figure.startswith("messages_per_s"):
        return scaled(value, (1e6, "M/s"), (1e3, "k/s"))
    if figure.startswith("bytes_per_s"):
        return scaled(value, (1e9, "GB/s"), (1e6, "MB/s"))
    if figure.endswith("_bytes"):
        return format_bytes(value)
    return digits(value) + ("%" if figure.endswith("_percent") else "")


def advantage(figure: str, ours: float, theirs: float) -> float:
    """Above 1 where ours is better: a higher rate, or less of anything else."""
    above, below = (ours, theirs) if "_per_s" in figure else (theirs, ours)
    return above / below if below else math.inf


def paired_ratios(figure: str, ours: dict[str, float], theirs: dict[str, float]) -> list[float]:
    """Ratios are taken within each round, since the machine's speed drifts between rounds."""
    return [advantage(figure, ours[n], theirs[n]) for n in ours if n in theirs]


def steepest_fall(samples: Samples, row: Row) -> Result:
    """The largest median factor by which bandwidth falls from one size to the next."""
    sizes = [size for size in samples.sweep_sizes if 0 < size <= CACHED_BYTES]
    falls = []
    for smaller, larger in zip(sizes, sizes[1:]):
        # A round trip's bandwidth is its size over its latency.
        for figure, scale in ("bytes_per_s", 1), ("latency_us", smaller / larger):
            before = samples.by_round(row.benchmark, row.ours, f"{figure}:{smaller}")
            after = samples.by_round(row.benchmark, row.ours, f"{figure}:{larger}")
            ratios = paired_ratios(figure, before, after)
            if not ratios:
                return Result("no result")
            falls.append((median(ratios) * scale, larger))
    if not falls:
        return Result("no result")
    factor, size = max(falls, key=lambda fall: fall[0])
    return Result(f"{factor:.2f}x at {format_bytes(size)}", is_met=factor <= float(row.needs))


def absolute(samples: Samples, row: Row) -> Result:
    ours = samples.median(row.benchmark, row.ours, row.figure)
    is_met = ours <= float(row.needs) if row.needs and ours is not None else None
    return Result(format_figure(row.figure, ours), is_met=is_met)


def ratios_to(samples: Samples, row: Row, candidate: str) -> list[float]:
    ours = samples.by_round(row.benchmark, row.ours, row.figure)
    return paired_ratios(row.figure, ours, samples.by_round(row.benchmark, candidate, row.figure))


def best_of(samples: Samples, row: Row, candidates: list[str], default: str) -> str:
    """The one that leaves ours the least ratio. Their own medians may be of different rounds."""
    return min(
        candidates,
        key=lambda name: median(ratios_to(samples, row, name) or [math.inf]),
        default=default,
    )


def relative(samples: Samples, row: Row) -> Result:
    """Against the best variant of the best peer. If any peer has no result, there is no verdict."""
    ours = samples.median(row.benchmark, row.ours, row.figure)
    names = [
        best_of(samples, row, samples.variants(row.benchmark, peer, row.figure), peer)
        for peer in row.beside.split("; ")
    ]
    peers = {name: samples.median(row.benchmark, name, row.figure) for name in names}
    beside = "; ".join(f"{p}: {format_figure(row.figure, value)}" for p, value in peers.items())
    measured = [peer for peer, value in peers.items() if value is not None]
    ratios = ratios_to(samples, row, best_of(samples, row, measured, ""))
    if ours is None or not ratios:
        return Result(format_figure(row.figure, ours), beside)

    ratio = median(ratios)
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    is_met = None
    if row.needs and len(measured) == len(peers):
        is_within_slack = bool(row.slack) and ours - ours * ratio <= float(row.slack)
        is_met = ratio >= float(row.needs) or is_within_slack
    return Result(format_figure(row.figure, ours), beside, f"{ratio:.2f}{spread}", is_met)


def read_rows() -> list[Row]:
    rows, name = [], ""
    for line in ROWS.read_text().splitlines():
        if line.startswith(" "):
            benchmark, figure, *rest = (field.strip() for field in line.split("|"))
            rows.append(Row(benchmark, figure, name, *rest))
        else:
            name = line
    return rows


def table(samples: Samples) -> Iterator[str]:
    yield "| Work | | Verbena | Beside | Ratio (range) | Target | Met |"
    yield "|---|---|---|---|---|---|---|"
    for row in read_rows():
        if row.benchmark not in samples.benchmarks:
            continue
        if row.figure == "steepest_fall":
            result = steepest_fall(samples, row)
        else:
            result = relative(samples, row) if row.beside else absolute(samples, row)
        met = {True: "yes", False: "**no**", None: ""}[result.is_met]
        cells = row.work, row.memory, result.ours, result.beside, result.ratio, row.target, met
        yield f"| {' | '.join(cells)} |"


def points(samples: Samples) -> Iterator[str]:
    for candidate in samples.sweep_candidates:
        for size in samples.sweep_sizes:
            latency_us = samples.median("sweep", candidate, f"latency_us:{size}") or 0
            bytes_per_s = samples.median("sweep", candidate, f"bytes_per_s:{size}") or 0
            yield f"{candidate}\t{size}\t{latency_us:g}\t{bytes_per_s:g}"


def main(command: str = "", *files: str) -> None:
    commands = {"table": table, "points": points}
    if command not in commands or not files:
        sys.exit(__doc__)
    samples = Samples(line for file in files for line in Path(file).read_text().splitlines())
    for line in commands[command](samples):
        print(line)


if __name__ == "__main__":
    main(*sys.argv[1:])

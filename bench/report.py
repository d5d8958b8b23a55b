#!/usr/bin/env python3
"""Print the samples of bench/run as bench/rows asks.

usage: bench/report.py tables SAMPLES...     every table, in Markdown
       bench/report.py headline SAMPLES...   only the first
       bench/report.py points SAMPLES...     the medians of the sweep, as bench_draw reads them
"""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Optional

import plan
from compare import MEAN, Result, Side, compare, weakest
from plan import Benchmark, Comparison, Row
from samples import Samples

COLUMNS = "Work", "Measured on", "Verbena", "Beside", "Ratio (middle half)", "Target", "Met"
KINDS = {
    "any": "software device",
    "fabric": "software device",
    "native": "real hardware",
    "counted": "counted",
    "modelled": "modelled",
    "vm": "emulated",
}


def digits(value: float) -> str:
    """Three significant digits, or all those before the point."""
    return format(
        value, ".0f" if value >= 100 else ".1f" if value >= 10 else ".2f" if value >= 1 else ".3g"
    )


def scaled(value: float, *units: tuple[float, str]) -> str:
    """In the first of the units that it reaches, or else in the last."""
    size, name = next((unit for unit in units if value >= unit[0]), units[-1])
    return f"{digits(value / size)} {name}"


def format_figure(figure: str, value: float) -> str:
    if "_us" in figure:
        return scaled(value, (1e6, "s"), (1e3, "ms"), (1, "µs"), (1e-3, "ns"))
    if "bytes_per_s" in figure:
        return scaled(value, (1e9, "GB/s"), (1e6, "MB/s"))
    if "_per_s" in figure:
        return scaled(value, (1e6, "M/s"), (1e3, "k/s"))
    if figure.endswith("_bytes"):
        return scaled(value, (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B"))
    return digits(value) + ("%" if figure.endswith("_percent") else "")


def format_size(text: str) -> str:
    """What follows the colon in a figure's name."""
    for unit, name in (2**20, "MiB"), (2**10, "KiB"), (1, "B"):
        if text.isdigit() and int(text) >= unit and int(text) % unit == 0:
            return f"{int(text) // unit} {name}"
    return "0 B" if text == "0" else text.replace("-", " ")


def format_side(result: Result, side: Side) -> str:
    return side.lack if side.value is None else format_figure(result.figure, side.value)


def format_ratio(result: Result) -> str:
    """With a third decimal where two would round a miss up to the target."""
    if result.ratio is None:
        return ""
    is_close = result.is_met is False and round(result.ratio, 2) >= float(result.comparison.needs)
    return f"{result.ratio:.{3 if is_close else 2}f}"


def format_verdict(results: Sequence[Result]) -> str:
    verdicts = [result.is_met for result in results if result.comparison.needs]
    met = verdicts.count(True)
    if False in verdicts:
        return f"**no**: {met} of {len(verdicts)} met" if met else "**no**"
    if None in verdicts:
        return "not known"
    return f"yes, all {met}" if met > 2 else "yes, both" if met == 2 else "yes" if met else ""


def is_many(comparison: Comparison) -> bool:
    return any(mark in comparison.benchmark + comparison.figure for mark in "*?[")


def name_among(result: Result, others: Sequence[Result]) -> tuple[str, str]:
    """What tells it from the others: first its benchmark and its figure, and then its size."""

    def parts(each: Result) -> tuple[str, str, str]:
        figure, _, size = each.figure.partition(":")
        benchmark = each.benchmark[shared:].replace("-", " ")
        return benchmark, figure.removesuffix("_us"), format_size(size)

    shared = os.path.commonprefix([other.benchmark for other in others]).rfind("-") + 1
    _, figures, sizes = map(set, zip(*map(parts, others)))
    benchmark, figure, size = parts(result)
    needs_benchmark = len({other.figure for other in others}) < len(others)
    names = [benchmark if needs_benchmark else "", figure if len(figures) > 1 else ""]
    return joined(*names), size if len(sizes) > 1 else ""


def joined(*words: str) -> str:
    return ", ".join(filter(None, words))


def markdown(heading: Sequence[str], lines: Iterable[Sequence[str]]) -> Iterator[str]:
    yield f"| {' | '.join(heading)} |"
    yield "|---" * len(heading) + "|"
    for cells in lines:
        yield f"| {' | '.join(cells)} |"


class Report:
    def __init__(self, samples: Samples, benchmarks: dict[str, Benchmark], rows: list[Row]) -> None:
        self.samples, self.benchmarks = samples, benchmarks
        self.first_table = rows[0].table
        self.rows = [row for row in rows if self.results(row.comparisons)]

    def results(self, comparisons: Iterable[Comparison]) -> list[Result]:
        return [result for each in comparisons for result in compare(self.samples, each)]

    def place(self, result: Result) -> str:
        benchmark = result.benchmark
        if self.samples.values(benchmark, "", "on_cards"):
            return "cards"
        kind = KINDS[self.benchmarks[benchmark].where]
        if benchmark not in self.samples.distance_ns:
            return kind
        ns = self.samples.distance_ns[benchmark]
        return f"{kind}, " + (f"CPUs {ns:.0f} ns apart" if ns else "mixed placements")

    def line(self, work: str, results: Sequence[Result], names_all: bool = True) -> list[str]:
        """The weakest of the results stands for them."""
        shown = weakest(results)
        siblings = [result for result in results if result.comparison == shown.comparison]
        what = joined(shown.comparison.what, *name_among(shown, siblings))
        peers = [p for p in shown.peers if names_all or p is shown.peers[0] or p.value is None]
        spread = " ({:.2f} to {:.2f})".format(*shown.spread) if shown.spread else ""
        return [
            ": ".join(filter(None, [work, what])),
            self.place(shown),
            format_side(shown, shown.ours),
            "; ".join(f"{peer.name}: {format_side(shown, peer)}" for peer in peers),
            format_ratio(shown) + spread,
            shown.comparison.target,
            format_verdict(results),
        ]

    def headline(self) -> Iterator[str]:
        """A line for each row."""
        rows = [row for row in self.rows if row.table == self.first_table]
        lines = [self.line(row.name, self.results(row.comparisons), False) for row in rows]
        return markdown(COLUMNS, lines) if lines else iter([])

    def in_full(self, rows: Iterable[Row]) -> Iterator[str]:
        """A line for each comparison."""
        lines = (
            self.line(row.name, results)
            for row in rows
            for comparison in row.comparisons
            if (results := compare(self.samples, comparison))
        )
        return markdown(COLUMNS, lines)

    def matrix(self, row: Row, beside: str) -> Iterator[str]:
        """Each figure of the comparisons that stand for many, with a column for each size."""
        cells: dict[str, dict[str, str]] = {}
        for each in row.comparisons:
            if each.beside != beside or not is_many(each) or each.figure.startswith(MEAN):
                continue
            results = compare(self.samples, each)
            for result in results:
                line = cells.setdefault(name_among(result, results)[0] or each.what, {})
                line[result.figure.partition(":")[2]] = matrix_cell(result)
        sizes = sorted({size for line in cells.values() for size in line}, key=size_order)
        if cells:
            title = joined(row.name, beside and f"beside {beside.replace(';', ',')}")
            lines = ([name, *(line.get(s, "") for s in sizes)] for name, line in cells.items())
            yield from markdown([title, *map(format_size, sizes)], lines)

    def tables(self) -> Iterator[str]:
        parts = [list(self.headline())]
        for table in dict.fromkeys(row.table for row in self.rows):
            rows = [row for row in self.rows if row.table == table]
            parts += [[f"### {table}"], list(self.in_full(rows))]
            for row in rows:
                besides = dict.fromkeys(each.beside for each in row.comparisons)
                parts += [list(self.matrix(row, beside)) for beside in besides]
        yield "\n\n".join("\n".join(part) for part in parts if part)

    def points(self) -> Iterator[str]:
        def middle(candidate: str, figure: str) -> float:
            return median(self.samples.values("sweep", candidate, figure) or [0])

        for candidate in self.benchmarks["sweep"].commands:
            for figure in self.samples.figures("sweep", candidate, "latency_us:*"):
                size = figure.partition(":")[2]
                rate = middle(candidate, f"bytes_per_s:{size}")
                yield f"{candidate}\t{size}\t{middle(candidate, figure):g}\t{rate:g}"


def size_order(size: str) -> tuple[int, str]:
    return (int(size), "") if size.isdigit() else (-1, size)


def matrix_cell(result: Result) -> str:
    text = " : ".join(format_side(result, side) for side in [result.ours, *result.peers[:1]])
    ratio = format_ratio(result)
    if ratio:
        text += f" (**{ratio}**)" if result.is_met is False else f" ({ratio})"
    return text


def main(command: Optional[str] = None, *files: str) -> None:
    commands = {"tables": Report.tables, "headline": Report.headline, "points": Report.points}
    if command not in commands or not files:
        sys.exit(__doc__)
    samples = Samples(line for file in files for line in Path(file).read_text().splitlines())
    for line in commands[command](Report(samples, plan.read_benchmarks(), plan.read_rows())):
        print(line)


if __name__ == "__main__":
    main(*sys.argv[1:])

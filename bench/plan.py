"""Read bench/benchmarks and bench/rows, whose first lines describe the fields."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent


class Benchmark(NamedTuple):
    name: str
    turns: int
    where: str
    time_ms: int
    commands: dict[str, list[str]]  # for each candidate


class Comparison(NamedTuple):
    benchmark: str
    figure: str
    what: str
    ours: str
    beside: str = ""
    target: str = ""
    needs: str = ""
    slack: str = ""


class Row(NamedTuple):
    table: str
    name: str
    comparisons: list[Comparison]


def blocks(text: str) -> Iterator[tuple[list[str], list[list[str]]]]:
    """The fields of each line that starts in the first column, and of the indented ones below."""
    found: list[tuple[list[str], list[list[str]]]] = []
    for line in text.splitlines():
        fields = [field.strip() for field in line.split("|")]
        if not line.strip() or fields[0].startswith("#"):
            continue
        if line.startswith(" "):
            found[-1][1].append(fields)
        else:
            found.append((fields, []))
    return iter(found)


def parse_benchmarks(text: str) -> dict[str, Benchmark]:
    benchmarks = {}
    for (name, turns, where, *time_ms), candidates in blocks(text):
        commands = {label: command.split() for label, command in candidates}
        benchmarks[name] = Benchmark(name, int(turns), where, int(*time_ms or ["100"]), commands)
    return benchmarks


def parse_rows(text: str) -> list[Row]:
    rows, table = [], ""
    for (name,), lines in blocks(text):
        if name.startswith("["):
            table = name.strip("[]")
        else:
            rows.append(Row(table, name, [Comparison(*fields) for fields in lines]))
    return rows


def read_benchmarks() -> dict[str, Benchmark]:
    return parse_benchmarks((HERE / "benchmarks").read_text())


def read_rows() -> list[Row]:
    return parse_rows((HERE / "rows").read_text())

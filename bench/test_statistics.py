#!/usr/bin/env python3
"""The table of `make bench` draws the right conclusions from fixed samples."""

import contextlib
import io
import re
import unittest
from collections.abc import Iterator

import extract
import report


def samples(benchmark: str, figure: str, values: dict[str, list[float]]) -> Iterator[str]:
    """`values` has, for each candidate, a value for each round."""
    for candidate, rounds in values.items():
        for number, value in enumerate(rounds, 1):
            yield f"{benchmark}\t{number}\t{candidate}\t{figure}\t{value}"


def table(benchmark: str, figure: str, values: dict[str, list[float]]) -> str:
    return "\n".join(report.table(report.Samples(samples(benchmark, figure, values))))


def sweep(bytes_per_s: dict[int, list[float]]) -> report.Samples:
    """A bandwidth for each size and round, at a latency that never changes."""
    lines: list[str] = []
    for size, rounds in bytes_per_s.items():
        lines += samples("sweep", f"latency_us:{size}", {"Verbena, registered": [1] * len(rounds)})
        lines += samples("sweep", f"bytes_per_s:{size}", {"Verbena, registered": rounds})
    return report.Samples(lines)


class Report(unittest.TestCase):
    def test_the_ratio_is_against_the_best_peer_round_by_round(self) -> None:
        rates = {
            "Verbena": [10e6, 30e6, 9e6],
            "UCX rc_verbs": [5e6, 10e6, 9e6],
            "libfabric": [1e6, 1e6, 20e6],
            "Open MPI": [2e6, 2e6, 2e6],
            "UCX shared memory": [20e6, 20e6, 20e6],
        }
        text = table("rate", "messages_per_s:8", rates)
        self.assertIn("| 10.0 M/s | UCX rc_verbs: 9.00 M/s;", text)
        self.assertIn("| 2.00 (1.00 to 3.00) | 1.3x better | yes |", text)
        self.assertIn("| 0.50 (0.45 to 1.50) | level or better | **no** |", text)

    def test_less_latency_is_better_and_slack_counts(self) -> None:
        peers = {"ib_send_lat": [0.1], "UCX shared memory": [0.25]}
        text = table("latency", "latency_us:8", {"Verbena": [0.125], **peers})
        self.assertIn("| 125 ns | ib_send_lat: 100 ns | 0.80 | within 10% or 30 ns | yes |", text)
        self.assertIn("| 2.00 | level or better | yes |", text)
        text = table("latency", "latency_us:8", {"Verbena": [0.135], **peers})
        self.assertIn("| within 10% or 30 ns | **no** |", text)

    def test_a_peer_is_shown_by_its_best_variant(self) -> None:
        rates = {"Verbena": [6e5], "UCX (tags)": [1e5], "UCX (tuned)": [2e5], "UCX2": [9e5]}
        text = table("tcp-rate", "messages_per_s:8", rates)
        self.assertIn("| 600 k/s | UCX (tuned): 200 k/s | 3.00 | 5x | **no** |", text)

    def test_a_variant_that_was_lucky_in_one_round_does_not_hide_a_better_one(self) -> None:
        latencies = {"Verbena": [1.0, 3, 3], "UCX (a)": [1.1, 3.3, 3.3], "UCX (b)": [2.0, 2, 6]}
        text = table("tcp-latency", "latency_us:8", latencies)
        self.assertIn("| UCX (a): 3.30 µs | 1.10 (1.10 to 1.10) |", text)

    def test_a_missing_peer_gives_no_verdict(self) -> None:
        text = table("latency", "latency_us:8", {"Verbena": [0.1], "libfabric": [1]})
        self.assertIn("UCX rc_verbs: no result", text)
        self.assertIn("| 10.00 | 1.3x better |  |", text)
        self.assertNotIn("| yes |", text)

    def test_a_row_without_a_target_gives_no_verdict(self) -> None:
        text = table("idle", "messages_per_s:8", {"1000 idle": [1e6], "one connection": [2e6]})
        self.assertIn("| 0.50 |  |  |", text)

    def test_a_figure_with_no_peer_is_a_median_that_must_not_exceed_its_target(self) -> None:
        text = table("system-calls", "system_calls", {"Verbena": [0, 0.001, 0.003, 9]})
        self.assertIn("| 0.002 |  |  | none (under 0.001) | **no** |", text)

    def test_a_cliff_is_a_fall_in_most_rounds(self) -> None:
        rare = sweep({0: [0, 0, 0], 1: [9, 9, 3], 2: [9, 3, 3], 4: [9, 3, 3]})
        self.assertIn("registered |  | 1.00x at 2 B |", "".join(report.table(rare)))
        usual = sweep({0: [0, 0, 0], 1: [9, 9, 3], 2: [9, 9, 3], 4: [3, 9, 1]})
        self.assertIn("registered |  | 3.00x at 4 B |", "".join(report.table(usual)))

    def test_the_plot_shows_medians(self) -> None:
        points = report.points(sweep({8: [1, 5, 2]}))
        self.assertEqual(list(points), ["Verbena, registered\t8\t1\t2"])

    def test_every_row_names_candidates_of_its_benchmark(self) -> None:
        blocks = report.ROWS.with_name("benchmarks").read_text().split("\n\n")
        labels = {b.split()[0]: re.findall(r"^ +(.*?) +[(|]", b, re.M) for b in blocks}
        for row in report.read_rows():
            for candidate in filter(None, [row.ours, *row.beside.split("; ")]):
                self.assertIn(candidate, labels[row.benchmark])


class Extract(unittest.TestCase):
    def test_instructions_leave_out_the_program_and_the_device(self) -> None:
        profile = (
            "ob=bench_count_verbena\n1 50\ncob=libverbena.so\ncalls=2 1\n1 1000\n"
            "ob=libverbena.so\n1 400\n+1 200\ncob=libibverbs.so\ncalls=2 1\n* 400\n"
            "ob=libibverbs.so\n1 300\ncob=libc.so\ncalls=2 1\n1 100\n"
            "ob=libc.so\n1 100\n"
        )
        self.assertEqual(extract.instructions(io.StringIO(profile), "2"), {"instructions": 300})

    def test_system_calls_are_the_difference_between_two_runs(self) -> None:
        totals = io.StringIO("100.00 0.01 3 500 7 total\n100.00 0.01 3 520 total\n")
        self.assertEqual(extract.system_calls(totals, "100"), {"system_calls": 0.2})

    def test_the_columns_of_perftest_and_ucx(self) -> None:
        result = io.StringIO("#bytes #iterations peak average rate\n 4096 1000 9.0 2.0 0.5\n")
        self.assertEqual(extract.perftest(result, "ib_send_bw"), {"bytes_per_s:4096": 2 * 2**20})
        figures = extract.ucx(io.StringIO("1000,0.25,1,1,7,7,90,100\n"), "8")
        self.assertEqual(list(figures.values()), [0.25, 100, 800])
        self.assertRaises(SystemExit, extract.perftest, io.StringIO("failed\n"), "ib_send_lat")

    def test_slow_motion_must_be_within_a_tenth_of_the_model(self) -> None:
        result = ["2 200 1900 2500 2000"]
        with contextlib.redirect_stdout(io.StringIO()) as output:
            extract.model(iter(result), "latency", "1000", "2.1", "us")
            self.assertRaises(SystemExit, extract.model, iter(result), "", "1000", "2.3", "us")
        self.assertIn("2.00 us    model    2.10, ratio 0.952", output.getvalue())


if __name__ == "__main__":
    unittest.main()

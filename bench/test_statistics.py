#!/usr/bin/env python3
"""`make bench` draws the right conclusions from fixed samples."""

import contextlib
import io
import itertools
import random
import unittest
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

import extract
import placement
import plan
import report
import turns
from samples import Samples
from turns import Outcome

NEAR, FAR = 50.0, 220.0
BENCHMARKS = plan.parse_benchmarks(
    "pair | 3 | any\nmodel-8-hosts | 1 | modelled\nmodel-64-hosts | 1 | modelled\n"
    "sweep | 3 | any\n    Verbena | ours\n"
)


def lines(figure: str, values: dict[str, list[float]], benchmark: str = "pair") -> Iterator[str]:
    """`values` has, for each candidate, a value for each of its turns."""
    numbers = itertools.count()
    for candidate, own in values.items():
        for value in own:
            yield f"{benchmark}\t{next(numbers)}\t{candidate}\t{figure}\t{value}"


def probed(figure: str, values: dict[str, list[tuple[float, float, float]]]) -> Iterator[str]:
    """For each turn: the probe before, the value, and the probe after."""
    for index, name in enumerate(["probe_before_ns", figure, "probe_after_ns"]):
        yield from lines(name, {key: [turn[index] for turn in own] for key, own in values.items()})


def report_of(samples: Iterable[str], *comparisons: str) -> report.Report:
    rows = plan.parse_rows("\n    ".join(["[Table]\nRow", *comparisons]))
    return report.Report(Samples(samples), BENCHMARKS, rows)


def tables(samples: Iterable[str], *comparisons: str) -> str:
    return "".join(report_of(samples, *comparisons).tables())


def headline(samples: Iterable[str], *comparisons: str) -> str:
    (line,) = list(report_of(samples, *comparisons).headline())[2:]
    return line


RATE = "pair | messages_per_s | rate | Verbena | UCX; MPICH | 1.3x | 1.3"
LATENCY = "pair | latency_us | latency | Verbena | UCX | ahead | 1"


class Ratios(unittest.TestCase):
    def test_the_ratio_is_of_medians_and_against_the_best_peer(self) -> None:
        rates = {"Verbena": [10e6, 30e6, 9e6], "UCX": [5e6, 4e6, 6e6], "MPICH": [1e6, 1e6, 20e6]}
        self.assertIn(
            "| Row: rate | software device | 10.0 M/s | UCX: 5.00 M/s; MPICH: 1.00 M/s "
            "| 2.00 (1.80 to 5.00) | 1.3x | yes |",
            tables(lines("messages_per_s", rates), RATE),
        )

    def test_the_printed_figures_give_the_printed_ratio(self) -> None:
        generator = random.Random(1)
        for _ in range(50):
            values = {
                name: [generator.uniform(1, 99) for _ in "abc"] for name in ("Verbena", "UCX")
            }
            cells = headline(lines("latency_us", values), LATENCY).split(" | ")
            ours, theirs = float(cells[2].split()[0]), float(cells[3].split()[1])
            self.assertAlmostEqual(float(cells[4].split()[0]), theirs / ours, delta=0.00501)

    def test_a_near_miss_is_not_rounded_up_to_the_target(self) -> None:
        samples = lines("latency_us", {"Verbena": [501], "UCX": [500]})
        self.assertIn("| 0.998 | ahead | **no** |", headline(samples, LATENCY))

    def test_one_wild_turn_does_not_widen_the_spread(self) -> None:
        samples = lines("latency_us", {"Verbena": [1, 1, 1, 1, 9], "UCX": [2, 2, 2, 2, 2]})
        self.assertIn("| 2.00 (2.00 to 2.00) |", headline(samples, LATENCY))

    def test_slack_counts(self) -> None:
        for ours, verdict in (0.125, "yes"), (0.135, "**no**"):
            samples = lines("latency_us", {"Verbena": [ours], "UCX": [0.1]})
            self.assertIn(f"| ahead | {verdict} |", headline(samples, LATENCY + " | 0.03"))

    def test_a_peer_is_shown_by_its_best_variant(self) -> None:
        values = {"Verbena": [1.0], "UCX (a)": [3.0], "UCX (b)": [2.0], "UCX2": [0.5]}
        self.assertIn("| UCX (b): 2.00 µs | 2.00 |", headline(lines("latency_us", values), LATENCY))

    def test_without_a_peer_a_target_can_be_missed_but_not_met(self) -> None:
        for ours, verdict in (9e6, "not known"), (1e6, "**no**"):
            samples = [*lines("messages_per_s", {"Verbena": [ours], "UCX": [1e6]})]
            self.assertIn("MPICH: no result", headline(samples, RATE))
            line = headline([*samples, *lines("not_installed", {"MPICH": [1]})], RATE)
            self.assertIn("MPICH: not installed", line)
            self.assertIn(f"| 1.3x | {verdict} |", line)

    def test_a_constant_or_nothing_may_stand_beside(self) -> None:
        text = tables(
            lines("bytes_per_s", {"Verbena": [11e9]}),
            "pair | bytes_per_s | | Verbena | the port=12.5e9 | 90% | 0.9",
        )
        self.assertIn("| the port: 12.5 GB/s | 0.88 | 90% | **no** |", text)
        for count, verdict in (250, "yes"), (251, "**no**"):
            samples = lines("steps", {"Verbena": [count]})
            line = headline(samples, "pair | steps | | Verbena | | 250 | 250")
            self.assertIn(f"| {count} |  |  | 250 | {verdict} |", line)


class Summaries(unittest.TestCase):
    SIZES = (
        *lines("bytes_per_s:1024", {"Verbena": [8e9], "UCX (a)": [1e9], "UCX (b)": [0.5e9]}),
        *lines("bytes_per_s:4096", {"Verbena": [2e9], "UCX (a)": [1e9], "UCX (b)": [4e9]}),
    )
    EACH = "pair | bytes_per_s:* | worst | Verbena | UCX | level | 1"
    MEAN = "pair | mean bytes_per_s:* | mean | Verbena | UCX | 1.3x | 1.3"

    def test_the_weakest_stands_for_a_row(self) -> None:
        self.assertEqual(
            headline(self.SIZES, self.MEAN, self.EACH),
            "| Row: worst, 4 KiB | software device | 2.00 GB/s | UCX (b): 4.00 GB/s | 0.50 "
            "| level | **no**: 2 of 3 met |",
        )

    def test_the_mean_is_beside_the_best_variant_at_each_size(self) -> None:
        self.assertIn("| 4.00 GB/s | UCX: 2.00 GB/s | 2.00 |", headline(self.SIZES, self.MEAN))

    def test_a_matrix_has_every_figure_and_marks_each_miss(self) -> None:
        samples = [
            line
            for hosts, us in ((8, 4), (64, 12))
            for size in (8, 65536)
            for line in lines(
                f"gather_us:{size}", {"V": [us], "bound": [3]}, f"model-{hosts}-hosts"
            )
        ]
        text = tables(
            samples,
            "model-* | *_us:8 | | V | bound | within 1.5x | 0.667",
            "model-* | *_us:65536 | | V | bound",
        )
        self.assertIn("| Row: 64 hosts | modelled | 12.0 µs | bound: 3.00 µs | 0.25 |", text)
        self.assertIn("| Row, beside bound | 8 B | 64 KiB |", text)
        self.assertIn(
            "| 64 hosts | 12.0 µs : 3.00 µs (**0.25**) | 12.0 µs : 3.00 µs (0.25) |", text
        )

    def test_the_plot_shows_medians(self) -> None:
        samples = [
            *lines("latency_us:8", {"Verbena": [1, 1, 1]}, "sweep"),
            *lines("bytes_per_s:8", {"Verbena": [1, 5, 2]}, "sweep"),
        ]
        self.assertEqual(list(report_of(samples).points()), ["Verbena\t8\t1\t2"])

    def test_every_comparison_names_a_candidate_of_a_benchmark(self) -> None:
        benchmarks = plan.read_benchmarks().values()
        for row in plan.read_rows():
            for each in row.comparisons:
                matching = [b for b in benchmarks if fnmatchcase(b.name, each.benchmark)]
                self.assertTrue(matching, each)
                # One command may measure several, and then adds to its own name.
                for benchmark in matching:
                    names = tuple(f"{name} " for name in benchmark.commands)
                    self.assertTrue(f"{each.ours} ".startswith(names), each)


class Placement(unittest.TestCase):
    def test_only_turns_that_stayed_in_the_commonest_placement_count(self) -> None:
        values: dict[str, list[tuple[float, float, float]]] = {
            "Verbena": [(NEAR, 1, NEAR), (FAR, 4, FAR), (FAR, 4, FAR * 1.1), (FAR, 1, NEAR)] * 2,
            "UCX": [(NEAR, 9, NEAR), (FAR, 2, FAR), (FAR, 2, FAR), (NEAR, 9, FAR)],
        }
        self.assertIn(
            "| software device, CPUs 220 ns apart | 4.00 µs | UCX: 2.00 µs | 0.50 (0.50 to 0.50) |",
            headline(probed("latency_us", values), LATENCY),
        )

    def test_a_row_says_so_if_no_placement_had_every_candidate(self) -> None:
        values = {"Verbena": [(NEAR, 1.0, NEAR)], "UCX": [(FAR, 4.0, FAR)]}
        self.assertIn("mixed placements", headline(probed("latency_us", values), LATENCY))

    def take_turns(self, probes: Iterable[float], **outcomes: Outcome) -> list[placement.Turn]:
        taken, is_sound = turns.take_turns(
            ["a", "b"], 3, iter(probes).__next__, lambda _, c: outcomes.get(c, Outcome.MEASURED)
        )
        self.assertEqual(is_sound, Outcome.FAILED not in outcomes.values())
        return taken

    def test_one_placement_costs_no_further_turn(self) -> None:
        taken = self.take_turns(itertools.cycle([NEAR, NEAR * 0.7, NEAR * 1.3]))
        self.assertEqual("".join(turn.candidate for turn in taken), "abbaab")

    def test_turns_go_on_until_each_has_enough_in_one_placement(self) -> None:
        taken = self.take_turns(itertools.chain([NEAR] * 2, itertools.repeat(FAR)))
        self.assertEqual(len(taken), 8)
        self.assertEqual(sorted(t.candidate for t in placement.commonest(taken)), [*"aaabbb"])

    def test_turns_end_though_the_placement_never_holds(self) -> None:
        self.assertEqual(len(self.take_turns(itertools.cycle([NEAR, FAR]))), 18)

    def test_a_candidate_that_cannot_run_does_not_hold_up_the_others(self) -> None:
        for outcome in Outcome.NOT_INSTALLED, Outcome.FAILED:
            taken = self.take_turns(itertools.repeat(NEAR), a=outcome)
            self.assertEqual([turn.candidate for turn in taken], [*"bbb"])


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

#!/usr/bin/env python3
"""Let a benchmark's candidates take turns, and print the samples that bench/report.py reads.

usage: bench/turns.py BENCHMARK [TURNS]

bench/run starts this, with the variables of bench/trial set. The exit status is 1 if a candidate
failed.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from enum import Enum, auto
from typing import Optional

import placement
import plan
from placement import Turn

NOT_INSTALLED = 77  # the exit status of bench/trial
PROBE_MS = 3
PROBED = "any", "fabric", "native"


class Outcome(Enum):
    MEASURED = auto()
    NOT_INSTALLED = auto()
    FAILED = auto()


def has_enough(turns: list[Turn], candidates: list[str], wanted: int) -> bool:
    """Each should have `wanted` turns in one placement. Time is short, so fewer may have to do."""
    have = placement.fewest(placement.commonest(turns), candidates)
    spent = len(turns) / (wanted * len(candidates))
    if have >= wanted or spent >= 3:
        return True
    return (spent >= 1.25 and 2 * have > wanted) or (spent >= 2 and have > 0)


def next_candidate(turns: list[Turn], candidates: list[str], now_ns: float) -> str:
    """The one with the fewest turns here. Every other round runs backwards, to cancel drift."""
    here = placement.around(turns, now_ns)
    order = candidates[::-1] if placement.fewest(here, candidates) % 2 else candidates
    return min(order, key=lambda candidate: placement.count(here, candidate))


def take_turns(
    candidates: list[str],
    wanted: int,
    probe: Callable[[], float],
    run: Callable[[int, str], Outcome],
) -> tuple[list[Turn], bool]:
    """Returns the turns that gave results, and whether no candidate failed."""
    turns: list[Turn] = []
    candidates, is_sound, now_ns = list(candidates), True, probe()
    while candidates and not has_enough(turns, candidates, wanted):
        candidate, before_ns = next_candidate(turns, candidates, now_ns), now_ns
        outcome = run(len(turns), candidate)
        now_ns = probe()
        if outcome == Outcome.MEASURED:
            turns.append(Turn(len(turns), candidate, before_ns, now_ns))
        else:
            candidates.remove(candidate)
            is_sound &= outcome != Outcome.FAILED
    return turns, is_sound


def probe_cache_line() -> float:
    program = os.environ["BENCH_BUILD"] + "/bench/bench_cache_line"
    output = subprocess.check_output([program, os.environ["BENCH_CPUS"], "1", str(PROBE_MS)])
    return 1000 * float(json.loads(output)["results"][0]["latency_us"])


def run_trial(benchmark: plan.Benchmark, number: int, candidate: str) -> Outcome:
    command = [str(plan.HERE / "trial"), *benchmark.commands[candidate]]
    # The peers pick their own interfaces, so on one host they get a network of their own.
    if not os.environ["BENCH_SERVER"] and benchmark.where != "vm":
        command.insert(0, str(plan.HERE / "../tests/run/isolated.sh"))
    environment = {"BENCH_TIME_MS": str(benchmark.time_ms), **os.environ}

    for complaint in "gave no result; trying again", "failed":
        trial = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=environment, text=True
        )
        if trial.returncode == NOT_INSTALLED:
            print(benchmark.name, -1, candidate, "not_installed", 1, sep="\t")
            return Outcome.NOT_INSTALLED
        if trial.returncode == 0 and trial.stdout.strip():
            for line in trial.stdout.splitlines():
                figure, value, *label = line.split(maxsplit=2)
                print(benchmark.name, number, *label or [candidate], figure, value, sep="\t")
            return Outcome.MEASURED
        sys.stderr.write(trial.stderr)
        print(f"bench/run: {candidate}, of {benchmark.name}, {complaint}", file=sys.stderr)
    return Outcome.FAILED


def main(name: str = "", wanted: Optional[str] = None) -> None:
    benchmark = plan.read_benchmarks().get(name) or sys.exit(__doc__)
    is_probed = benchmark.where in PROBED and not os.environ["BENCH_SERVER"]
    turns, is_sound = take_turns(
        list(benchmark.commands),
        int(wanted or benchmark.turns),
        probe_cache_line if is_probed else lambda: 0,
        lambda number, candidate: run_trial(benchmark, number, candidate),
    )
    for turn in turns if is_probed else []:
        print(name, turn.number, turn.candidate, "probe_before_ns", turn.before_ns, sep="\t")
        print(name, turn.number, turn.candidate, "probe_after_ns", turn.after_ns, sep="\t")
    sys.exit(not is_sound)


if __name__ == "__main__":
    main(*sys.argv[1:])

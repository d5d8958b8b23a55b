#!/usr/bin/env python3
"""Read another tool's output on standard input, and print a line of "FIGURE VALUE" for each result.

usage: bench/extract.py instructions MESSAGES       callgrind's file, with --compress-strings=no
       bench/extract.py system-calls MESSAGES       two reports of `strace -c`, the short run first
       bench/extract.py ucx SIZE                    ucx_perftest -f -v
       bench/extract.py perftest PROGRAM            ib_send_lat, ib_write_bw and the like
       bench/extract.py model WHAT N MODEL UNIT     perftest under --slow-motion N; see model()
"""

import sys
from collections.abc import Callable, Iterator

Figures = dict[str, float]


def instructions(lines: Iterator[str], messages: str) -> Figures:
    """For each message, less the program's own and those of calls into the device."""
    total, caller, callee = 0, "", ""
    for line in lines:
        if line.startswith("ob="):
            caller = line
        elif line.startswith("cob="):
            callee = line
        elif line.startswith("calls="):
            inclusive_cost = int(next(lines).split()[1])
            if "libibverbs" in callee and "libibverbs" not in caller:
                total -= inclusive_cost
            callee = ""
        elif line.startswith(tuple("-+*0123456789")) and "bench_count" not in caller:
            total += sum(map(int, line.split()[1:2]))
    return {"instructions": total / int(messages)}


def system_calls(lines: Iterator[str], messages: str) -> Figures:
    """For each of the messages by which the long run exceeds the short one."""
    short, long = (int(line.split()[3]) for line in lines if line.split()[-1:] == ["total"])
    return {"system_calls": max(long - short, 0) / int(messages)}


def last_result(lines: Iterator[str], separator: str = " ") -> list[str]:
    """The columns of the last line that starts with a whole number."""
    rows = [line.replace(separator, " ").split() for line in lines]
    results = [row for row in rows if len(row) >= 5 and row[0].isdigit()]
    return results[-1] if results else sys.exit("bench/extract.py: the output holds no result")


def ucx(lines: Iterator[str], size: str) -> Figures:
    columns = last_result(lines, ",")
    rate = float(columns[7]) or sys.exit("bench/extract.py: the message rate is 0")
    return {
        f"latency_us:{size}": float(columns[1]),
        f"messages_per_s:{size}": rate,
        f"bytes_per_s:{size}": rate * int(size),
    }


def perftest(lines: Iterator[str], program: str) -> Figures:
    columns = last_result(lines)
    if program.endswith("_lat"):
        return {f"latency_us:{columns[0]}": float(columns[4])}
    return {f"bytes_per_s:{columns[0]}": float(columns[3]) * 2**20}


def model(lines: Iterator[str], what: str, slowdown: str, expected: str, unit: str) -> Figures:
    """Scale a result back to full speed, print it beside the model's, and fail if 10% off."""
    factor = float(slowdown)
    # perftest prints microseconds, MiB/s and millions of messages a second.
    scales = {"us": (4, 1 / factor), "Gb/s": (3, factor * 8 * 2**20 / 1e9), "M/s": (4, factor)}
    column, scale = scales[unit]
    value = float(last_result(lines)[column]) * scale
    ratio = value / float(expected)
    print(f"{what:44} {value:8.2f} {unit:5} model {float(expected):7.2f}, ratio {ratio:.3f}")
    return {} if 0.9 <= ratio <= 1.1 else sys.exit(1)


def main(command: str = "", *arguments: str) -> None:
    commands: dict[str, Callable[..., Figures]] = {
        "instructions": instructions,
        "system-calls": system_calls,
        "ucx": ucx,
        "perftest": perftest,
        "model": model,
    }
    if command not in commands or not arguments:
        sys.exit(__doc__)
    for figure, value in commands[command](sys.stdin, *arguments).items():
        print(f"{figure} {value:.10g}")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""`python -m verbena` runs the `verbena` command that was installed with this package."""

import os
import signal
import sys
from pathlib import Path


def _find_command() -> Path:
    # The package lies one level under the prefix with `pip install --target`, two in a build tree,
    # four in an environment, and outside it with `pip install --editable`.
    for prefix in (*Path(__file__).parents[1:5], Path(sys.prefix)):
        if (prefix / "bin/verbena").is_file():
            return prefix / "bin/verbena"
    sys.exit(f"verbena: the command is not installed with {Path(__file__).parent}; reinstall it")


def _main() -> None:
    # As it starts, Python ignores these signals and may set LC_CTYPE. Programs would inherit both.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    entries = (
        entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0")
    )
    environment = {name: value for name, _, value in entries if name}
    os.execve(_find_command(), ["verbena", *sys.argv[1:]], environment)


if __name__ == "__main__":
    _main()

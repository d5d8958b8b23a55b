"""The programs of examples/ that need no PyTorch, each as two processes."""

import os
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_both(script, *starts):
    """Each start has a process's arguments and variables. Gives what each has printed."""
    processes = [
        subprocess.Popen(
            [sys.executable, EXAMPLES / script, *arguments],
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            text=True,
        )
        for arguments, variables in starts
    ]
    try:
        outputs = [process.communicate(timeout=120)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]
    return outputs


def test_the_hello_has_ten_lines_and_both_ends_print_it():
    assert len((EXAMPLES / "hello.py").read_text().splitlines()) <= 10
    assert run_both("hello.py", ([], {}), (["localhost:7471"], {})) == ["hello\n"] * 2


def test_every_page_of_the_cache_arrives(tmp_path):
    job = {"VERBENA_RENDEZVOUS": str(tmp_path), "VERBENA_SIZE": "2", "VERBENA_JOB_KEY": "key"}
    ranks = [([], job | {"VERBENA_RANK": rank}) for rank in "01"]
    assert run_both("page_cache.py", *ranks) == ["", "96 of 96 pages arrived intact\n"]

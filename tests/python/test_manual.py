"""The examples of the manual's Python page run. They check their own results."""

import pathlib
import re
import subprocess
import sys

PAGE = pathlib.Path(__file__).parents[2] / "docs" / "python.md"
EXAMPLES = re.findall(r"^```python\n(.*?)^```$", PAGE.read_text(), re.MULTILINE | re.DOTALL)
JOBS = [example for example in EXAMPLES if example.startswith("# job.py")]


def run(*launcher, code):
    assert "assert" in code
    command = ["verbena", "run", *launcher, "--", sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_examples_run_as_one_program():
    run(code="\n".join(example for example in EXAMPLES if example not in JOBS))


def test_the_job_runs_on_several_ranks():
    run("-n", "3", code="\n".join(JOBS))

"""Whole programs under torchrun: the example, and that of the manual."""

import re
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
import torch
from torch_jobs import HANG_S, same

ROOT = Path(__file__).parents[2]

# The first attempt fails once its ranks have used the store. The second leaves with work open.
RESTARTING = """
import os, torch, torch.distributed as dist, verbena.torch
dist.init_process_group("verbena")
dist.all_reduce(total := torch.ones(1))
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    os._exit(1)
dist.irecv(torch.ones(1), tag=1).get_future().then(lambda _: None)
dist.all_reduce(torch.ones(1_000_000), async_op=True).get_future().then(lambda _: None)
if dist.get_rank() == 0:
    print("restarted with", total.item())
"""

NO_IMPORT = """
import torch.distributed as dist
dist.init_process_group("verbena")
print(dist.group.WORLD)
"""


@pytest.fixture(autouse=True)
def keep_torchruns_logs_out_of_tmp(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def torchrun(*arguments: object, before: tuple[str, ...] = ()) -> str:
    command = [*before, sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2"]
    # Debian's PyTorch 1.13 cannot parse these two options' default on Python 3.11.
    command += ["--redirects=1", "--tee=1", "--monitor_interval=0.1", *map(str, arguments)]
    run = subprocess.run(command, capture_output=True, text=True, timeout=HANG_S, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert not re.search("on leaving|Exception ignored|Exception in thread", run.stderr)
    return run.stdout


def test_the_example_reaches_the_same_weights_as_with_gloo(tmp_path: Path) -> None:
    weights = {}
    for backend in "verbena", "gloo":
        file = tmp_path / backend
        said = torchrun(ROOT / "examples/train.py", "--backend", backend, "--save", file)
        losses = [float(loss) for loss in re.findall(r"loss (\S+)", said)]
        assert losses[-1] < losses[0] / 10
        weights[backend] = torch.load(file)
    assert len(weights["gloo"]) == 4
    for name, expected in weights["gloo"].items():
        same(weights["verbena"][name], expected)


def test_the_manuals_example_on_the_fabric(tmp_path: Path) -> None:
    page = (ROOT / "docs/pytorch.md").read_text()
    program, output = re.findall(r"```python\n(.*?)```.*?sum\.py\n(.*?)```", page, re.DOTALL)[0]
    (tmp_path / "sum.py").write_text(program)
    assert output in torchrun(tmp_path / "sum.py", before=("verbena", "run", "--"))


def test_the_entry_point_registers_the_backend(tmp_path: Path) -> None:
    group = "torch.distributed.backends"
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    target = project["entry-points"][group]["verbena"]
    EntryPoint("verbena", target, group).load()()
    assert torch.distributed.Backend("verbena") == "verbena"
    if torch.__version__ >= (2, 14):  # It reads entry points, so a program needs no import.
        (metadata := tmp_path / "verbena-0.dist-info").mkdir()
        (metadata / "METADATA").write_text("Name: verbena\n")
        (metadata / "entry_points.txt").write_text(f"[{group}]\nverbena = {target}\n")
        (tmp_path / "job.py").write_text(NO_IMPORT)
        assert "<verbena.torch.ProcessGroup" in torchrun(tmp_path / "job.py")


def test_a_restart_and_an_exit_with_open_work(tmp_path: Path) -> None:
    (tmp_path / "job.py").write_text(RESTARTING)
    assert "restarted with 2.0" in torchrun("--max_restarts=1", tmp_path / "job.py")

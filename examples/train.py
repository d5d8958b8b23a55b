"""Data-parallel training of a small model with PyTorch, on any number of ranks.

    torchrun --nproc_per_node 2 examples/train.py [--backend gloo] [--save weights.pt]

All that Verbena needs is the import and the backend's name.
"""

import argparse

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import verbena.torch  # noqa: F401

STEPS = 200
BATCH = 64


def train(save: str | None) -> None:
    rank, size = dist.get_rank(), dist.get_world_size()
    # Each rank draws its own samples. All start from the weights of rank 0.
    torch.manual_seed(rank)
    network = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 1))
    model = DistributedDataParallel(network)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

    for step in range(STEPS + 1):
        x = torch.rand(BATCH, 2) * 2 - 1
        loss = nn.functional.mse_loss(model(x), x[:, :1] * x[:, 1:])
        optimizer.zero_grad()
        loss.backward()  # Gradients are averaged while this runs.
        optimizer.step()
        if step % 50 == 0:
            total = loss.detach()
            dist.reduce(total, dst=0)
            if rank == 0:
                print(f"step {step}: loss {total.item() / size:.5f}")

    if save and rank == 0:
        torch.save(network.state_dict(), save)


def main() -> None:
    parser = argparse.ArgumentParser(description="Learn to multiply two numbers.")
    parser.add_argument("--backend", default="verbena")
    parser.add_argument("--save", metavar="FILE", help="where rank 0 writes the weights")
    arguments = parser.parse_args()
    dist.init_process_group(arguments.backend)
    train(arguments.save)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

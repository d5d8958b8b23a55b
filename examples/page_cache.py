"""Move a request's pages from one server's key-value cache to another's, with one call.

Each cache is a NumPy array of pages, and a request's pages lie wherever there was room.

    verbena run -n 2 -- python page_cache.py
"""

import sys

import numpy as np
import numpy.typing as npt

import verbena

SLOTS, PAGES = 128, 96
PAGE_SHAPE = (2, 16, 4, 64)  # keys and values, tokens, heads, features: 16 KiB of float16

Cache = npt.NDArray[np.float16]
Slots = npt.NDArray[np.int64]


def compute_pages() -> Cache:
    """Stands in for a model. Both servers get the same pages, so that the second can check."""
    return np.random.default_rng(0).random((PAGES, *PAGE_SHAPE)).astype(np.float16)


def find_free_slots() -> Slots:
    return np.random.default_rng().permutation(SLOTS)[:PAGES]


def give(ep: verbena.Endpoint, cache: Cache) -> None:
    here, there = find_free_slots(), np.empty(PAGES, np.int64)
    cache[here] = compute_pages()
    key = ep.recv()
    ep.recv_into(there)
    page_bytes = cache[0].nbytes
    ep.put_list(cache, key, here * page_bytes, there * page_bytes, page_bytes, notify=PAGES)


def take(ctx: verbena.Context, ep: verbena.Endpoint, cache: Cache) -> None:
    slots = find_free_slots()
    with ctx.register(cache, put=True) as memory:  # The peer may write only within this block.
        ep.send(memory.key)
        ep.send(slots)
        count = ep.recv_notification()  # It comes once every page is in place.
    right = sum(map(np.array_equal, cache[slots], compute_pages()))
    print(f"{right} of {count} pages arrived intact")
    if right != PAGES or np.delete(cache, slots, axis=0).any():
        sys.exit("page_cache: the cache is wrong")


with verbena.open() as ctx:
    group = ctx.join()
    if group.size != 2:
        sys.exit("page_cache: start two ranks, as with `verbena run -n 2`")
    cache = np.zeros((SLOTS, *PAGE_SHAPE), np.float16)
    if group.rank == 0:
        give(group.ep(1), cache)
    else:
        take(ctx, group.ep(0), cache)

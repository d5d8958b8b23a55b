"""How the ranks of a process group meet in PyTorch's key-value store.

The store may hold the keys of earlier groups of the same name, from before a restart or a
destroy_process_group(). So each meeting has its own prefix, a random token:

    rank 0                        any other rank
    sets `token`                  reads `token`, and counts itself in at TOKEN/RANK
    waits for each TOKEN/RANK     reads `token` again, until it has been the first to count itself
    counts TOKEN/complete         in under one that becomes complete

An old token cannot pass, since it is complete only if an earlier process came as this rank.
"""

import secrets
import time
from collections.abc import Iterator

from torch.distributed import Store

from verbena.torch._errors import BackendError


class Meeting:
    """Waits for all ranks. They then share `token`, and can gather bytes from each other."""

    def __init__(self, store: Store, rank: int, size: int, timeout: float | None) -> None:
        self._store = store
        self._rank = rank
        self._size = size
        self._timeout = timeout
        self._rounds = 0
        self.token = self._follow() if rank else self._lead()

    def all_gather(self, own: bytes) -> list[bytes]:
        """Rank 0 collects the pieces, so that the store gets a few requests for each rank."""
        self._rounds += 1
        key = f"verbena/{self.token}/round-{self._rounds}"
        if self._rank:
            self._store.set(f"{key}/{self._rank}", own)
            joined = self._store.get(key)
        else:
            others = (self._store.get(f"{key}/{rank}") for rank in range(1, self._size))
            joined = own + b"".join(others)
            self._store.set(key, joined)
        return [joined[at : at + len(own)] for at in range(0, len(joined), len(own))]

    def _lead(self) -> str:
        token = secrets.token_hex(16)
        self._store.set("verbena/token", token)
        self._store.add("verbena/tokens", 1)
        missing = list(range(1, self._size))
        for _ in self._attempts():
            while missing and self._count(f"{token}/{missing[-1]}"):
                missing.pop()
            if not missing:
                self._store.add(f"verbena/{token}/complete", 1)
                return token
        missing = [rank for rank in missing if not self._count(f"{token}/{rank}")] or missing
        raise self._late(f"these ranks did not come: {', '.join(map(str, missing))}")

    def _follow(self) -> str:
        token, is_first = "", False
        for _ in self._attempts():
            if is_first and self._count(f"{token}/complete"):
                return token
            latest = self._store.get("verbena/token").decode() if self._count("tokens") else ""
            if latest != token:
                token = latest
                is_first = self._store.add(f"verbena/{token}/{self._rank}", 1) == 1
        if is_first:
            raise self._late("not all ranks came; rank 0's error names them")
        raise self._late(f"rank 0 did not come, or another process came as rank {self._rank}")

    def _count(self, key: str) -> int:
        """This is the one way to read a key without blocking that every store has."""
        return int(self._store.add(f"verbena/{key}", 0))

    def _attempts(self) -> Iterator[None]:
        """Pauses longer as time passes, so that a late rank does not make the others flood."""
        started = time.monotonic()
        while True:
            yield
            waited = time.monotonic() - started
            if self._timeout is not None and waited > self._timeout:
                return
            time.sleep(min(0.001 + waited / 16, 1))

    def _late(self, cause: str) -> Exception:
        return BackendError(
            f"rank {self._rank} of {self._size} waited {self._timeout:g} s to form a process "
            f"group, but {cause}. See that every rank makes this call, or raise its timeout"
        )

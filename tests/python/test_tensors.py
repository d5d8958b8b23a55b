"""PyTorch's tensors as buffers."""

import pytest
import torch

import verbena


def test_tensors_move_in_place(pair):
    source = torch.arange(12.0, requires_grad=True).reshape(3, 4)[1:]
    room = torch.zeros(2, 1, 4)
    pair.a.send(source)
    assert pair.b.recv_into(room) == 32
    assert torch.equal(room.squeeze(), source)
    pair.a.send(torch.empty(0, 3))
    assert pair.b.recv() == b""


def test_a_list_takes_tensors(pair):
    cache = torch.zeros(4, dtype=torch.bfloat16)
    memory = pair.ctx_b.register(cache, put=True)
    source = torch.tensor([1, 2], dtype=torch.bfloat16)
    pair.a.put_list(source, memory.key, torch.tensor([0, 2]), torch.tensor([6, 0]).int(), 2)
    pair.a.flush()
    assert cache.tolist() == [2, 0, 0, 1]


def test_a_reduction_knows_bfloat16(job):
    def main(group):
        group.all_reduce(data := torch.tensor([1.5, -256], dtype=torch.bfloat16))
        return data.tolist()

    assert job(2, main) == [[3, -512]] * 2


def test_a_tensor_in_flight_keeps_its_bytes(pair):
    room = torch.zeros(2, dtype=torch.uint8)
    view = room[:]
    request = pair.b.recv_into_async(room)
    with pytest.raises(RuntimeError, match="resiz"):
        view.resize_(1_000_000)
    room.set_(torch.zeros(5, dtype=torch.uint8))
    pair.a.send(b"\1\2")
    request.wait()
    assert view.as_strided((2,), (1,)).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: torch.zeros(2, 3).T, "contiguous"),
        (lambda: torch.zeros(1).expand(3), "contiguous"),
        (lambda: torch.zeros(2, dtype=torch.complex64).conj(), "conjugate"),
        (lambda: torch.zeros(1, dtype=torch.complex64).conj().imag, "negated"),
        (lambda: torch.eye(2).to_sparse(), "sparse"),
        (lambda: torch.zeros(2, device="meta"), "no data"),
    ],
)
def test_a_tensor_whose_bytes_are_not_its_values_is_refused(pair, make, text):
    with pytest.raises(verbena.ArgumentError, match=text):
        pair.a.send(make())

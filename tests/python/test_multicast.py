"""Multicast, which needs RDMA."""

import pytest

import verbena


def test_members_hear_whom_they_choose(ctx):
    everyone = ctx.join_multicast("239.1.2.3")
    others = ctx.join_multicast("239.1.2.3", hear="Others")
    others.send(b"first")
    own = everyone.recv()
    assert (own.data, own.sequence, own.is_own_host, own.is_self) == (b"first", 0, True, False)

    waiting = others.recv_async()
    everyone.send_async(b"second").wait()
    echo, heard = everyone.recv(), waiting.wait()
    assert echo.is_self and not heard.is_self
    assert (heard.data, heard.gid, heard.qpn) == (b"second", echo.gid, echo.qpn)
    assert heard.qpn != own.qpn


def test_wrong_use_is_refused(ctx):
    with pytest.raises(verbena.ArgumentError, match="other-hosts"):
        ctx.join_multicast("239.1.2.3", hear="nobody")
    with ctx.join_multicast("239.1.2.3") as member, pytest.raises(verbena.Error, match="bytes"):
        member.send(bytes(100_000))
    assert member.closed

import socket
from random import Random

import pytest

from monitor.ingest.sources.datagrams import DatagramBuffers


@pytest.mark.parametrize("may_join", [False, True])
def test_datagrams_of_any_size_arrive_whole_and_in_order(may_join):
    random, buffers = Random(1), DatagramBuffers(1316, may_join=may_join)
    sizes = [1316, 1316, 188, 1316, 1472, 9000, 0, 1316, 1316]
    datagrams = [random.randbytes(size) for size in sizes]
    sender, receiver = socket.socketpair(type=socket.SOCK_DGRAM)
    with sender, receiver:
        assert buffers.receive_datagrams(receiver) == []
        for datagram in datagrams:
            sender.send(datagram)
        items = buffers.receive_datagrams(receiver)
    assert b"".join(items) == b"".join(datagrams)
    assert list(map(len, items)) == ([2820, 2788, 9000, 0, 2632] if may_join else sizes)

"""Plays a transport stream in real time, as an encoder on the network would."""

import socket
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import av

DATAGRAM_BYTES = 7 * 188


def split_frames(path: Path) -> Iterator[tuple[float, bytes]]:
    """The file's bytes, split at frame boundaries, each with its send time in seconds."""
    with av.open(path) as container, path.open("rb") as file:
        stream = (container.streams.video or container.streams.audio)[0]
        first, due = None, 0.0
        for packet in container.demux(stream):
            if packet.dts is None or packet.pos is None or packet.pos < file.tell():
                continue
            if first is None:
                first = packet.dts
            else:
                yield due, file.read(packet.pos - file.tell())
            due = float((packet.dts - first) * packet.time_base)
        yield due, file.read()


def pace_chunks(timed: Iterable[tuple[float, bytes]], start: float) -> Iterator[bytes]:
    """`start` is a reading of `time.monotonic`."""
    for due, data in timed:
        time.sleep(max(0.0, start + due - time.monotonic()))
        yield data


def send_datagrams(chunks: Iterable[bytes], *ports: int) -> None:
    """Send over UDP on loopback, whether or not a receiver is bound."""
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for data in chunks:
            for port in ports:
                for offset in range(0, len(data), DATAGRAM_BYTES):
                    sender.sendto(data[offset : offset + DATAGRAM_BYTES], ("127.0.0.1", port))

"""Transport streams over UDP and RTP."""

import socket
import sys
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from ipaddress import IPv4Address
from urllib.parse import urlsplit

from monitor.ingest.demux.demuxer import open_container
from monitor.ingest.demux.tracks import READ_TIMEOUT_SECONDS
from monitor.ingest.sources.datagrams import MAX_DATAGRAM_BYTES, DatagramBuffers
from monitor.ingest.sources.rtp import RtpDepacketizer
from monitor.ingest.sources.stop_signal import StopSignal

_SOCKET_BUFFER_BYTES = 4 * 1024 * 1024
_USUAL_BYTES, _RTP_HEADER_BYTES = 7 * 188, 12


def read_datagrams(url: str, options: dict[str, str], stop: StopSignal) -> Generator[bytes]:
    scheme, _, address = url.partition("://")
    depacketizer = RtpDepacketizer() if scheme == "rtp" else None
    receiver = _open_buffered_socket(url, options)
    if receiver:
        batches = _read_socket(receiver, stop, has_rtp=bool(depacketizer))
    else:
        batches = _read_with_ffmpeg(address, options)
    with closing(batches):
        for batch in batches:
            if stop.is_set():
                return
            yield b"".join(depacketizer.extract_payloads(batch) if depacketizer else batch)


def _open_buffered_socket(url: str, options: dict[str, str]) -> socket.socket | None:
    """Return a socket for a plain IPv4 source, if the kernel grants `_SOCKET_BUFFER_BYTES`."""
    parts = urlsplit(url)
    if sys.platform != "linux" or parts.query or not parts.port or options.keys() - {"localaddr"}:
        return None
    with suppress(OSError, ValueError), ExitStack() as on_failure:
        address = IPv4Address(parts.hostname or 0)
        receiver = on_failure.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SOCKET_BUFFER_BYTES)
        if receiver.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) < _SOCKET_BUFFER_BYTES:
            return None
        if address.is_multicast:
            membership = address.packed + IPv4Address(options.get("localaddr", 0)).packed
            receiver.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            receiver.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
        elif "localaddr" in options:
            address = IPv4Address(options["localaddr"])
        receiver.bind((str(address), parts.port))
        on_failure.pop_all()
        return receiver
    return None


def _read_socket(
    receiver: socket.socket, stop: StopSignal, *, has_rtp: bool
) -> Generator[list[bytes]]:
    """HD brings 1,400 datagrams a second, and waking for each costs as much as decoding."""
    buffers = DatagramBuffers(_USUAL_BYTES + has_rtp * _RTP_HEADER_BYTES, may_join=not has_rtp)
    last_arrival = stop.clock.monotonic()
    with receiver:
        while True:
            batch = buffers.receive_datagrams(receiver)
            if batch:
                last_arrival = stop.clock.monotonic()
            elif stop.clock.monotonic() > last_arrival + READ_TIMEOUT_SECONDS:
                raise TimeoutError
            yield batch
            if not buffers.is_full:
                stop.sleep_until_tick()


def _read_with_ffmpeg(address: str, options: dict[str, str]) -> Generator[list[bytes]]:
    """FFmpeg drains the socket on its own thread, so a small kernel buffer is enough."""
    buffers = {"fifo_size": "75000", "buffer_size": str(_SOCKET_BUFFER_BYTES)}
    buffers["overrun_nonfatal"] = "1"
    options = {**buffers, **options, "probesize": "32", "raw_packet_size": str(MAX_DATAGRAM_BYTES)}
    timeout = (READ_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS)
    with open_container(f"udp://{address}", options, format="data", timeout=timeout) as container:
        for packet in container.demux():
            yield [bytes(packet)]

"""A live source on loopback that loops filler, plays queued streams and injects faults."""

import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import cycle

import av
import psutil

from tests.daemon.transports import TRANSPORTS

TICKS_PER_SECOND = 90_000


@dataclass(frozen=True)
class StoredPacket:
    kind: str
    data: bytes
    pts: int
    dts: int
    is_keyframe: bool


class EncodedStream:
    """A transport stream in groups of pictures, each timed from its own start."""

    def __init__(self, path):
        self.path = path
        with av.open(path) as container:
            stored = [
                StoredPacket(each.stream.type, bytes(each), each.pts, each.dts, each.is_keyframe)
                for each in container.demux()
                if each.size and each.pts is not None
            ]
        shown = sorted(each.pts for each in stored if each.kind == "video")
        cuts = [each.pts for each in stored if each.kind == "video" and each.is_keyframe]
        ends = [*cuts[1:], 2 * shown[-1] - shown[-2]]
        self.gops = [
            (
                end - start,
                [_shift_packet(each, -start) for each in stored if start <= each.pts < end],
            )
            for start, end in zip(cuts, ends, strict=True)
        ]
        for _, gop in self.gops:
            gop.sort(key=lambda each: each.dts)
        self.duration_seconds = (ends[-1] - cuts[0]) / TICKS_PER_SECOND


def _shift_packet(stored, ticks):
    return StoredPacket(
        stored.kind, stored.data, stored.pts + ticks, stored.dts + ticks, stored.is_keyframe
    )


def corrupt_packets(data, rng, fraction, junk_bytes=0):
    """Replace `fraction` of the TS packets with `junk_bytes` random bytes."""
    packets = [data[start : start + 188] for start in range(0, len(data), 188)]
    return b"".join(rng.randbytes(junk_bytes) if rng.random() < fraction else p for p in packets)


class FakeSource:
    """All output passes through `transform_output`."""

    def __init__(self, filler, transport="udp"):
        self.transport = TRANSPORTS[transport]()
        self.url = self.transport.url
        self.transform_output = lambda data: data
        self._filler = filler, cycle(filler.gops)
        self._queued_streams = deque()
        self._changes = deque()
        self._next_pts = 10 * TICKS_PER_SECOND
        self._first_pid = 256
        self._muxer = None
        self._closed = False
        self.set_online(is_online=True)
        self._thread = threading.Thread(target=self._run_playout, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closed = True
        self._thread.join()
        self.set_online(is_online=False)

    def queue_stream(self, stream):
        """Return a future of the Unix time at which the first picture of `stream` is sent."""
        self._queued_streams.append((stream, started_at := Future()))
        return started_at

    def set_online(self, is_online):
        """While offline, timestamps advance and connections are refused."""
        self.transport.set_enabled(is_online)

    def restart_encoder(self, filler=None, clock_seconds=None, first_pid=None):
        """Restart at the next keyframe, and return a future of its Unix time."""
        self._changes.append((filler, clock_seconds, first_pid, done := Future()))
        return done

    def find_reader_process(self, processes):
        """Return the process that has a socket on this source's port, if any."""
        for process in processes:
            with suppress(psutil.Error):
                ends = [(*each.laddr, *each.raddr) for each in process.net_connections()]
                if any(self.transport.port in each for each in ends):
                    return process
        return None

    def write(self, data):
        self.transport.send_data(self.transform_output(bytes(data)))

    def _run_playout(self):
        self._next_deadline = time.monotonic()
        while not self._closed:
            if self._changes:
                self._apply_encoder_change(*self._changes.popleft())
            if self._queued_streams:
                stream, started_at = self._queued_streams.popleft()
                started_at.set_result(time.time() + self._next_deadline - time.monotonic())
                for gop in stream.gops:
                    self._send_gop(stream, *gop)
            else:
                self._send_gop(self._filler[0], *next(self._filler[1]))
        if self._muxer:
            self._muxer.close()

    def _apply_encoder_change(self, filler, clock_seconds, first_pid, done):
        if self._muxer:
            self._muxer.close()
        self._muxer = None
        if filler:
            self._filler = filler, cycle(filler.gops)
        if clock_seconds is not None:
            self._next_pts = round(clock_seconds * TICKS_PER_SECOND)
        self._first_pid = first_pid or self._first_pid
        done.set_result(time.time())

    def _open_muxer(self, stream):
        options = {"mpegts_start_pid": str(self._first_pid), "pes_payload_size": "0"}
        self._muxer = av.open(
            self, "w", "mpegts", container_options=options | {"flush_packets": "1"}
        )
        with av.open(stream.path) as template:
            streams = map(self._muxer.add_stream_from_template, template.streams)
            self._streams = {stream.type: stream for stream in streams}
        self._sent = dict.fromkeys(self._streams, -1)

    def _send_gop(self, stream, ticks, gop):
        is_continuation = bool(self._muxer)
        if not is_continuation:
            self._open_muxer(stream)
        for stored in gop:
            if self._closed:
                return
            time.sleep(
                max(0.0, self._next_deadline + stored.dts / TICKS_PER_SECOND - time.monotonic())
            )
            packet = av.Packet(stored.data)
            packet.pts, packet.dts = self._next_pts + stored.pts, self._next_pts + stored.dts
            packet.stream, packet.time_base = (
                self._streams[stored.kind],
                Fraction(1, TICKS_PER_SECOND),
            )
            packet.is_keyframe = stored.is_keyframe
            if packet.dts > self._sent[stored.kind]:
                self._sent[stored.kind] = packet.dts
                self._muxer.mux(packet)
        self.transport.end_group(ticks / TICKS_PER_SECOND, is_continuation)
        self._next_pts += ticks
        self._next_deadline += ticks / TICKS_PER_SECOND

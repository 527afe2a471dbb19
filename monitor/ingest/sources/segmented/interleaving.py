"""Interleaves the packets of a variant and its sound renditions by timestamp."""

import heapq
import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import itemgetter

from monitor.ingest.demux.tracks import WRAP_SECONDS, DemuxedPacket

_MAX_PREROLL_SECONDS = 0.5
_MAX_BACKWARD_STEP_SECONDS = 3.0

type _Timed = tuple[float, DemuxedPacket]


def interleave_packets(
    streams: Sequence[Iterable[DemuxedPacket]], closing: threading.Event
) -> Iterator[DemuxedPacket]:
    """`closing` is set when a stream ends or loses step, so that all are opened again together."""
    variant = iter(streams[0])
    first = next((each for each in variant if each.track is each.layout.primary_track), None)
    if first is None:
        return
    yield first
    start = _get_decode_time(first, 0.0)
    sounds = [
        _align_sound(_unwrap_times(each, start, closing), first, closing) for each in streams[1:]
    ]
    for _, packet in heapq.merge(
        _unwrap_times(variant, start, closing), *sounds, key=itemgetter(0)
    ):
        yield packet


def _unwrap_times(
    packets: Iterable[DemuxedPacket], start: float, closing: threading.Event
) -> Iterator[_Timed]:
    """Pair each packet with its decode time since `start`."""
    time_seconds, previous = 0.0, start
    for index, packet in enumerate(packets):
        timestamp = _get_decode_time(packet, previous)
        step_seconds, previous = math.remainder(timestamp - previous, WRAP_SECONDS), timestamp
        if index and step_seconds < -_MAX_BACKWARD_STEP_SECONDS:
            closing.set()
        time_seconds += step_seconds
        yield time_seconds, packet
    closing.set()


def _align_sound(
    sound: Iterator[_Timed], variant_packet: DemuxedPacket, closing: threading.Event
) -> Iterator[_Timed]:
    """Drop the sound before the variant's start, and all of it if its timestamps are unrelated."""
    first = next(sound, None)
    if first is None:
        return
    lead_seconds, packet = first
    lagging = packet if lead_seconds < 0 else variant_packet
    reach_seconds = (lagging.live_edge_seconds or 0.0) + lagging.layout.timing.timeout_seconds
    if abs(lead_seconds) > reach_seconds:
        closing.set()
        return
    yield from (each for each in chain([first], sound) if each[0] >= -_MAX_PREROLL_SECONDS)


def _get_decode_time(packet: DemuxedPacket, default: float) -> float:
    timestamp = packet.pts if packet.dts is None else packet.dts
    return default if timestamp is None else timestamp

"""SCTE-35 sections, unparsed, with what a parser needs to convert their times."""

import math
from typing import NamedTuple

from monitor.ingest.demux.tracks import WRAP_SECONDS, TrackLayout

_MAX_ARRIVAL_SKEW_SECONDS = 60.0


class CueSection(NamedTuple):
    """The section arrived at the source timestamp `timestamp`, in seconds, which is `time`."""

    data: bytes
    timestamp: float
    time: float


def pop_cue_sections(layout: TrackLayout, timestamp: float, time: float) -> list[CueSection]:
    """`timestamp` is a recent source timestamp of `layout`, and `time` its stream time."""
    sections = []
    while layout.cue_packets:
        packet = layout.cue_packets.popleft()
        skew = math.remainder((packet.pts or 0) / 90_000 - timestamp, WRAP_SECONDS)
        if packet.pts is None or abs(skew) > _MAX_ARRIVAL_SKEW_SECONDS:
            skew = 0.0
        if packet.size:
            sections.append(CueSection(bytes(packet), timestamp + skew, time + skew))
    return sections

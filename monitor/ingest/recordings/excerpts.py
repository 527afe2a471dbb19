"""The spool's file format, and MP4 excerpts that are remuxed from it."""

import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
from av.container import OutputContainer
from av.stream import Stream

from monitor.errors import UserError
from monitor.ingest.demux.tracks import Packet, PictureTrack, TrackLayout
from monitor.ingest.recordings.encoding import TIME_BASE, SoundWriter, open_mp4_writer
from monitor.times import StreamTime

EVICTED_MESSAGE = "its packets are no longer in the spool"
_HEADER = struct.Struct("<B?ddI")

type _Destination = Stream | tuple[SoundWriter, av.AudioCodecContext]


@dataclass(slots=True)
class SpoolSegment:
    """A file of packets that starts with a key frame of track 0."""

    path: Path
    layout: TrackLayout
    start: StreamTime
    end: StreamTime
    size: int = 0


class _Record(NamedTuple):
    track: int
    key: bool
    time: StreamTime
    duration: float
    size: int
    path: Path
    offset: int


def write_record(
    file: BinaryIO, track: int, packet: Packet, time: StreamTime, duration: float
) -> int:
    header = _HEADER.pack(track, packet.is_keyframe, time, duration, packet.size)
    return file.write(header) + file.write(packet)


def write_excerpt(
    segments: Sequence[SpoolSegment], start: StreamTime, end: StreamTime, target: Path
) -> StreamTime:
    """Return the time of the first frame. All `segments` must have the same codecs."""
    layout = segments[0].layout
    records = [record for segment in segments for record in _scan_records(segment.path)]
    primary = _select_primary_records([each for each in records if each.track == 0], start, end)
    first, last = primary[0].time, max(record.time + record.duration for record in primary)
    with open_mp4_writer(target) as output:
        packets: list[tuple[float, _Destination, list[_Record]]] = []
        if layout.picture:
            frames = _pair_fields(primary, layout.picture)
            stream = _add_video_stream(output, layout.picture, frames[0])
            # DTS values are the sorted PTS values, minus the largest reordering delay.
            times = sorted(frame[0].time for frame in frames)
            delay = max(time - frame[0].time for time, frame in zip(times, frames, strict=True))
            packets += [
                (time - delay, stream, frame) for time, frame in zip(times, frames, strict=True)
            ]
        writers = []
        for index, track in enumerate(layout.sounds, bool(layout.picture)):
            sound = _keep_monotonic(
                [each for each in records if each.track == index and first <= each.time < last]
            )
            if sound and track.template is not None and track.has_parameters:
                stream = output.add_stream_from_template(track.template, opaque=True)
                packets += [(record.time, stream, [record]) for record in sound]
            elif sound:
                writers.append(SoundWriter(output, last - first))
                sink = (writers[-1], track.create_decoder())
                packets += [(record.time, sink, [record]) for record in sound]
        for time, destination, parts in sorted(packets, key=lambda each: each[0]):
            packet, record = av.Packet(_read_payload(parts)), parts[0]
            if isinstance(destination, tuple):
                destination[0].write_packet(destination[1], packet, time - first)
                continue
            packet.stream, packet.time_base, packet.is_keyframe = destination, TIME_BASE, record.key
            packet.pts = round((record.time - first) / TIME_BASE)
            packet.dts = min(round((time - first) / TIME_BASE), packet.pts)
            packet.duration = round(sum(part.duration for part in parts) / TIME_BASE)
            output.mux(packet)
        for writer in writers:
            writer.close()
    return first


def _select_primary_records(
    records: list[_Record], start: StreamTime, end: StreamTime
) -> list[_Record]:
    keys = [index for index, record in enumerate(records) if record.key]
    if not keys or records[keys[0]].time > end:
        raise UserError(EVICTED_MESSAGE)
    begin = max((i for i in keys if records[i].time <= start), default=keys[0])
    stop = max(i for i in range(begin, len(records)) if i == begin or records[i].time < end)
    # B-frames of an open GOP that precede its key frame cannot be decoded.
    return [record for record in records[begin : stop + 1] if record.time >= records[begin].time]


def _pair_fields(records: list[_Record], track: PictureTrack) -> list[list[_Record]]:
    """MP4 needs both fields of a frame in one sample."""
    frames: list[list[_Record]] = []
    for record in records:
        last = frames[-1] if frames else []
        if len(last) == 1 and track.is_field_pair(last[0].time, record.time, record.duration):
            last.append(record)
        else:
            frames.append([record])
    return list({round(frame[0].time / TIME_BASE): frame for frame in frames}.values())


def _keep_monotonic(records: list[_Record]) -> list[_Record]:
    kept: list[_Record] = []
    for record in records:
        if not kept or record.time > kept[-1].time + 0.001:
            kept.append(record)
    return kept


def _add_video_stream(output: OutputContainer, track: PictureTrack, key: list[_Record]) -> Stream:
    if track.template is not None and track.width:
        return output.add_stream_from_template(track.template, opaque=True)
    # The stream was joined in mid-GOP, or the spool encoded it: only the packets know the size.
    codec = "h264" if track.template is None else track.codec
    decoder = av.CodecContext.create(codec, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.decode(av.Packet(_read_payload(key)))
    return output.add_mux_stream(codec, width=decoder.width, height=decoder.height)


def _scan_records(path: Path) -> Iterator[_Record]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            record = _Record._make((*_HEADER.unpack(header), path, file.tell()))
            if file.seek(record.size, os.SEEK_CUR) <= size:
                yield record


def _read_payload(records: list[_Record]) -> bytes:
    parts = []
    for record in records:
        try:
            with record.path.open("rb", buffering=0) as file:
                parts.append(os.pread(file.fileno(), record.size, record.offset))
        except FileNotFoundError as error:
            raise UserError(EVICTED_MESSAGE) from error
    return b"".join(parts)

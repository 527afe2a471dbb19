"""Turns an open container into the packets of the selected programmes."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import av
from av.container import InputContainer
from av.stream import Discard

from monitor.errors import UserError
from monitor.ingest.demux.programmes import Programme, ProgrammeTable
from monitor.ingest.demux.tracks import (
    DemuxedPacket,
    Packet,
    PictureTrack,
    SoundTrack,
    SourceTiming,
    Track,
    TrackLayout,
)

SAFE_OPTIONS = {
    # Playlists and concat scripts are excluded, because they open other files and URLs.
    "format_whitelist": "aac,ac3,aiff,asf,avi,caf,dv,eac3,flac,flv,h264,hevc,matroska,mov,mp3,"
    "mpeg,mpegts,mpegvideo,mxf,nut,ogg,w64,wav,yuv4mpegpipe",
    "protocol_whitelist": "file",
}
MAX_SOUND_TRACKS = 8
_SIGNATURES = re.compile(
    rb"(?P<h264>\0\0\0\x01\x09) | (?P<hevc>\0\0\0\x01\x46) | (?P<mpeg2>\0\0\x01[\xb3\0])"
    rb"| (?P<ac3>\x0b\x77) | (?P<aac>\xff[\xf0\xf1\xf8\xf9]) | (?P<mpeg>\xff[\xfa-\xfd])"
    rb"| (?P<latm>\x56[\xe0-\xff])",
    re.VERBOSE,
)
"""The first bytes of each codec's packets in a transport stream."""


def open_container(file: Any, options: Mapping[str, str], **arguments: Any) -> InputContainer:
    return cast(InputContainer, av.open(file, "r", container_options=dict(options), **arguments))


@dataclass(slots=True)
class _Route:
    program: int | None
    layout: TrackLayout
    tracks: dict[int, Track]
    serial: int = 0


class Demuxer:
    def __init__(
        self,
        container: InputContainer,
        timing: SourceTiming,
        *,
        is_continuation: bool = False,
    ) -> None:
        self.container = container
        self.programme_table = ProgrammeTable(container)
        self.layouts: dict[int | None, TrackLayout] = {}
        self.missing_programs: dict[int | None, str] = {}
        """The error message for each selected programme that cannot be read."""
        self.codec_change_offset: int | None = None
        """The byte offset of a codec change. PyAV sees the new codec only after a reopen."""
        self.packet_count = 0
        self.flush_arrival = 0.0
        """Set after a read error: when the packets that FFmpeg still holds had arrived."""
        self.on_primary_packet: Callable[[DemuxedPacket], None] | None = None
        self.filter_packets: Callable[[Iterator[Packet]], Iterator[Packet]] = iter
        self.timing, self._is_continuation = timing, is_continuation
        self._routes: dict[int | None, _Route] = {}
        self._routes_by_stream: dict[int, list[tuple[_Route, Track]]] = {}
        self._cue_layouts: dict[int, list[TrackLayout]] = {}
        self._used_sound_indexes: set[int] = set()

    def list_programmes(self) -> list[Programme]:
        return self.programme_table.programmes

    def select_programs(self, programs: Sequence[int | None]) -> None:
        """Programmes that stay selected keep their layout. FFmpeg discards the other streams."""
        routes, self.missing_programs = {}, {}
        for program in programs:
            try:
                routes[program] = self._routes.get(program) or self._create_route(program)
            except UserError as error:
                self.missing_programs[program] = str(error)
        self._routes, self._routes_by_stream, self._cue_layouts = routes, {}, {}
        self.layouts = {program: route.layout for program, route in routes.items()}
        for route in routes.values():
            for index, track in route.tracks.items():
                self._routes_by_stream.setdefault(index, []).append((route, track))
            for index in self.programme_table.list_cue_indexes(route.program):
                self._cue_layouts.setdefault(index, []).append(route.layout)
        for stream in self.container.streams:
            is_selected = stream.index in self._routes_by_stream | self._cue_layouts
            stream.discard = Discard.default if is_selected else Discard.all

    def select_default_program(self) -> None:
        self.select_programs([None])
        if self.missing_programs:
            raise UserError(self.missing_programs[None])

    def _create_route(self, program: int | None) -> _Route:
        video, audio = self.programme_table.select_streams(program)
        sounds = {
            each.index: SoundTrack(each, number, shared=each.index in self._used_sound_indexes)
            for number, each in enumerate(audio[:MAX_SOUND_TRACKS])
        }
        pictures = {video.index: PictureTrack(video)} if video else {}
        picture = next(iter(pictures.values()), None)
        layout = TrackLayout(picture, tuple(sounds.values()), self.timing, self._is_continuation)
        self._used_sound_indexes.update(sounds)
        return _Route(program, layout, {**pictures, **sounds})

    def __iter__(self) -> Iterator[DemuxedPacket]:
        detector = _CodecChangeDetector() if self.container.format.name == "mpegts" else None
        for packet in self.filter_packets(self.container.demux()):
            routes = self._routes_by_stream.get(packet.stream_index)
            if not (routes and packet.size):
                for layout in self._cue_layouts.get(packet.stream_index, ()):
                    layout.cue_packets.append(packet)
                continue
            if detector and detector.detect_change(packet):
                self.codec_change_offset = detector.last_position + 1
                return
            self.packet_count += 1
            for route, track in routes:
                dts, tick_seconds = packet.dts, track.tick_seconds
                pts = dts if track.in_display_order else packet.pts
                route.serial += 1
                demuxed = DemuxedPacket(
                    route.program,
                    route.layout,
                    track,
                    packet,
                    None if pts is None else pts * tick_seconds,
                    None if dts is None else dts * tick_seconds,
                    (packet.duration or 0) * tick_seconds or track.frame_seconds,
                    route.serial,
                    self.flush_arrival,
                )
                if self.on_primary_packet and track is route.layout.primary_track:
                    self.on_primary_packet(demuxed)
                yield demuxed


class _CodecChangeDetector:
    """Detects two consecutive packets of a stream with the signature of another codec."""

    def __init__(self) -> None:
        self.last_position = 0
        self._states: dict[int, tuple[str | None, str | None, int]] = {}

    def detect_change(self, packet: Packet) -> bool:
        signature = _SIGNATURES.match(packet)
        if not signature:
            return False
        codec, index = signature.lastgroup, packet.stream_index
        expected, previous, position = self._states.get(index, (None, None, 0))
        if codec == previous and expected not in (None, codec):
            self.last_position = position
            return True
        expected = expected or (codec if codec == previous else None)
        if codec == expected:
            position = packet.pos or position
        self._states[index] = expected, codec, position
        return False


class MergedDemuxer:
    """One programme whose picture and sound come from separate containers."""

    def __init__(
        self,
        demuxers: Sequence[Demuxer],
        packets: Iterable[DemuxedPacket],
        *,
        has_muxed_sound: bool = False,
    ) -> None:
        """The first demuxer gives the picture, and also sound if `has_muxed_sound`."""
        self.missing_programs: dict[int | None, str] = {}
        self.timing = demuxers[0].timing
        self._demuxers, self._packets = demuxers, packets
        layouts = [demuxer.layouts[None] for demuxer in demuxers]
        has_muxed_sound |= len(layouts) == 1 or not layouts[0].picture
        sound_layouts = layouts if has_muxed_sound else layouts[1:]
        sounds = tuple(track for each in sound_layouts for track in each.sounds)[:MAX_SOUND_TRACKS]
        for number, track in enumerate(sounds):
            track.number = number
        self._layout = replace(layouts[0], sounds=sounds)

    def list_programmes(self) -> list[Programme]:
        found = (programme for demuxer in self._demuxers for programme in demuxer.list_programmes())
        return [Programme(None, "", tuple(track for each in found for track in each.tracks))]

    def select_programs(self, programs: Sequence[int | None]) -> None:
        self.missing_programs = {
            each: f"there is no program {each}; it lists no programmes" for each in programs if each
        }

    def __iter__(self) -> Iterator[DemuxedPacket]:
        layout = self._layout
        used = (each for each in self._packets if each.track in layout.tracks)
        for serial, packet in enumerate(used):
            packet.layout, packet.serial = layout, serial
            yield packet

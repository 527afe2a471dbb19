"""Meet a `DecodePlan` while decoding as few frames as the stream allows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from operator import attrgetter

import av

from monitor.ingest.decode.b_frame_probe import BFrameProbe
from monitor.ingest.decode.cursor import DecodeCursor, DecoderFactory
from monitor.ingest.decode.cut_detector import CutDetector
from monitor.ingest.decode.packet_buffer import SPACING_TOLERANCE, CodedFrame, PacketBuffer
from monitor.ingest.decode.thumbnails import make_detail, make_thumbnail
from monitor.ingest.demux.tracks import DemuxedPacket, PictureTrack
from monitor.media import SPARSE_SPACING_SECONDS, DecodePlan, DecodeRange, Detail, Picture
from monitor.times import StreamTime

_MAX_DETAIL_AGE_SECONDS = 6.0
"""Bounds how many full frames one batch of past pictures references."""
_KEY_FRAME_TIMEOUT_SECONDS, _OUTPUT_TIMEOUT_SECONDS = 3.0, 6.0
_GRADUAL_REFRESH_TTL_SECONDS = 300.0
_UNCOMPRESSED_CODECS = ("rawvideo", "v210")
_END_OF_TIME = StreamTime(math.inf)


class PictureDecoder:
    def __init__(
        self,
        track: PictureTrack,
        plan: DecodePlan,
        *,
        max_bytes: int,
        hwaccel: str | None = None,
        on_frame: Callable[[CodedFrame, av.VideoFrame], None] | None = None,
    ) -> None:
        self.decoded_count = 0
        self.failing_since: StreamTime | None = None
        self.key_interval = math.inf
        self.cut_time = StreamTime(-math.inf)
        """Of the latest scene cut that has no key frame."""
        self._track, self._plan, self._on_frame = track, plan, on_frame
        self._cut_detector = CutDetector()
        self._packets = packets = PacketBuffer(max_bytes)
        self._factory = factory = DecoderFactory(track, hwaccel)
        self._b_frame_probe = BFrameProbe(packets, factory)
        # The second cursor decodes past ranges, so that the first stays at the head of the stream.
        self._cursors = [DecodeCursor(packets, factory, self._store_frame) for _ in range(2)]
        self._anchors: list[CodedFrame] = []
        self._key_time = -math.inf
        self._entries: tuple[int | None, int | None] = (None, None)
        self._gradual_until = -math.inf
        """Until this time, a key frame starts a refresh that is complete only at the next one."""
        self._last_output_time = self._served_until = StreamTime(-math.inf)
        self._due_anchor: CodedFrame | None = None
        self._no_skip_entry = -1
        self._has_spare_frames = False
        self._pending: list[CodedFrame] = []

    @property
    def error_count(self) -> int:
        return self._factory.error_count

    @property
    def newest(self) -> CodedFrame:
        return self._packets[self._packets.end - 1]

    def decode_packet(self, demuxed: DemuxedPacket, time: StreamTime) -> list[Picture]:
        coded = self._buffer_packet(demuxed, time)
        if coded.key and self._has_spare_frames and not self._plan.ranges:
            self._release_decoders()
        if self._track.codec in _UNCOMPRESSED_CODECS or self._track.in_display_order:
            # Raw frames are too large to buffer. Without a PTS, only decoding gives a frame's time.
            self._decode_frames([coded])
            self._packets.release_packet(coded)
        if coded.second_field:
            if any(each.index == coded.index - 1 for each in self._pending):
                self._decode_frames([coded])
        elif coded.anchor:
            if self._due_anchor:
                self._serve_plan(self._due_anchor, complete=True)
            self._anchors = [*self._anchors[-1:], coded]
            self._due_anchor = coded if self._is_due(coded) else None
        if self._due_anchor:
            self._serve_plan(self._due_anchor, complete=False)
        return self._collect_pictures() if self._pending else []

    def apply_plan(self, plan: DecodePlan) -> list[Picture]:
        """Adopt `plan`, and return the past pictures that its new ranges require."""
        new_ranges = [each for each in plan.ranges if each not in self._plan.ranges]
        self._has_spare_frames |= bool(self._plan.ranges)
        self._plan = plan
        selected: set[CodedFrame] = set()
        if len(self._anchors) > 1 and self._served_until == self._anchors[1].time:
            # B-frames that precede the newest anchor in display order may not have arrived yet.
            earlier, newest = self._anchors
            if newest.time - earlier.time > 1.5 * newest.duration and any(
                each.start < newest.time and each.end > earlier.time for each in new_ranges
            ):
                self._served_until, self._due_anchor = earlier.time, newest
                selected.update([earlier] if earlier.entry is not None else [])
        for each in new_ranges:
            if each.start <= self._served_until:
                past = self._clip_range(each, each.start)
                self._packets.select_frames(past, self._served_until, selected)
        self._request_frames(selected)
        for anchor in self._anchors:
            if self._is_due(anchor):
                self._due_anchor = anchor
                self._serve_plan(anchor, complete=anchor is not self._anchors[-1])
        return self._collect_pictures()

    def flush_pictures(self) -> list[Picture]:
        """End of input. Buffered packets remain available to `apply_plan`."""
        if self._anchors:
            last = self._anchors[-1]
            ranges = self._iterate_open_ranges(last.time)
            overdue = any(last.time - each.start > each.spacing_seconds for each in ranges)
            if overdue or self._is_due(last):
                self._serve_plan(last, complete=True)
            self._served_until = last.time
        for cursor in self._cursors:
            cursor.drain_frames()
        return self._collect_pictures()

    def _release_decoders(self) -> None:
        """After a clip, they pool many more frames than key frames alone need."""
        self._has_spare_frames = False
        if (
            self._factory.is_standard_definition
            and self._plan.spacing_seconds > SPARSE_SPACING_SECONDS
        ):
            for cursor in self._cursors:
                cursor.release_decoder()

    def _buffer_packet(self, demuxed: DemuxedPacket, time: StreamTime) -> CodedFrame:
        index, packet, track = self._packets.end, demuxed.packet, self._track
        before, duration = self.newest if index else None, demuxed.duration
        if before and not before.second_field and track.is_field_pair(before.time, time, duration):
            coded = replace(before, index=index, packet=packet, key=False, second_field=True)
            coded.luma, coded.load_detail, coded.selected = None, None, False
        else:
            anchor = not self._anchors or time > self._anchors[-1].time
            duration = track.frame_seconds if track.is_field(duration) else duration
            coded = CodedFrame(index, packet, time, duration, packet.is_keyframe, anchor, index)
            coded.entry = self._assign_entry_point(coded)
            if coded.key:
                self._cut_detector.add_key_frame(packet.size, self.key_interval)
            elif anchor and self._cut_detector.detect_cut(packet.size):
                coded.is_cut, self.cut_time = True, time
            if not anchor and self._factory.has_reference_b_frames:
                # FFmpeg invents a frame for each skipped reference, and B-frames predict from it.
                coded.unbroken_from = coded.entry or 0
        self._packets.append(coded)
        return coded

    def _assign_entry_point(self, coded: CodedFrame) -> int | None:
        if coded.key:
            self.key_interval, self._key_time = coded.time - self._key_time, coded.time
            self._entries = (self._entries[1], coded.index)
        elif self._entries[1] is None and self._packets.seconds > _KEY_FRAME_TIMEOUT_SECONDS:
            # Some streams never flag a key frame.
            self._entries = (None, self._packets.first)
        previous, latest = self._entries
        if coded.time < self._gradual_until and previous is not None:
            coded.key = False
            return previous
        return previous if coded.time < self._key_time else latest

    def _has_undecodable_key(self, coded: CodedFrame) -> bool:
        if coded.entry is None or coded.entry < self._packets.first:
            return False
        key = self._packets[coded.entry]
        return key.key and key.luma is None and bool(key.packet and not key.packet.is_corrupt)

    def _enable_gradual_refresh(self, missed: CodedFrame) -> None:
        """An undamaged key frame gave no picture: decode from one key frame earlier, and retry."""
        self._gradual_until = missed.time + _GRADUAL_REFRESH_TTL_SECONDS
        self._served_until = min(self._last_output_time, missed.time - missed.duration)
        previous = latest = None
        for coded in self._packets.get_frames_from(self._packets.first):
            if coded.key:
                previous, latest = latest, coded.index
            if previous is not None:
                coded.entry, coded.key, coded.failed = previous, False, False
                coded.selected &= coded.luma is not None

    def _iterate_open_ranges(self, end: StreamTime) -> Iterator[DecodeRange]:
        """The plan's ranges that overlap `_served_until` to `end`, clipped at the start."""
        plan, start = self._plan, self._served_until
        spacing = plan.spacing_seconds
        if not self._factory.is_standard_definition:
            spacing = min(spacing, plan.prompt_spacing_seconds)
        if spacing < math.inf:
            yield DecodeRange(start, _END_OF_TIME, spacing)
        for each in plan.ranges:
            if each.start <= end and each.end > start:
                yield self._clip_range(each, start)

    def _clip_range(self, decode_range: DecodeRange, start: StreamTime) -> DecodeRange:
        key_gap_seconds = decode_range.key_gap_seconds * self._factory.is_standard_definition
        start, spacing = max(decode_range.start, start), decode_range.spacing_seconds
        return DecodeRange(start, decode_range.end, spacing, key_gap_seconds)

    def _is_due(self, anchor: CodedFrame) -> bool:
        """Whether waiting for the next frame as cheap as this one would exceed a spacing."""
        if anchor.entry is None or anchor.time <= self._served_until:
            return False
        if anchor.key and anchor.time - self._served_until + self.key_interval > max(
            self._plan.prompt_spacing_seconds, SPARSE_SPACING_SECONDS
        ):
            return True
        stride = self._anchors[-1].time - self._anchors[0].time
        for each in self._iterate_open_ranges(anchor.time):
            elapsed, spacing = anchor.time - each.start, each.spacing_seconds * SPACING_TOLERANCE
            if each.is_dense:
                due = elapsed + stride > spacing
            elif anchor.key:
                due = elapsed + self.key_interval > spacing
            else:
                is_key_overdue = anchor.time - self._key_time > _KEY_FRAME_TIMEOUT_SECONDS
                due = is_key_overdue and elapsed > max(spacing, _KEY_FRAME_TIMEOUT_SECONDS)
            if due or anchor.time >= each.end:
                return True
        return False

    def _serve_plan(self, anchor: CodedFrame, *, complete: bool) -> None:
        """Meet the plan up to the anchor, unless required B-frames have not arrived."""
        selected, unfilled = {anchor}, -math.inf
        for each in self._iterate_open_ranges(anchor.time):
            unfilled = max(unfilled, self._packets.select_frames(each, anchor.time, selected))
        if complete or len(self._anchors) < 2 or unfilled <= self._anchors[0].time:
            self._served_until, self._due_anchor = anchor.time, None
            self._request_frames(selected)

    def _request_frames(self, selected: set[CodedFrame]) -> None:
        new_frames = [coded for coded in selected if not coded.selected]
        new_frames.sort(key=attrgetter("index"))
        for coded in new_frames:
            coded.selected = True
        self._pending += new_frames
        self._decode_frames([coded for coded in new_frames if coded.luma is None and coded.packet])

    def _decode_frames(self, targets: list[CodedFrame]) -> None:
        # In an open GOP, B-frames that follow a key frame need the GOP before it.
        entries = _compute_suffix_minima([coded.entry or 0 for coded in targets])
        unbroken = _compute_suffix_minima([coded.unbroken_from for coded in targets])
        cursor = None
        for coded, entry, skip_before in zip(targets, entries, unbroken, strict=True):
            if coded.luma is not None or coded.index < self._packets.first:
                continue
            if coded.selected and not coded.key:
                self._b_frame_probe.count_frame(entry)
            cursor = self._select_cursor(coded, entry)
            skips = self._b_frame_probe.can_skip and entry != self._no_skip_entry
            cursor.advance_to(coded, skip_before if skips else 0)
        if cursor and not self._factory.is_low_delay:
            last = max(targets, key=attrgetter("time"))
            ranges = self._iterate_open_ranges(_END_OF_TIME)
            is_sparse = all(each.spacing_seconds > SPARSE_SPACING_SECONDS for each in ranges)
            is_isolated = last.time < self._served_until or (last.key and is_sparse)
            if last.luma is None and last.selected and is_isolated:
                cursor.drain_frames()

    def _select_cursor(self, coded: CodedFrame, entry: int) -> DecodeCursor:
        behind, ahead = sorted(self._cursors, key=attrgetter("position"))
        for cursor in (ahead, behind):
            if cursor.can_reach(coded, entry):
                return cursor
        cursor = behind if ahead.position > max(coded.index, behind.position) else ahead
        if cursor.start == entry < cursor.position <= coded.index:
            # It skipped a required B-frame. Stop skipping in this GOP, to restart only once.
            self._no_skip_entry = entry
        cursor.restart_at(entry)
        return cursor

    def _store_frame(self, coded: CodedFrame, frame: av.VideoFrame) -> None:
        self.decoded_count += 1
        if coded.luma is None:
            turns = self._track.get_quarter_turns(frame)
            coded.luma = make_thumbnail(frame, turns)
            if self._factory.get_lowres_shift():
                coded.load_detail = (
                    cache(partial(self._decode_detail, coded, turns)) if coded.key else None
                )
            elif coded.selected and self.newest.time - coded.time < _MAX_DETAIL_AGE_SECONDS:
                coded.load_detail = cache(partial(make_detail, frame, turns))
            if self._on_frame:
                self._on_frame(coded, frame)

    def _decode_detail(self, key: CodedFrame, turns: int) -> Detail | None:
        indices = range(max(key.index, self._packets.first), min(key.index + 2, self._packets.end))
        fields = (each for each in map(self._packets.__getitem__, indices) if each.time == key.time)
        frame = self._factory.decode_keyframe([each.packet for each in fields if each.packet])
        return frame and make_detail(frame, turns)

    def _collect_pictures(self) -> list[Picture]:
        pictures, pending, missed, newest = [], [], [], self.newest
        timeout_seconds = -math.inf if self._factory.is_low_delay else _OUTPUT_TIMEOUT_SECONDS
        for coded in self._pending:
            if coded.luma is not None:
                pictures.append(Picture(coded.time, coded.duration, coded.luma, coded.load_detail))
                coded.load_detail = None
                self.failing_since = None
                self._last_output_time = max(self._last_output_time, coded.time)
            elif coded is newest or newest.time - coded.time < timeout_seconds:
                pending.append(coded)
            else:
                coded.failed = True
                missed.append(coded)
                self.failing_since = self.failing_since or coded.time
        self._pending = pending
        if first := next(filter(self._has_undecodable_key, missed), None):
            self._enable_gradual_refresh(first)
        return sorted(pictures, key=attrgetter("time"))


def _compute_suffix_minima(values: list[int]) -> list[int]:
    return list(accumulate(reversed(values), min))[::-1]

"""Scan one chunk of a recording, and merge the results of consecutive chunks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from monitor.airings import Engine, Finding, Verdict
from monitor.archive import Block, Recorder, clip_spans
from monitor.event_builder import add_loudness
from monitor.ingest import (
    ChannelDecoder,
    CueSection,
    DemuxedPacket,
    LoudnessMeter,
    Recording,
    Timeline,
    pop_cue_sections,
)
from monitor.loudness import LoudnessSeries
from monitor.media import DecodePlan, Gap, Media, Picture, Sound
from monitor.scanning.dead_air import DeadAir, DeadAirTracker
from monitor.span import Span
from monitor.times import StreamTime
from monitor.watchlist import Manifest, open_catalogue

_PACKET_BUFFER_BYTES = 400_000_000
_PRE_ROLL_SECONDS, _POST_ROLL_SECONDS = 15.0, 10.0
"""A chunk is trusted after its pre-roll: by then it has a key frame, and the engine has settled."""
_EDGE_SECONDS = 1.0
_PROGRESS_INTERVAL_PACKETS = 500
_ARCHIVE_SPACING_SECONDS = 0.2
_ARCHIVE_DELAY_SECONDS = 65.0
"""The engine can request pictures for as long as their packets are buffered."""


@dataclass(frozen=True)
class Chunk:
    recording: Recording
    start_fraction: float = 0.0
    end_fraction: float = math.inf

    @property
    def path(self) -> Path:
        return self.recording.path


@dataclass(frozen=True)
class ChunkResult:
    """On the chunk's own timeline. Its `end` is the same packet as the next chunk's `start`."""

    verdicts: list[Verdict]
    start: float
    end: float
    read_until: float
    blocks: list[Block]
    loudness: LoudnessSeries
    cues: list[CueSection]
    dead_air: DeadAir


def compute_overlap(manifest: Manifest) -> float:
    """Return the seconds that a chunk reads into the next, to finish its last airing."""
    longest_seconds = max((clip.seconds for clip in manifest.clips.values()), default=0.0)
    return _PRE_ROLL_SECONDS + 1.1 * longest_seconds + _POST_ROLL_SECONDS


def scan_chunk(
    manifest: Manifest,
    chunk: Chunk,
    on_progress: Callable[[float], None] = lambda _: None,
    *,
    record: bool = False,
) -> ChunkResult:
    recording, overlap_seconds = chunk.recording, compute_overlap(manifest)
    engine = Engine(open_catalogue(manifest), buffer_seconds=2 * overlap_seconds + 300, live=False)
    timeline = Timeline(origin=None if chunk.start_fraction else recording.origin)
    start, end = math.inf if chunk.start_fraction else 0.0, math.inf
    meter, cues = LoudnessMeter(history_seconds=math.inf), list[CueSection]()
    recorder, blocks = Recorder(engine.buffer, _ARCHIVE_DELAY_SECONDS, meter), list[Block]()
    is_split = chunk.start_fraction > 0 or chunk.end_fraction < 1

    def read_packets() -> Iterator[DemuxedPacket]:
        nonlocal start, end
        for count, packet in enumerate(recording.read_packets(chunk.start_fraction)):
            yield packet
            if timeline.end > end + overlap_seconds:
                return
            if count % _PROGRESS_INTERVAL_PACKETS == 0:
                on_progress(recording.get_fraction(packet))
            if record:
                blocks.extend(recorder.seal_blocks())
                cues.extend(pop_cue_sections(packet.layout, *timeline.anchor))
            if is_split and (time := timeline.get_assigned_time(packet)) is not None:
                fraction = recording.get_fraction(packet)
                start = time if start == math.inf and fraction >= chunk.start_fraction else start
                end = time if end == math.inf and fraction >= chunk.end_fraction else end

    max_spacing_seconds = _ARCHIVE_SPACING_SECONDS if record else math.inf
    tracker = DeadAirTracker(has_picture=recording.has_picture, has_sound=recording.has_sound)

    def record_media(media: Sequence[Media]) -> list[Gap]:
        for item in media:
            if isinstance(item, Picture):
                recorder.process_picture(item)
        return tracker.process_media(media)

    findings = _feed_packets(
        read_packets(),
        timeline,
        engine,
        max_spacing_seconds,
        meter,
        record_media if record else None,
    )
    blocks += recorder.flush_blocks() if record else []
    on_progress(1.0)
    verdicts = [each for each in findings if isinstance(each, Verdict)]
    return ChunkResult(
        verdicts, start, end, timeline.end, blocks, meter.read_series(), cues, tracker.list_spans()
    )


record_chunk = partial(scan_chunk, record=True)
"""Also return the chunk's air as archive blocks."""


def merge_chunks(results: Sequence[ChunkResult], manifest: Manifest) -> list[Verdict]:
    """Take each airing from the chunk in which it starts."""
    airings: list[Verdict] = []
    for result, shift, (start, end) in _align_chunks(results):
        earlier = [airing for airing in airings if airing.end > start - _EDGE_SECONDS]
        for verdict in result.verdicts:
            # A forgiven edge must not reach outside the recording.
            last = min(verdict.end, StreamTime(round(result.read_until, 3))) + shift
            moved = replace(verdict, start=max(verdict.start + shift, StreamTime(0)), end=last)
            is_owned = start - _EDGE_SECONDS <= moved.start < end + _EDGE_SECONDS
            if is_owned and not any(_is_duplicate(each, moved, manifest) for each in earlier):
                airings.append(moved)
    airings.sort(key=lambda airing: (airing.start, airing.clip))
    series = LoudnessSeries.concatenate(
        result.loudness.shift_by(shift).select_span(*owned)
        for result, shift, owned in _align_chunks(results)
    )
    spans = [Span(airing.start, airing.end) for airing in airings]
    return [
        add_loudness(replace(airing, serial=serial), series, spans)
        for serial, airing in enumerate(airings, 1)
    ]


def merge_cues(results: Sequence[ChunkResult]) -> list[CueSection]:
    return [
        cue._replace(time=cue.time + shift)
        for result, shift, owned in _align_chunks(results)
        for cue in result.cues
        if owned.start <= cue.time + shift < owned.end
    ]


def merge_dead_air(results: Sequence[ChunkResult]) -> DeadAir:
    merged = DeadAir([], [])
    for result, shift, _ in _align_chunks(results):
        for spans, own in zip(merged, result.dead_air, strict=True):
            spans += [Span(start + shift, end + shift) for start, end in own]
    return merged


def merge_blocks(results: Sequence[ChunkResult]) -> list[Block]:
    return [
        replace(block, span=span)
        for result, shift, owned in _align_chunks(results)
        for block in (each.shift_by(shift) for each in result.blocks)
        for span in clip_spans([block.span], owned)
    ]


def _align_chunks(results: Sequence[ChunkResult]) -> Iterator[tuple[ChunkResult, float, Span]]:
    """Yield each chunk, its shift to the recording's timeline, and the span that it owns there."""
    boundary, start = 0.0, -math.inf
    for result in results:
        if math.inf in (boundary, result.start):
            return
        shift = boundary - result.start
        boundary = result.end + shift
        yield result, shift, Span(start, boundary + _PRE_ROLL_SECONDS)
        start = boundary + _PRE_ROLL_SECONDS


def _is_duplicate(left: Verdict, right: Verdict, manifest: Manifest) -> bool:
    same_track = manifest.clips[left.clip].has_picture == manifest.clips[right.clip].has_picture
    return same_track and Span(left.start, left.end).is_same_air(Span(right.start, right.end))


def feed_recording(path: Path, engine: Engine, program: int | None = None) -> list[Finding]:
    """Feed the whole recording, timed from its first picture, and flush the engine."""
    recording = Recording.open(path, program)
    return _feed_packets(recording.read_packets(), Timeline(origin=recording.origin), engine)


def sample_recording(path: Path, spacing: float) -> Iterator[Picture | Sound]:
    """Yield all sound, and a picture at least every `spacing` seconds."""
    recording = Recording.open(path)
    timeline = Timeline(origin=recording.origin)
    decoder = ChannelDecoder(DecodePlan(spacing), timeline, max_buffered_bytes=_PACKET_BUFFER_BYTES)
    for packet in recording.read_packets():
        yield from (item for item in decoder.decode_packet(packet) if not isinstance(item, Gap))


def measure_duration(path: Path, program: int | None = None) -> float:
    """Return the length of the timeline that airings refer to, without decoding."""
    recording = Recording.open(path, program)
    timeline = Timeline(origin=recording.origin)
    for packet in recording.read_packets():
        timeline.assign_times(packet)
    return timeline.end


def _feed_packets(
    packets: Iterator[DemuxedPacket],
    timeline: Timeline,
    engine: Engine,
    max_spacing_seconds: float = math.inf,
    meter: LoudnessMeter | None = None,
    on_media: Callable[[Sequence[Media]], list[Gap]] | None = None,
) -> list[Finding]:
    """The gaps that `on_media` returns precede the media."""
    decoder = ChannelDecoder(
        engine.plan,
        timeline,
        max_buffered_bytes=_PACKET_BUFFER_BYTES,
        max_spacing_seconds=max_spacing_seconds,
        meter=meter,
    )
    findings: list[Finding] = []
    for packet in packets:
        if media := decoder.decode_packet(packet):
            gaps = on_media(media) if on_media else []
            findings += decoder.feed_consumer([*gaps, *media], engine)
    return findings + decoder.feed_consumer(decoder.flush_media(), engine) + engine.flush_results()

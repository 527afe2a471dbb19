"""Decode every frame of a file, at full quality."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av

from monitor.errors import UserError
from monitor.ingest.decode import thumbnails
from monitor.ingest.decode.sound_decoder import SoundDecoder
from monitor.ingest.decode.thumbnails import ColourPicture, convert_to_rgb
from monitor.ingest.demux.tracks import Packet, PictureTrack, SoundTrack
from monitor.ingest.recordings.recording import Recording
from monitor.ingest.recordings.track_mix import TrackMix, read_track_mix
from monitor.ingest.recordings.truncation import reject_truncated
from monitor.ingest.timeline import TimedPacket, Timeline
from monitor.media import Picture, Sound
from monitor.times import StreamTime

MAX_CLIP_SECONDS = 30 * 60
_ROUNDING_SECONDS = 1e-3
_MICROSECONDS_PER_SECOND = 1_000_000


class Frame(NamedTuple):
    time: StreamTime
    duration: float
    image: av.VideoFrame
    track: PictureTrack


@dataclass(frozen=True, slots=True)
class Master:
    """A file that is complete, and short enough to be a clip."""

    recording: Recording
    mix: TrackMix | None
    """Of a multitrack file. Otherwise the sound is the first stream."""

    @staticmethod
    def open(path: Path, tracks: Sequence[int] = ()) -> Master:
        recording = Recording.open(path)
        # The duration that a byte stream states is wrong after a timestamp jump.
        times = (timed.time for timed in read_timed_packets(recording))
        for time in times if recording.is_byte_stream else [recording.duration_seconds]:
            _check_length(path, time)
        try:
            reject_truncated(recording)
            return Master(recording, read_track_mix(recording, tracks))
        except av.FFmpegError as error:
            raise UserError(f"{path}: cannot read: {error.strerror}") from error

    def read_media(self) -> Iterator[Picture | Sound]:
        """Every picture and the sound, timed from the first picture or sample."""
        frames = FrameDecoder()
        sound: tuple[SoundTrack, SoundDecoder] | None = None
        for timed in read_timed_packets(self.recording):
            track = timed.demuxed.track
            _check_length(self.recording.path, timed.time)
            if isinstance(track, PictureTrack):
                yield from map(_convert_frame, frames.decode_packet(timed))
            elif isinstance(track, SoundTrack) and track.number == 0 and not self.mix:
                if sound is None or sound[0] is not track:
                    yield from sound[1].flush_samples() if sound else ()
                    sound = track, SoundDecoder(track, not_before=StreamTime(0))
                yield from sound[1].decode_packet(timed.demuxed.packet, timed.time)
        yield from map(_convert_frame, frames.flush_frames())
        yield from sound[1].flush_samples() if sound else ()
        yield from [self.mix.sound] if self.mix else ()


def read_clip(path: Path) -> Iterator[Picture | Sound]:
    return Master.open(path).read_media()


def _check_length(path: Path, seconds: float) -> None:
    if seconds > MAX_CLIP_SECONDS + 1:
        raise UserError(f"{path}: a clip may last at most {MAX_CLIP_SECONDS // 60} minutes")


def read_colour_pictures(
    path: Path, spacing: float = 0.0, size: tuple[int, int | None] = (192, 192)
) -> Iterator[ColourPicture]:
    """The first frame at or after each multiple of `spacing`. Height None keeps the aspect."""
    recording = Recording.open(path)
    if not recording.has_picture:
        raise UserError(f"{path}: it has no picture")
    next_time = 0.0
    for frame in read_frames(recording):
        if (time := frame.time + _ROUNDING_SECONDS) >= next_time:
            next_time = spacing and (math.floor(time / spacing) + 1) * spacing
            rgb = convert_to_rgb(frame.image, *size, frame.track)
            yield ColourPicture(frame.time, frame.duration, rgb)


def render_still(path: Path, time: float, width: int = 480) -> bytes | None:
    """A JPEG of the frame that shows at `time`, or of the last. None where there is no picture."""
    recording, current = Recording.open(path), None
    for frame in read_frames(recording, time) if recording.has_picture else ():
        if current and frame.time > time + _ROUNDING_SECONDS:
            break
        current = frame
    return current and thumbnails.encode_jpeg(
        convert_to_rgb(current.image, width, None, current.track)
    )


def read_frames(recording: Recording, start: float = 0.0) -> Iterator[Frame]:
    frames = FrameDecoder()
    for timed in read_timed_packets(recording, start):
        if isinstance(timed.demuxed.track, PictureTrack):
            yield from frames.decode_packet(timed)
    yield from frames.flush_frames()


def read_timed_packets(recording: Recording, start: float = 0.0) -> Iterator[TimedPacket]:
    """From the second key frame before `start`: the sound of a moment can precede its picture."""
    timeline = Timeline(origin=recording.origin)
    groups: deque[list[TimedPacket]] = deque([[]], maxlen=2)
    for demuxed in recording.read_packets():
        for timed in timeline.assign_times(demuxed):
            if not groups:
                yield timed
                continue
            is_primary = timed.demuxed.track is timed.demuxed.layout.primary_track
            is_earlier_keyframe = (
                is_primary and timed.demuxed.packet.is_keyframe and timed.time <= start
            )
            if is_earlier_keyframe and groups[-1] and timed.time - groups[-1][0].time > 1:
                groups.append([])
            groups[-1].append(timed)
            if is_primary and timed.time >= start:
                yield from (earlier for group in groups for earlier in group)
                groups.clear()
    yield from (earlier for group in groups for earlier in group)


class FrameDecoder:
    """Delays each frame until the next one, whose time gives its duration."""

    def __init__(self) -> None:
        self._track: PictureTrack | None = None
        self._decoder: av.VideoCodecContext | None = None
        self._times: deque[float] = deque()
        self._pending_frame: Frame | None = None

    def decode_packet(self, timed: TimedPacket) -> list[Frame]:
        track, packet, frames = timed.demuxed.track, timed.demuxed.packet, []
        if track is not self._track and isinstance(track, PictureTrack):
            frames = self._decode_frames(None)
            self._track, self._decoder = track, track.create_decoder()
        if self._track and self._track.in_display_order:
            self._times.append(timed.time)
        packet.pts = round(timed.time * _MICROSECONDS_PER_SECOND)
        return frames + self._decode_frames(packet)

    def flush_frames(self) -> list[Frame]:
        frames = self._decode_frames(None)
        return [*frames, self._pending_frame] if self._pending_frame else frames

    def _decode_frames(self, packet: Packet | None) -> list[Frame]:
        if not (self._track and self._decoder):
            return []
        try:
            images = self._decoder.decode(packet)
        except av.FFmpegError:
            return []
        frames = []
        for image in images:
            pts_seconds = (image.pts or 0) / _MICROSECONDS_PER_SECOND
            time = self._times.popleft() if self._times else pts_seconds
            pending, duration = self._pending_frame, self._track.frame_seconds
            if time < -_ROUNDING_SECONDS or (pending and time <= pending.time):
                continue
            if pending:
                step = time - pending.time
                duration = duration if abs(step - duration) < 1.1 * _ROUNDING_SECONDS else step
                frames.append(pending._replace(duration=duration))
            duration = min(duration, self._track.frame_seconds)
            self._pending_frame = Frame(StreamTime(max(time, 0.0)), duration, image, self._track)
        return frames


def _convert_frame(frame: Frame) -> Picture:
    turns = frame.track.get_quarter_turns(frame.image)
    luma = thumbnails.make_thumbnail(frame.image, turns)
    load_detail = partial(thumbnails.make_detail, frame.image, turns)
    return Picture(frame.time, frame.duration, luma, load_detail)

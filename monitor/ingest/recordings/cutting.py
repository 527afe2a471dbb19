"""Cut a time range out of a recording, frame-accurately."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from fractions import Fraction
from itertools import chain
from pathlib import Path

from monitor.errors import UserError
from monitor.ingest.demux.tracks import PictureTrack, SoundTrack
from monitor.ingest.recordings.clips import Frame, FrameDecoder, read_timed_packets
from monitor.ingest.recordings.encoding import (
    INTERLEAVE_SECONDS,
    SoundWriter,
    configure_encoder,
    encode_frame,
    open_mp4_writer,
)
from monitor.ingest.recordings.recording import Recording
from monitor.ingest.recordings.spool import Spool
from monitor.ingest.timeline import TimedPacket
from monitor.span import Span

_MAX_WIDTH = 1280
_MAX_GOP_SECONDS = 15.0
_SPOOL_BYTES = 500_000_000


def cut_clip(
    recording: Path, start: float, end: float, target: Path, program: int | None = None
) -> None:
    """Encode the range as H.264 and AAC in an MP4 file. Times are as `scan` gives them."""
    sounds: list[TimedPacket] = []
    source = Recording.open(recording, program)
    frames = _decode_range(source, start, end, sounds)
    first = next(frames, None)
    if first is None and not any(timed.time >= start for timed in sounds):
        raise UserError(f"{recording}: nothing can be decoded from {start:.2f} to {end:.2f} s")
    with open_mp4_writer(target) as output:
        sound = None
        if first:
            rate = Fraction(1 / first.track.frame_seconds).limit_denominator(1001)
            video = output.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"})
            configure_encoder(video.codec_context, first.track, first.image, _MAX_WIDTH)
            if turns := first.track.get_quarter_turns(first.image):
                video.set_display_rotation(90 * turns)
            start, end = first.time, first.time + end - start
        if source.has_sound:
            sound = SoundWriter(output, end - start)

        def write_sound() -> None:
            for demuxed, time, _ in sounds:
                if sound and isinstance(demuxed.track, SoundTrack):
                    sound.write_packet(demuxed.track.decoder, demuxed.packet, time - start)
            sounds.clear()

        if first:
            for frame in chain([first], frames):
                for packet in encode_frame(video.codec_context, frame.image, frame.time - start):
                    packet.stream = video
                    output.mux(packet)
                write_sound()
            output.mux(video.encode(None))
        write_sound()
        if sound:
            sound.close()


def spool_ranges(recording: Recording, ranges: Sequence[Span], directory: Path) -> Iterator[Spool]:
    """Read once, and yield a spool that holds each range in turn. `ranges` are sorted by end."""
    packets = read_timed_packets(recording)
    with closing(Spool(directory / "spool", _SPOOL_BYTES)) as spool:
        for index, (_, end) in enumerate(ranges):
            start = min(each.start for each in ranges[index:]) - _MAX_GOP_SECONDS
            for timed in packets:
                if timed.time >= start:
                    spool.write_packet(timed)
                if timed.time > end + INTERLEAVE_SECONDS:
                    break
            yield spool


def _decode_range(
    recording: Recording, start: float, end: float, sounds: list[TimedPacket]
) -> Iterator[Frame]:
    """Yield the range's frames, and append the packets of its first sound track to `sounds`."""
    decoder = FrameDecoder()

    def select_frames(frames: list[Frame]) -> list[Frame]:
        return [frame for frame in frames if start <= frame.time + frame.duration / 2 < end]

    for timed in read_timed_packets(recording, start):
        track = timed.demuxed.track
        if timed.time > end + INTERLEAVE_SECONDS:
            break
        if isinstance(track, PictureTrack):
            yield from select_frames(decoder.decode_packet(timed))
        elif isinstance(track, SoundTrack) and track.number == 0 and timed.time > start - 1:
            sounds.append(timed)
    yield from select_frames(decoder.flush_frames())

"""A channel's recent packets on disk, within a quota."""

import shutil
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import av

from monitor.disk import is_disk_low
from monitor.errors import UserError
from monitor.ingest.demux.tracks import Packet, PictureTrack, TrackLayout
from monitor.ingest.recordings.encoding import INTERLEAVE_SECONDS, configure_encoder, encode_frame
from monitor.ingest.recordings.excerpts import (
    EVICTED_MESSAGE,
    SpoolSegment,
    write_excerpt,
    write_record,
)
from monitor.ingest.timeline import TimedPacket
from monitor.times import StreamTime

_SEGMENT_SECONDS = 10.0
_MIN_SEGMENT_COUNT = 8
_ENCODED_WIDTH = 640


class Spool:
    """One thread writes, and any thread may export. The oldest segments are evicted first."""

    def __init__(self, directory: Path, quota_bytes: int) -> None:
        shutil.rmtree(directory, ignore_errors=True)
        self._directory, self._quota_bytes = directory, quota_bytes
        self._segments: deque[SpoolSegment] = deque()
        self._size_bytes = self._segment_count = 0
        self._file: BinaryIO | None = None
        self._lock = threading.Lock()
        self._encoder: _RawVideoEncoder | None = None

    def write_packet(self, timed_packet: TimedPacket) -> None:
        demuxed, time, _ = timed_packet
        layout, track, packets = demuxed.layout, demuxed.track, [demuxed.packet]
        if isinstance(track, PictureTrack) and track.template is None:
            if self._encoder is None or self._encoder.track is not track:
                self._encoder = _RawVideoEncoder(track)
            packets = self._encoder.encode_packet(demuxed.packet, time)
        with self._lock:
            try:
                for packet in packets:
                    if track is layout.primary_track and packet.is_keyframe:
                        self._rotate_segment(layout, time)
                    if self._file and self._segments[-1].layout is layout:
                        index = layout.tracks.index(track)
                        size = write_record(self._file, index, packet, time, demuxed.duration)
                        self._account_record(size, time + demuxed.duration)
            except OSError:
                # A full disk must not stop monitoring. Retry at the next key frame.
                self._close_file()

    def require_packets(self, start: StreamTime) -> None:
        """Raise `UserError` if the packets at `start` were evicted."""
        with self._lock:
            if not any(each.start - 0.5 <= start <= each.end + 0.5 for each in self._segments):
                raise UserError(EVICTED_MESSAGE)

    def export_range(self, start: StreamTime, end: StreamTime, target: Path) -> StreamTime:
        """Remux the range to MP4, from the preceding key frame, and return that frame's time."""
        limit = end + INTERLEAVE_SECONDS
        with self._lock:
            with suppress(OSError):
                if self._file:
                    self._file.flush()
            segments = [each for each in self._segments if start < each.end and each.start < limit]
        if not segments:
            raise UserError(EVICTED_MESSAGE)
        # An MP4 track has one codec: use the one in the middle of the range.
        middle = (start + end) / 2
        central = min(segments, key=lambda each: max(each.start - middle, middle - each.end))
        codecs = _get_codec_signature(central.layout)
        compatible = [each for each in segments if _get_codec_signature(each.layout) == codecs]
        return write_excerpt(compatible, start, end, target)

    def close(self) -> None:
        with self._lock:
            self._close_file()
            self._segments.clear()
        shutil.rmtree(self._directory, ignore_errors=True)

    def _rotate_segment(self, layout: TrackLayout, time: StreamTime) -> None:
        last = self._segments[-1] if self._file else None
        has_room = last and last.size < self._quota_bytes / _MIN_SEGMENT_COUNT
        if last and has_room and last.layout is layout and time - last.start < _SEGMENT_SECONDS:
            return
        self._close_file()
        self._segment_count += 1
        self._directory.mkdir(parents=True, exist_ok=True)
        while is_disk_low(self._directory, "spool"):
            if not self._segments:
                return
            self._evict_oldest()
        path = self._directory / f"{self._segment_count}.packets"
        self._file = path.open("wb")
        self._segments.append(SpoolSegment(path, layout, time, time))

    def _account_record(self, size: int, end: StreamTime) -> None:
        newest = self._segments[-1]
        newest.end, newest.size = max(newest.end, end), newest.size + size
        self._size_bytes += size
        while self._size_bytes > self._quota_bytes:
            self._evict_oldest()

    def _evict_oldest(self) -> None:
        oldest = self._segments.popleft()
        if not self._segments:
            self._close_file()
        self._size_bytes -= oldest.size
        oldest.path.unlink(missing_ok=True)

    def _close_file(self) -> None:
        file, self._file = self._file, None
        with suppress(OSError):
            if file:
                file.close()


def _get_codec_signature(layout: TrackLayout) -> list[tuple[str, bytes | None]]:
    return [(track.codec, track.extradata) for track in layout.tracks]


class _RawVideoEncoder:
    """Raw capture is too large to store, so it is spooled as small H.264."""

    def __init__(self, track: PictureTrack) -> None:
        self.track = track
        self._decoder = track.create_decoder()
        self._encoder = av.CodecContext.create("libx264", "w")
        self._encoder.options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "24"}
        self._encoder.gop_size = round(1 / track.frame_seconds)

    def encode_packet(self, packet: Packet, time: StreamTime) -> list[Packet]:
        packets = []
        with suppress(av.FFmpegError):
            for frame in self._decoder.decode(packet):
                if not self._encoder.is_open:
                    configure_encoder(self._encoder, self.track, frame, _ENCODED_WIDTH)
                packets += encode_frame(self._encoder, frame, time)
        return packets

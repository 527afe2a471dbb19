"""Copies of masters and excerpts in codecs that browsers play. The originals are only read."""

import hashlib
import threading
from pathlib import Path

import av

from monitor.ingest import cut_clip
from monitor.span import Span
from monitor.tables import translate_write_errors

MAX_CACHE_BYTES = 500_000_000
WHOLE_FILE = Span(0.0, 86_400.0)


class PreviewCache:
    def __init__(self, directory: Path, max_bytes: int = MAX_CACHE_BYTES) -> None:
        self._directory, self._max_bytes = directory, max_bytes
        self._lock = threading.Lock()  # One encoder at a time, to leave CPU to the channels.

    def get_preview(self, file: Path, span: Span = WHOLE_FILE) -> Path:
        """Return an H.264 and AAC file whose time 0 is `span.start`. It may be `file` itself."""
        if span == WHOLE_FILE and _is_playable(file):
            return file
        status = file.stat()
        key = ascii((file, status.st_size, status.st_mtime_ns, span))
        preview = self._directory / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.mp4"
        if not preview.exists():
            with self._lock, translate_write_errors(self._directory):
                if not preview.exists():
                    self._directory.mkdir(parents=True, exist_ok=True)
                    self._evict_oldest()
                    cut_clip(file, span.start, span.end, preview)
        return preview

    def _evict_oldest(self) -> None:
        statuses = {file: file.stat() for file in self._directory.glob("*.mp4")}
        total_bytes = 0
        for file in sorted(statuses, key=lambda file: statuses[file].st_mtime, reverse=True):
            if (total_bytes := total_bytes + statuses[file].st_size) > self._max_bytes:
                file.unlink(missing_ok=True)


def _is_playable(file: Path) -> bool:
    try:
        with av.open(f"file:{file}", format="mp4") as container:
            streams = container.streams
            pictures = {(each.name, each.codec_context.pix_fmt) for each in streams.video}
            sounds = {each.name for each in streams.audio}
            return pictures <= {("h264", "yuv420p")} and sounds <= {"aac"}
    except av.FFmpegError:
        return False

"""URLs and devices that the FFmpeg inside PyAV reads itself."""

from collections.abc import Iterator
from contextlib import contextmanager

from monitor.ingest.demux.demuxer import Demuxer, open_container
from monitor.ingest.demux.tracks import READ_TIMEOUT_SECONDS
from monitor.ingest.sources.byte_stream import FAST_PROBE_OPTIONS, LIVE_TIMING

_OPEN_TIMEOUT_SECONDS = 5.0


@contextmanager
def open_ffmpeg_input(
    url: str, options: dict[str, str], format: str | None = None
) -> Iterator[Demuxer]:
    timeout = (_OPEN_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS)
    options = {**FAST_PROBE_OPTIONS, **options}
    with open_container(url, options, format=format, timeout=timeout) as container:
        yield Demuxer(container, LIVE_TIMING)

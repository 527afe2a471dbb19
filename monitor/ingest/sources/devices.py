"""V4L2 and ALSA devices, and FIFOs in their place."""

import fcntl
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import av

from monitor.errors import UserError
from monitor.ingest.demux.demuxer import Demuxer
from monitor.ingest.demux.tracks import Packet
from monitor.ingest.sources.capture import Device
from monitor.ingest.sources.ffmpeg_input import open_ffmpeg_input
from monitor.ingest.sources.pipes import open_fifo

ALSA_OPTIONS = ("sample_rate", "channels")
_VIDIOC_STREAMOFF, _V4L2_BUF_TYPE_VIDEO_CAPTURE = 0x40045613, 1
_MIN_SOUND_PACKET_SECONDS = 0.02


def create_v4l2_device(path: Path, options: dict[str, str]) -> Device:
    return Device("the card", lambda _: _open_v4l2(path, options), partial(_stop_streaming, path))


def create_sound_device(name: str, options: dict[str, str]) -> Device:
    if Path(name).is_fifo():
        return Device(name, partial(open_fifo, Path(name)))
    return Device(f"audio {name}", lambda _: _open_alsa(name, options))


@contextmanager
def _open_v4l2(path: Path, options: dict[str, str]) -> Iterator[Demuxer]:
    with open_ffmpeg_input(str(path), options, format="v4l2") as demuxer:
        # Packets point into the driver's buffers, which are few and are unmapped on close.
        demuxer.filter_packets = partial(map, lambda packet: _copy_packets([packet]))
        yield demuxer


@contextmanager
def _open_alsa(name: str, options: dict[str, str]) -> Iterator[Demuxer]:
    # The ALSA library inside PyAV looks for its configuration where it was built.
    os.environ.setdefault("ALSA_CONFIG_DIR", "/usr/share/alsa")
    sample_rate, channel_count = options.get("sample_rate", "48000"), options.get("channels", "2")
    alsa_options = {"sample_rate": sample_rate, "ch_layout": f"{channel_count}c"}
    min_bytes = 2 * int(channel_count) * int(sample_rate) * _MIN_SOUND_PACKET_SECONDS
    try:
        with open_ffmpeg_input(name, alsa_options, format="alsa") as demuxer:
            demuxer.filter_packets = partial(_join_short_packets, min_bytes)
            yield demuxer
    except av.FFmpegError as error:
        parameters = f"sample_rate {sample_rate}, channels {channel_count}"
        raise UserError(f"cannot read audio {name} ({parameters}): {error.strerror}") from error


def _join_short_packets(min_bytes: float, packets: Iterator[Packet]) -> Iterator[Packet]:
    """FFmpeg reads ALSA in the card's shortest period, which can be under a millisecond."""
    batch: list[Packet] = []
    for packet in packets:
        batch.append(packet)
        if len(batch) * packet.size >= min_bytes:
            yield _copy_packets(batch)
            batch = []


def _copy_packets(packets: Sequence[Packet]) -> Packet:
    first, copy = packets[0], av.Packet(b"".join(packets))
    copy.stream, copy.time_base = first.stream, first.time_base
    copy.pts, copy.dts = first.pts, first.dts
    copy.duration = sum(packet.duration or 0 for packet in packets)
    copy.is_keyframe, copy.is_corrupt = first.is_keyframe, first.is_corrupt
    return copy


def _stop_streaming(path: Path) -> None:
    """Make a blocked VIDIOC_DQBUF return. FFmpeg does not expose the descriptor that it opened."""
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if link.samefile(path):
                buffer_type = struct.pack("i", _V4L2_BUF_TYPE_VIDEO_CAPTURE)
                fcntl.ioctl(int(link.name), _VIDIOC_STREAMOFF, buffer_type)

"""H.264 and AAC in MP4, for streams that cannot be remuxed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from numpy.typing import NDArray

from monitor.errors import UserError
from monitor.ingest.decode.thumbnails import rescale_frame
from monitor.ingest.demux.tracks import Packet, PictureTrack

TIME_BASE = Fraction(1, 90_000)
INTERLEAVE_SECONDS = 3.0
_SAMPLE_RATE_HZ = 48_000
_MAX_DRIFT_SAMPLES = 960


@contextmanager
def open_mp4_writer(target: Path) -> Iterator[OutputContainer]:
    """Write to a temporary file and rename it, so that `target` is never partial."""
    partial = target.with_name(f".{target.name}.part")
    try:
        options = {"movflags": "+faststart"}
        with av.open(f"file:{partial}", "w", "mp4", container_options=options) as output:
            yield output
        partial.replace(target)
    except (OSError, av.FFmpegError) as error:
        raise UserError(f"{target}: cannot write: {error.strerror}") from error
    finally:
        with suppress(OSError):
            partial.unlink()


class SoundWriter:
    """Encode a stereo track from time 0 to `seconds`, padding gaps with silence."""

    def __init__(self, output: OutputContainer, seconds: float) -> None:
        self._output, self._total, self._written = output, round(seconds * _SAMPLE_RATE_HZ), 0
        self._stream = output.add_stream("aac", rate=_SAMPLE_RATE_HZ, layout="stereo")
        self._input_format: tuple[str, str, int] | None = None
        self._resampler = av.AudioResampler()

    def write_packet(self, decoder: av.AudioCodecContext, packet: Packet, time: float) -> None:
        with suppress(av.InvalidDataError):
            for frame in decoder.decode(packet):
                input_format = (frame.format.name, frame.layout.name, frame.sample_rate)
                if input_format != self._input_format:
                    self._input_format = input_format
                    self._resampler = av.AudioResampler("fltp", "stereo", _SAMPLE_RATE_HZ)
                frame.pts = None
                for block in self._resampler.resample(frame):
                    self._append_block(block, round(time * _SAMPLE_RATE_HZ))
                time += frame.samples / frame.sample_rate

    def close(self) -> None:
        self._output.mux(self._stream.encode(None))

    def _append_block(self, block: av.AudioFrame, position: int) -> None:
        samples: NDArray[np.float32] = np.asarray(block.to_ndarray(), np.float32)
        drift = min(position, self._total) - self._written
        if abs(drift) > _MAX_DRIFT_SAMPLES or not self._written:
            samples = np.pad(samples, ((0, 0), (max(0, drift), 0)))[:, max(0, -drift) :]
        samples = np.ascontiguousarray(samples[:, : self._total - self._written])
        if samples.size:
            frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout="stereo")
            frame.sample_rate, frame.time_base = _SAMPLE_RATE_HZ, Fraction(1, _SAMPLE_RATE_HZ)
            frame.pts = self._written
            self._written += frame.samples
            self._output.mux(self._stream.encode(frame))


def configure_encoder(
    encoder: av.VideoCodecContext, track: PictureTrack, frame: av.VideoFrame, max_width: int
) -> None:
    """Set square pixels, even dimensions, and a width of at most `max_width`."""
    width = min(frame.width * track.sample_aspect_ratio, max_width)
    height = width * frame.height / (frame.width * track.sample_aspect_ratio)
    encoder.width, encoder.height = 2 * round(width / 2), 2 * round(height / 2)
    encoder.pix_fmt, encoder.time_base, encoder.thread_count = "yuv420p", TIME_BASE, 1


def encode_frame(encoder: av.VideoCodecContext, frame: av.VideoFrame, time: float) -> list[Packet]:
    frame = rescale_frame(frame, encoder.width, encoder.height, "yuv420p")
    frame.pts, frame.time_base, frame.pict_type = round(time / TIME_BASE), TIME_BASE, 0
    return list(encoder.encode(frame))

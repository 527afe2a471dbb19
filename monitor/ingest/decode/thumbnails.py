"""Decoded frames to arrays. Clips and live video share this code path."""

import threading
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from monitor.ingest.demux.tracks import PictureTrack
from monitor.kernels import kernel
from monitor.media import DETAIL_HEIGHT, DETAIL_WIDTH, THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH, Detail
from monitor.times import StreamTime

_FULL_RANGE = 2
_ROWS_PER_CELL = 8
"""A thumbnail row that covers at least twice this many source rows samples only this many."""

# For each layout that can be read in place: bytes between samples, the first one's offset, bits.
_LUMA_LAYOUTS = {
    **dict.fromkeys(("yuv420p", "yuv422p", "yuv444p", "yuv411p", "nv12", "nv21"), (1, 0, 8)),
    **dict.fromkeys(("yuvj420p", "yuvj422p", "yuvj444p"), (1, 0, 8)),
    **dict.fromkeys(("yuv420p10le", "yuv422p10le", "yuv444p10le"), (1, 0, 10)),
    "p010le": (1, 0, 16),
    "yuyv422": (2, 0, 8),
    "uyvy422": (2, 1, 8),
}


@dataclass(frozen=True, slots=True)
class ColourPicture:
    time: StreamTime
    duration: float
    rgb: NDArray[np.uint8]


def make_thumbnail(frame: av.VideoFrame, turns: int = 0) -> NDArray[np.uint8]:
    """The frame's luma, upright and area-averaged, with black at 16 and white at 235."""
    if frame.format.name not in _LUMA_LAYOUTS:
        frame = _convert_to_yuv(frame)
    step, offset, bits = _LUMA_LAYOUTS[frame.format.name]
    plane = frame.planes[0]
    samples = np.frombuffer(memoryview(plane), np.uint8 if bits == 8 else np.uint16)
    x_size, y_size = (THUMBNAIL_WIDTH, THUMBNAIL_HEIGHT)[:: -1 if turns % 2 else 1]
    scale, black = 0.5 ** (bits - 8), 0.0
    if frame.color_range == _FULL_RANGE or frame.format.name.startswith("yuvj"):
        scale, black = scale * 219 / 255, 16.0
    luma = np.empty((y_size, x_size), np.uint8)
    taps = *_compute_taps(frame.height, y_size, True), *_compute_taps(frame.width, x_size, False)
    _average_cells(samples.reshape(frame.height, -1), *taps, step, offset, scale, black, luma)
    return np.ascontiguousarray(np.rot90(luma, turns)) if turns else luma


def make_detail(frame: av.VideoFrame, turns: int = 0) -> Detail:
    width, height = (DETAIL_WIDTH, DETAIL_HEIGHT)[:: -1 if turns % 2 else 1]
    frame = _convert_to_yuv(frame) if frame.format.is_rgb else frame
    planes = np.asarray(rescale_frame(frame, width, height, "yuv420p").to_ndarray(), np.uint8)
    luma, chroma = planes[:height], planes[height:].reshape(2, height // 2, width // 2)
    return Detail(
        *(np.ascontiguousarray(np.rot90(each, turns, (-2, -1))) for each in (luma, chroma))
    )


def convert_to_rgb(
    frame: av.VideoFrame, width: int, height: int | None, track: PictureTrack
) -> NDArray[np.uint8]:
    """Upright, full-range RGB. With no `height`, the picture keeps its aspect ratio."""
    turns = track.get_quarter_turns(frame)
    aspect_ratio = frame.width * track.sample_aspect_ratio / frame.height
    height = height or 2 * max(1, round(width * aspect_ratio ** (1 if turns % 2 else -1) / 2))
    x_size, y_size = (width, height)[:: -1 if turns % 2 else 1]
    rgb = rescale_frame(frame, x_size, y_size, "rgb24").to_ndarray()
    return np.ascontiguousarray(np.rot90(rgb, turns), np.uint8)


def rescale_frame(frame: av.VideoFrame, width: int, height: int, format: str) -> av.VideoFrame:
    limited = "MPEG" if format.startswith("yuv") else None
    return _get_reformatter(threading.get_ident(), format).reformat(
        frame, width, height, format, interpolation="AREA", dst_color_range=limited, threads=1
    )


@lru_cache(maxsize=128)
def _get_reformatter(thread: int, format: str) -> VideoReformatter:
    """Creating a reformatter costs as much as one conversion, and it is not thread-safe."""
    return VideoReformatter()


def encode_jpeg(image: NDArray[np.uint8]) -> bytes:
    """Encode RGB, or a picture's luma."""
    frame = av.VideoFrame.from_ndarray(image, format="gray" if image.ndim == 2 else "rgb24")
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, "yuvj420p"
    encoder.time_base, encoder.thread_count = Fraction(1, 25), 1
    encoder.qmin = encoder.qmax = 4
    return b"".join(map(bytes, [*encoder.encode(frame), *encoder.encode(None)]))


def decode_jpeg(jpeg: bytes) -> NDArray[np.uint8]:
    """The luma of what `encode_jpeg` returned."""
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.thread_count = 1
    (frame,) = decoder.decode(av.Packet(jpeg))
    rows = np.frombuffer(memoryview(frame.planes[0]), np.uint8).reshape(frame.height, -1)
    return rows[:, : frame.width].copy()


def warm_up_kernel() -> None:
    """Compile or load the kernel, which would otherwise delay the first live picture."""
    make_thumbnail(av.VideoFrame(THUMBNAIL_WIDTH, THUMBNAIL_HEIGHT, "yuv420p"))


def _convert_to_yuv(frame: av.VideoFrame) -> av.VideoFrame:
    # RGB does not specify the matrix with which it will air, so infer it from the height.
    matrix = "ITU709" if frame.height >= 720 else "ITU601"
    return frame.reformat(
        format="yuv444p", dst_colorspace=matrix, dst_color_range="MPEG", threads=1
    )


@lru_cache(maxsize=64)
def _compute_taps(
    size: int, cells: int, sparse: bool
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """For each cell, which rows or columns it covers, and the weight of each."""
    edges = np.linspace(0, size, cells + 1)[:, None]
    if sparse and size / cells >= 2 * _ROWS_PER_CELL:
        # Pairs of neighbouring rows, so that both fields of interlaced video have equal weight.
        pairs = _ROWS_PER_CELL // 2
        centres = edges[:-1] + (np.arange(pairs) + 0.5) * size / cells / pairs
        lines = np.repeat(np.round(centres), 2, axis=1) - np.arange(2 * pairs) % 2
        weights = np.ones_like(lines)
    else:
        lines = np.floor(edges[:-1]) + np.arange(np.ceil(size / cells) + 1)
        weights = (np.minimum(lines + 1, edges[1:]) - np.maximum(lines, edges[:-1])).clip(0)
    weights /= weights.sum(axis=1, keepdims=True)
    return lines.clip(0, size - 1).astype(np.int32), weights.astype(np.float32)


@kernel
def _average_cells(
    samples: NDArray[Any],
    rows: NDArray[np.int32],
    row_weights: NDArray[np.float32],
    columns: NDArray[np.int32],
    column_weights: NDArray[np.float32],
    step: int,
    offset: int,
    scale: float,
    black: float,
    luma: NDArray[np.uint8],
) -> None:
    band = np.empty(samples.shape[1], np.float32)
    for y in range(luma.shape[0]):
        band[:] = 0
        for tap in range(rows.shape[1]):
            row, weight = samples[rows[y, tap]], row_weights[y, tap]
            for x in range(len(band)):
                band[x] += weight * np.float32(row[x])
        for x in range(luma.shape[1]):
            total = np.float32(0)
            for tap in range(columns.shape[1]):
                total += column_weights[x, tap] * band[np.uint32(columns[x, tap] * step + offset)]
            luma[y, x] = min(255, int(total * scale + black + 0.5))

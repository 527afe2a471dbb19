"""A few small images as one self-contained H.264 elementary stream."""

from collections.abc import Sequence
from fractions import Fraction

import av
import numpy as np
from numpy.typing import NDArray

from monitor.media import THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH, Detail

_LUMA_OPTIONS = {"preset": "veryfast", "tune": "psnr", "crf": "23", "qcomp": "0.4"}
"""The macroblock tree spends the bits on steady regions, which are what is compared."""
_DETAIL_OPTIONS = {"preset": "veryfast", "tune": "psnr,zerolatency", "qp": "36", "g": "1"}
_FRAME_RATE = 25
_START_CODE, _SEI_NAL_TYPE = b"\0\0\1", 6


def encode_lumas(lumas: list[NDArray[np.uint8]]) -> bytes:
    frames = [av.VideoFrame.from_ndarray(np.ascontiguousarray(each), "gray") for each in lumas]
    return _encode_frames(frames, _LUMA_OPTIONS)


def decode_lumas(stream: bytes) -> NDArray[np.uint8]:
    planes = [frame.planes[0] for frame in _decode_frames(stream)]
    rows = (np.frombuffer(plane, np.uint8).reshape(THUMBNAIL_HEIGHT, -1) for plane in planes)
    return np.stack([each[:, :THUMBNAIL_WIDTH] for each in rows])


def encode_detail(image: Detail) -> bytes:
    """`image` may have any size that is a multiple of 4."""
    planes = np.vstack((image.luma, image.chroma.reshape(-1, image.luma.shape[1])))
    return _encode_frames([av.VideoFrame.from_ndarray(planes, "yuv420p")], _DETAIL_OPTIONS)


def decode_detail(stream: bytes) -> Detail:
    (frame,) = _decode_frames(stream)
    luma, chroma = np.split(np.asarray(frame.to_ndarray(), np.uint8), [frame.height])
    return Detail(luma, chroma.reshape(2, frame.height // 2, -1))


def _encode_frames(frames: Sequence[av.VideoFrame], options: dict[str, str]) -> bytes:
    encoder, first = av.CodecContext.create("libx264", "w"), frames[0]
    encoder.width, encoder.height, encoder.pix_fmt = first.width, first.height, first.format.name
    encoder.time_base, encoder.thread_count = Fraction(1, _FRAME_RATE), 1
    encoder.options = dict(options)
    packets = []
    for index, frame in enumerate(frames):
        frame.pts = index
        packets += encoder.encode(frame)
    units = b"".join(map(bytes, [*packets, *encoder.encode(None)])).split(_START_CODE)
    # x264 lists its settings in an SEI unit, which would be a tenth of the stream.
    return _START_CODE.join(unit for unit in units if not unit or unit[0] & 31 != _SEI_NAL_TYPE)


def _decode_frames(stream: bytes) -> list[av.VideoFrame]:
    decoder = av.CodecContext.create("h264", "r")
    decoder.thread_count = 1
    packets = (*decoder.parse(stream), *decoder.parse(None), None)
    return [frame for packet in packets for frame in decoder.decode(packet)]

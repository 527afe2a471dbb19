"""Compressed thumbnails, which hold the detail that distinguishes two price cards."""

import zlib
from functools import lru_cache

import numpy as np

from monitor.kernels import kernel
from monitor.media import THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH
from monitor.symbols.arrays import Bytes
from monitor.symbols.parameters import STILLS

STILL_INTERVAL_STEPS = 20
"""A clip has a still in the middle of each interval of this many steps."""

MOVING_PIXEL = 0
"""The value of a pixel in a clip's still that is not steady enough to compare."""

STEADY_SECONDS = 0.28
"""The other pixels of a still hold their value for this long before and after it."""


def pack_still(luma: Bytes) -> bytes:
    codes = np.minimum(luma, 250) // STILLS.luma_per_code
    codes[1:] -= codes[:-1].copy()
    packer = zlib.compressobj(1, memLevel=6, strategy=zlib.Z_RLE)
    return packer.compress(codes.tobytes()) + packer.flush()


@lru_cache(maxsize=256)
def unpack_still(packed: bytes) -> Bytes:
    """Cached, as one airing is compared several times. Callers must not modify the result."""
    deltas = np.frombuffer(zlib.decompress(packed), np.uint8) * np.uint8(STILLS.luma_per_code)
    luma: Bytes = deltas.reshape(THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH)
    _accumulate_rows(luma)
    return luma


@kernel
def _accumulate_rows(luma: Bytes) -> None:
    for y in range(1, len(luma)):
        above, here = luma[y - 1], luma[y]
        for x in range(len(here)):
            here[x] += above[x]


def mask_moving_pixels(luma: Bytes, neighbours: Bytes) -> Bytes:
    """`luma`, with each patch that changes among `neighbours` set to `MOVING_PIXEL`."""
    moving = np.ptp(neighbours, axis=0) > STILLS.max_steady_luma_range
    patches = moving.reshape(THUMBNAIL_HEIGHT // 3, 3, THUMBNAIL_WIDTH // 3, 3).any((1, 3))
    masked = patches.repeat(3, 0).repeat(3, 1)
    return np.where(masked, MOVING_PIXEL, np.maximum(luma, STILLS.luma_per_code)).astype(np.uint8)

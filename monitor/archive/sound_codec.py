"""Lossless coding of packed sound rows. Neighbouring cells predict a band's level."""

from compression import zstd

import numpy as np

from monitor.kernels import kernel
from monitor.symbols import BAND_COUNT, SOUND_ROW_BYTES, Bytes


def encode_sound_rows(rows: Bytes) -> bytes:
    return zstd.compress(_convert_rows(rows.copy(), False).tobytes())


def decode_sound_rows(data: bytes) -> Bytes:
    rows = np.frombuffer(bytearray(zstd.decompress(data)), np.uint8)
    return _convert_rows(rows.reshape(-1, SOUND_ROW_BYTES), True)


@kernel
def _convert_rows(rows: Bytes, is_decoding: bool) -> Bytes:
    """In place, to or from second differences in time and frequency, modulo 16."""
    previous, previous_level = np.zeros(BAND_COUNT, np.int64), np.int64(0)
    for row in rows:
        slope = 0
        for pair in range(BAND_COUNT // 2):
            packed = 0
            for band in (2 * pair, 2 * pair + 1):
                code = np.int64(row[pair]) >> 4 * (1 - band % 2)
                prediction = previous[band] + slope
                output = (code + prediction if is_decoding else code - prediction) & 15
                value = output if is_decoding else code
                slope, previous[band], packed = value - previous[band], value, packed << 4 | output
            row[pair] = packed
        level = np.int64(row[-1])
        row[-1] = (level + previous_level if is_decoding else level - previous_level) & 255
        previous_level = row[-1] if is_decoding else level
    return rows

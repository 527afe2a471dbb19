"""Some tiles of a picture in detail, packed side by side into one small coded image."""

import struct

import numpy as np

from monitor.ingest import decode_detail, encode_detail
from monitor.media import DETAIL_HEIGHT, DETAIL_WIDTH, Detail
from monitor.symbols import Bytes, Flags, Integers, find_runs

TILE_PIXELS = 16
"""One macroblock."""
ROW_COUNT, COLUMN_COUNT = DETAIL_HEIGHT // TILE_PIXELS, DETAIL_WIDTH // TILE_PIXELS
TOP_PIXELS = DETAIL_HEIGHT % TILE_PIXELS // 2
"""The grid of tiles is centred."""
_COUNT = struct.Struct("<H")


def encode_tiles(detail: Detail, is_kept: Flags) -> bytes:
    """`is_kept` is [ROW_COUNT, COLUMN_COUNT]."""
    runs, count = np.array(find_runs(is_kept.ravel()), "<u2"), int(is_kept.sum())
    packed = _create_image(-(-count // COLUMN_COUNT) * TILE_PIXELS)
    _copy_tiles(detail, np.flatnonzero(is_kept), packed, np.arange(count))
    return _COUNT.pack(len(runs)) + runs.tobytes() + encode_detail(packed)


def decode_tiles(data: bytes) -> tuple[Detail, Flags]:
    """Return the whole picture, and which of its pixels were kept."""
    runs = np.frombuffer(data, "<u2", 2 * _COUNT.unpack_from(data)[0], _COUNT.size)
    indices = np.concatenate([np.arange(*run) for run in runs.reshape(-1, 2).tolist()])
    packed, detail = decode_detail(data[_COUNT.size + runs.nbytes :]), _create_image(DETAIL_HEIGHT)
    _copy_tiles(packed, np.arange(len(indices)), detail, indices)
    is_kept = np.zeros(detail.luma.shape, np.bool_)
    _view_tiles(is_kept.view(np.uint8))[divmod(indices, COLUMN_COUNT)] = 1
    return detail, is_kept


def _create_image(height: int) -> Detail:
    shapes = (height, DETAIL_WIDTH), (2, height // 2, DETAIL_WIDTH // 2)
    return Detail(*(np.full(shape, 128, np.uint8) for shape in shapes))


def _copy_tiles(source: Detail, sources: Integers, target: Detail, targets: Integers) -> None:
    read, written = divmod(sources, COLUMN_COUNT), divmod(targets, COLUMN_COUNT)
    for own, other in zip(
        (source.luma, *source.chroma), (target.luma, *target.chroma), strict=True
    ):
        _view_tiles(other)[written] = _view_tiles(own)[read]


def _view_tiles(plane: Bytes) -> Bytes:
    """[rows, columns, y, x], sharing the plane's memory."""
    size = plane.shape[1] // COLUMN_COUNT
    row_count, margin = divmod(len(plane), size)
    rows = plane[margin // 2 :][: row_count * size]
    return rows.reshape(row_count, size, COLUMN_COUNT, size).swapaxes(1, 2)

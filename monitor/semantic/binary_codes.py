"""The default method: SQFD over equally weighted bits, which is the root of Hamming distance."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from monitor.kernels import kernel
from monitor.semantic.signatures import Floats, Method, Metric

# Clips are sampled twice as often as queries, so that any copy has key frames within 0.25 s.
QUERY_SPACING_SECONDS, CLIP_SPACING_SECONDS = 1.0, 0.5
MIN_SECONDS = 3
CODE_WORDS = 8  # 64-bit words per frame.

type Codes = NDArray[np.uint64]


def make_rotation(dimension_count: int) -> Floats:
    """A fixed random rotation, which spreads every dimension over all the bits."""
    size = max(dimension_count, 64 * CODE_WORDS)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size))).Q
    return rotation[:dimension_count, : 64 * CODE_WORDS].astype(np.float32)


def compute_codes(vectors: Floats, projection: Floats) -> Codes:
    """The sign bits of each vector's projection. A zero vector gives a zero code."""
    return np.packbits(vectors @ projection > 0, axis=1).view(np.uint64)


def build_metric(references: Codes) -> Metric:
    """Unrelated frames differ in half of their bits, which is distance 1. So is a blank query."""
    return partial(_compute_distances, np.ascontiguousarray(references.reshape(-1, CODE_WORDS).T))


def convert_to_cosine_distance(distance: float) -> float:
    """The distance that users see. The share of differing bits estimates angle ÷ π."""
    return 1 - math.cos(math.pi * distance**2 / 2)


def convert_from_cosine_distance(cosine_distance: float) -> float:
    return math.sqrt(2 * math.acos(1 - cosine_distance) / math.pi)


def build_method(limit: float, still_limit: float) -> Method:
    return Method(
        build_metric,
        limit,
        stride=round(QUERY_SPACING_SECONDS / CLIP_SPACING_SECONDS),
        skips_blank=True,
        min_frames=round(MIN_SECONDS / QUERY_SPACING_SECONDS),
        agreement=0.5,
        overlap_share=0.8,
        overlap_frames=8,
        compute_limit=partial(_compute_limit, still_limit),
    )


def _compute_limit(still_limit: float, frames: Codes) -> float:
    """Chance similarity averages out over varied frames, but not over a still.

    Frames whose mean correlation is s are worth 1/s independent ones, so chance shrinks by √s.
    """
    bit_means = 2 * np.unpackbits(frames.view(np.uint8), axis=1).mean(axis=0) - 1
    return 1 - (1 - still_limit) * float(np.sqrt(np.mean(bit_means**2)))


@kernel
def _compute_distances(references: Codes, queries: Codes) -> Floats:
    distances = np.empty((len(queries), references.shape[1]), np.float32)
    scale = np.float32(1 / (32 * CODE_WORDS))
    for step in range(len(queries)):
        query, row = queries[step], distances[step]
        if not query.any():
            row[:] = 1
            continue
        for frame in range(len(row)):
            differing = np.uint64(0)
            for word in range(CODE_WORDS):
                differing += _count_bits(references[word, frame] ^ query[word])
            row[frame] = np.sqrt(np.float32(np.int32(differing)) * scale)
    return distances


@kernel
def _count_bits(bits: np.uint64) -> np.uint64:
    # Numba has no population count, but LLVM turns this idiom into the instruction.
    pairs, nibbles = np.uint64(0x5555555555555555), np.uint64(0x3333333333333333)
    bits -= (bits >> np.uint64(1)) & pairs
    bits = (bits & nibbles) + ((bits >> np.uint64(2)) & nibbles)
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (bits * np.uint64(0x0101010101010101)) >> np.uint64(56)

"""An ad's stored embedding: the model's identity, then 8-bit vectors of its most varied shots."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from monitor.semantic.siglip import SiglipModel
from monitor.semantic.signatures import Floats

MAX_SHOT_COUNT = 8

type Embedding = NDArray[np.int8]  # One row per shot. An ad without a usable picture has none.


def serialize_embedding(model: SiglipModel, shots: Floats) -> bytes:
    shots = shots[shots.any(axis=1)]
    if len(shots) > MAX_SHOT_COUNT:
        # Farthest-point sampling, from the last shot, which usually shows the product.
        indices = [len(shots) - 1]
        while len(indices) < MAX_SHOT_COUNT:
            indices.append(int((shots @ shots[indices].T).max(axis=1).argmin()))
        shots = shots[indices]
    levels = np.rint(127 * shots / np.abs(shots).max(axis=1, keepdims=True))
    return model.identity.encode() + levels.astype(np.int8).tobytes()


def parse_embeddings(model: SiglipModel, rows: Iterable[tuple[str, bytes]]) -> dict[str, Embedding]:
    """Omit the rows that another model made."""
    prefix, width = model.identity.encode(), model.dimension_count
    return {
        key: np.frombuffer(stored, np.int8, offset=len(prefix)).reshape(-1, width)
        for key, stored in rows
        if stored.startswith(prefix)
    }


def normalise_vectors(vectors: Embedding | Floats) -> Floats:
    floats = vectors.astype(np.float32)
    return np.asarray(floats / np.sqrt(np.vecdot(floats, floats))[..., None], np.float32)

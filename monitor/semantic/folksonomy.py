"""A folksonomy's index: its photos' embeddings, and the projections fitted to them."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import process_cpu_count
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from monitor.errors import UserError
from monitor.semantic.binary_codes import Codes, compute_codes, make_rotation
from monitor.semantic.cache import Arrays, load_or_compute
from monitor.semantic.photos import Photo, list_photos
from monitor.semantic.sift import SiftEncoder
from monitor.semantic.signatures import SIDE_PIXELS, Encoder, Floats, ProgressTracker, Rgb

CACHE_VERSION = 1  # Increment it when the cached arrays change.
NEIGHBOUR_COUNT = 10
MIN_PHOTO_COUNT = NEIGHBOUR_COUNT + 1
VOCABULARY_PHOTO_COUNT = 300
# Full whitening (0.5) separates pictures best; half of it retrieves similar ones best.
NEIGHBOUR_WHITENING = 0.25
# Added to each variance, as a share of their mean, so that whitening does not inflate noise.
NOISE_FLOOR = 0.05


class Folksonomy:
    """`photos` are the usable photos, and `problems` has a message for each other one."""

    def __init__(
        self, directory: Path, cache: Path, encoder: Encoder | None, track: ProgressTracker
    ) -> None:
        """Without `encoder`, a SIFT encoder is trained on the photos."""
        listed = list_photos(directory)
        cache /= _hash_photos(listed)
        self.encoder: Encoder = encoder or SiftEncoder(_sample_photos(listed, track), cache)
        self.cache = cache / self.encoder.identity
        index_file = self.cache / "index.npz"
        index = load_or_compute(index_file, lambda: _build_index(listed, self.encoder, track))
        faults = list(zip(listed, index["faults"].tolist(), strict=True))
        self.photos = [photo for photo, fault in faults if not fault]
        self.problems = [f"{photo.file}: {fault}" for photo, fault in faults if fault]
        self._mean, self._code_projection = index["mean"], index["to_traits"]
        self._embedding_projection, self.embeddings = index["to_places"], index["places"]

    def find_neighbours(self, frames: Iterable[Rgb]) -> NDArray[np.int32]:
        """For each frame, the indices in `photos` of its nearest neighbours; -1 if it is blank."""
        similarity = (self._encode_centred(frames) @ self._embedding_projection) @ self.embeddings.T
        nearest = np.argpartition(-similarity, NEIGHBOUR_COUNT, axis=1)[:, :NEIGHBOUR_COUNT]
        return np.where(similarity.any(axis=1, keepdims=True), nearest, -1).astype(np.int32)

    def compute_codes(self, frames: Iterable[Rgb]) -> Codes:
        return compute_codes(self._encode_centred(frames), self._code_projection)

    def _encode_centred(self, frames: Iterable[Rgb]) -> Floats:
        vectors = np.reshape([self.encoder.encode(rgb) for rgb in frames], (-1, len(self._mean)))
        return np.asarray((vectors - self._mean) * vectors.any(axis=1, keepdims=True), np.float32)


def _hash_photos(photos: Sequence[Photo]) -> str:
    """Tags are excluded, so that editing them does not invalidate the index."""
    digest = hashlib.sha256(f"{CACHE_VERSION}".encode())
    for photo in photos:
        try:
            status = photo.file.stat()
            metadata = (status.st_size, status.st_mtime_ns, status.st_mode)
        except OSError, ValueError:
            metadata = None
        digest.update(ascii((photo.file.name, metadata)).encode())
    return digest.hexdigest()[:32]


def read_photo(file: Path) -> Rgb | str:
    """Return the pixels, or an error message."""
    try:
        if not file.is_file():
            return "no such file"
        bgr = cv2.imdecode(np.fromfile(file, np.uint8), cv2.IMREAD_COLOR)
    except OSError as error:
        return str(error.strerror)
    except cv2.error:
        bgr = None
    if bgr is None:
        return "not a readable image"
    square = cv2.resize(bgr, (SIDE_PIXELS, SIDE_PIXELS), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.cvtColor(square, cv2.COLOR_BGR2RGB), np.uint8)


def _sample_photos(photos: Sequence[Photo], track: ProgressTracker) -> Iterator[Rgb]:
    chosen = photos[:: max(1, len(photos) // VOCABULARY_PHOTO_COUNT)]
    faults = []
    for photo in track(chosen, "Learning the vocabulary"):
        pixels = read_photo(photo.file)
        faults.append(pixels if isinstance(pixels, str) else "")
        if not isinstance(pixels, str):
            yield pixels
    _require_min_photos(chosen, faults)


def _require_min_photos(photos: Sequence[Photo], faults: Sequence[str]) -> None:
    if faults.count("") < MIN_PHOTO_COUNT:
        causes = (f"; {p.file}: {fault}" for p, fault in zip(photos, faults, strict=True) if fault)
        raise UserError(
            f"the folksonomy has {faults.count('')} usable photos and needs at least "
            f"{MIN_PHOTO_COUNT}{next(causes, '')}"
        )


def _build_index(photos: Sequence[Photo], encoder: Encoder, track: ProgressTracker) -> Arrays:
    def encode(photo: Photo) -> Floats | str:
        pixels = read_photo(photo.file)
        if isinstance(pixels, str):
            return pixels
        vector = encoder.encode(pixels)
        return vector if vector.any() else "too little detail to encode"

    with ThreadPoolExecutor(process_cpu_count()) as pool:
        encoded = pool.map(encode, photos, buffersize=64)  # Bounded, so Ctrl-C returns promptly.
        results = [next(encoded) for _ in track(photos, "Indexing the folksonomy")]
    faults = [result if isinstance(result, str) else "" for result in results]
    _require_min_photos(photos, faults)
    vectors = np.array([result for result in results if not isinstance(result, str)])
    return {"faults": np.array(faults), **_fit_projections(vectors, encoder.whitening)}


def _fit_projections(vectors: Floats, whitening: float) -> Arrays:
    mean = vectors.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(vectors, rowvar=False))
    variances += NOISE_FLOOR * variances.mean() + 1e-12
    projection = (axes / variances**NEIGHBOUR_WHITENING).astype(np.float32)
    embeddings = (vectors - mean) @ projection
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True) + 1e-12
    to_codes = ((axes / variances**whitening) @ make_rotation(len(mean))).astype("f4")
    return {"mean": mean, "to_places": projection, "places": embeddings, "to_traits": to_codes}

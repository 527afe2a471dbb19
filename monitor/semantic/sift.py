"""The paper's encoder: a bag of SIFT words."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from monitor.errors import UserError
from monitor.semantic.cache import Arrays, load_or_compute
from monitor.semantic.signatures import SIDE_PIXELS, Floats, Rgb

WORD_COUNT = 500
MIN_POINTS, MAX_POINTS = 8, 400
# Half of OpenCV's default, so that dim and soft pictures keep their points.
MIN_CONTRAST = 0.02
# The inverse temperature of the soft assignment of a point to words.
SHARPNESS = 50.0
# Large points survive blur and central ones survive cropping, so both weigh more.
FULL_WEIGHT_PIXELS = 12.0
CENTRE_SIGMA_PIXELS = 55.0

# A descriptor is 4 × 4 cells of 8 directions. A mirror reverses its rows and its directions.
_MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


class SiftEncoder:
    identity = "sift"
    limit, still_limit = 0.94, 0.78
    whitening = 0.5

    def __init__(self, training: Iterable[Rgb], cache: Path) -> None:
        """Learn the vocabulary from `training`, unless `cache` has it."""
        stored = load_or_compute(cache / "vocabulary.npz", lambda: _cluster_descriptors(training))
        self._words = stored["words"]
        self._half_norms = (self._words**2).sum(axis=1) / 2

    def encode(self, rgb: Rgb) -> Floats:
        descriptors, weights = _find_points(rgb)
        if len(descriptors) < MIN_POINTS:
            return np.zeros(WORD_COUNT, np.float32)
        closeness = descriptors @ self._words.T - self._half_norms
        shares = np.exp(SHARPNESS * (closeness - closeness.max(axis=1, keepdims=True)))
        counts = (weights / shares.sum(axis=1)) @ shares
        return np.asarray(np.sqrt(counts / counts.sum()), np.float32)


def _cluster_descriptors(pictures: Iterable[Rgb]) -> Arrays:
    from sklearn.cluster import MiniBatchKMeans

    points = [point for rgb in pictures for point in _find_points(rgb)[0]]
    if len(points) < WORD_COUNT:
        raise UserError(f"the folksonomy needs {WORD_COUNT} SIFT points, and has {len(points)}")
    means = MiniBatchKMeans(WORD_COUNT, init="random", n_init=1, batch_size=4096, random_state=0)
    return {"words": means.fit(np.array(points)).cluster_centers_.astype(np.float32)}


def _find_points(rgb: Rgb) -> tuple[Floats, Floats]:
    """Each point's RootSIFT descriptor, mirror-invariant, and its weight."""
    sift = cv2.SIFT.create(nfeatures=MAX_POINTS, contrastThreshold=MIN_CONTRAST)
    points, found = sift.detectAndCompute(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), None)
    if not points:
        return np.zeros((0, 128), np.float32), np.zeros(0, np.float32)
    raw = np.asarray(found, np.float32)
    descriptors = np.sqrt(raw / np.maximum(raw.sum(axis=1, keepdims=True), 1))
    directions = descriptors.reshape(-1, 16, 8).sum(axis=1)
    left_handed = directions[:, 1:4].sum(axis=1) < directions[:, 5:].sum(axis=1)
    descriptors[left_handed] = descriptors[left_handed][:, _MIRRORED]

    x, y, size = np.array([(*point.pt, point.size) for point in points], np.float32).T
    off_centre = np.hypot(x - SIDE_PIXELS / 2, y - SIDE_PIXELS / 2) / CENTRE_SIGMA_PIXELS
    return descriptors, np.minimum(size, FULL_WEIGHT_PIXELS) * np.exp(-(off_centre**2) / 2)

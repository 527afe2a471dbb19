"""The aligner paper's descriptor: oriented energy on a grid (GIST), and saliency."""

import numpy as np

from monitor.media import THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH
from monitor.symbols.arrays import Bytes, Floats

_HEIGHT, _WIDTH = THUMBNAIL_HEIGHT // 2 // 4 * 4, THUMBNAIL_WIDTH // 2
_FREQUENCIES_Y, _FREQUENCIES_X = np.fft.fftfreq(_HEIGHT)[:, None], np.fft.fftfreq(_WIDTH)


def _build_gabor_filter(peak: float, angle: float) -> Floats:
    x, y = _FREQUENCIES_X - peak * np.cos(angle), _FREQUENCIES_Y - peak * np.sin(angle)
    return np.asarray(np.exp(-(x**2 + y**2) / (0.25 * peak**2)), np.float32)


_GABOR_FILTERS = np.array(
    [_build_gabor_filter(peak, i * np.pi / 4) for peak in (0.08, 0.16, 0.32) for i in range(4)]
)


def describe_gist(lumas: Bytes) -> Floats:
    """Three scales in four directions, then spectral saliency, each averaged on a 4×4 grid."""
    margin = (THUMBNAIL_HEIGHT - 2 * _HEIGHT) // 2
    halved = lumas[:, margin:-margin].reshape(-1, _HEIGHT, 2, _WIDTH, 2).mean((2, 4), np.float32)
    spectra = np.fft.fft2(halved - halved.mean((1, 2), keepdims=True))[:, None]
    energy = np.abs(np.fft.ifft2(spectra * _GABOR_FILTERS))
    saliency = np.abs(np.fft.ifft2(spectra / (np.abs(spectra) + 100)))
    parts = []
    for maps in (energy, 100 * saliency):
        cells = maps.reshape(len(lumas), -1, 4, _HEIGHT // 4, 4, _WIDTH // 4).mean((3, 5))
        flat = cells.reshape(len(lumas), -1)
        parts.append(flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1))
    return np.hstack(parts).astype(np.float32)

"""Fits a master's still to an aired picture: its position, tone curve, blur and colour."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.airings.compare.planes import resample_plane
from monitor.airings.parameters import STILLS
from monitor.kernels import kernel
from monitor.symbols import Bytes, Floats

# The terms are: 1, luma, luma², shift x, shift y, scale x, scale y, blur x, blur y.
_IDENTITY = np.array([0, 1, 0, 0, 0, 0, 0, 0, 0], np.float32)
_RIDGE = np.array([0.02, 100, 100, 10, 10, 10, 10, 2, 2], np.float32)
# The terms are: saturation, hue.
_CHROMA_IDENTITY, _CHROMA_RIDGE = np.array([1, 0], np.float32), np.ones(2, np.float32)
_FITTED_PIXEL_COUNT = 6000
_CHROMA_STRIDE = 3
_SHARPNESS_BLOCK_SAMPLES = 8
_MID_LEVEL = np.float32(128)


class LumaFit(NamedTuple):
    expected: Bytes
    aired: Bytes
    """On the master's grid."""
    motion: Bytes
    """255 where the master is not visible."""
    view: Floats
    gain: float


def fit_luma(master: Bytes, aired: Bytes, motion: Bytes, view: Floats) -> LumaFit:
    masked = _mask_invisible(motion, view[0], STILLS.border_share)
    terms, tolerances, positions = _sample_terms(
        master, masked, _get_stride(master), STILLS.max_fitted_motion
    )
    for is_last in (False, False, True):
        resampled = resample_plane(aired, view, master.shape)
        values = resampled.take(positions) - _MID_LEVEL
        model = _solve_robustly(
            terms, values, tolerances, _IDENTITY, _RIDGE, STILLS.fit_iteration_count
        )
        gain = max(float(model[1]), 0.3)
        shift_x, shift_y, scale_x, scale_y = (each / gain for each in model[3:7].tolist())
        max_shift = max(abs(shift_x) + abs(scale_x), abs(shift_y) + abs(scale_y))
        if is_last or max_shift < STILLS.max_shift_pixels:
            break
        pixel = np.tile(view[0, 2:] / master.shape[::-1], 2)
        view = (view - pixel * (shift_x, shift_y, 2 * scale_x, 2 * scale_y)).astype(np.float32)
        masked = _mask_invisible(motion, view[0], STILLS.border_share)
    return LumaFit(_apply_model(master, model, aired), resampled, masked, view, gain)


def measure_sharpness(master: Bytes, fit: LumaFit) -> float:
    """The amplitude of the finest structure on air, over that in the master.

    Blur affects every block. Motion, an overlay or a removed caption affects only some.
    """
    own, aired = (_measure_curvature(each, _get_stride(master)) for each in (master, fit.aired))
    textured = own > STILLS.min_texture_energy
    ratios = np.sort(aired[textured] / own[textured])
    return (math.sqrt(ratios[2 * len(ratios) // 3]) if len(ratios) >= 3 else 1.0) / fit.gain


def fit_chroma(master: Bytes, aired: Bytes, motion: Bytes) -> Bytes:
    """Return `master` with the saturation and hue of `aired`."""
    gain, rotation = _solve_robustly(
        *_sample_chroma_terms(master, aired, motion),
        _CHROMA_IDENTITY,
        _CHROMA_RIDGE,
        STILLS.fit_iteration_count,
    ).tolist()
    gain = min(max(gain, 0.0), STILLS.max_saturation_gain)
    max_rotation = gain * STILLS.max_hue_tangent
    return _rotate_chroma(master, gain, min(max(rotation, -max_rotation), max_rotation))


def _get_stride(master: Bytes) -> int:
    return max(math.isqrt(master.size // _FITTED_PIXEL_COUNT), 1)


@kernel
def _mask_invisible(motion: Bytes, view: Floats, border_share: float) -> Bytes:
    """Set to 255 the pixels that lie outside the aired frame, or on the border of either frame."""
    masked = np.full(motion.shape, 255, np.uint8)
    top, bottom = _find_visible(motion.shape[0], view[1], view[3], border_share)
    left, right = _find_visible(motion.shape[1], view[0], view[2], border_share)
    for y in range(top, bottom):
        source, output = motion[y, left:right], masked[y, left:right]
        for x in range(len(source)):
            output[x] = source[x]
    return masked


@kernel
def _find_visible(size: int, centre: float, extent: float, border_share: float) -> tuple[int, int]:
    first, stop, max_distance = size, 0, 0.5 - border_share - 1 / (size * min(extent, 1))
    for index in range(size):
        offset = (index + 0.5) / size - 0.5
        if max(abs(centre - 0.5 + offset * extent), abs(offset)) < max_distance:
            first, stop = min(first, index), index + 1
    return first, stop


@kernel
def _sample_terms(
    master: Bytes, motion: Bytes, stride: int, max_motion: float
) -> tuple[Floats, Floats, NDArray[np.intp]]:
    """Return the terms, tolerance and flat index of each steady pixel of a grid."""
    height, width = master.shape
    positions, count = np.empty((height // stride + 1) * (width // stride + 1), np.intp), 0
    for y in range(stride, height - 1, stride):
        for x in range(stride, width - 1, stride):
            positions[count] = y * width + x
            count += motion[np.uint32(y), np.uint32(x)] < max_motion
    terms, tolerances = np.empty((len(_IDENTITY), count), np.float32), np.empty(count, np.float32)
    pixels, motions, half, y = master.ravel(), motion.ravel(), np.float32(0.5), 0
    for index in range(count):
        position = positions[index]
        while position >= (y + 1) * width:
            y += 1
        level = pixels[np.uint32(position)] - _MID_LEVEL
        left = pixels[np.uint32(position - 1)] - _MID_LEVEL
        right = pixels[np.uint32(position + 1)] - _MID_LEVEL
        above = pixels[np.uint32(position - width)] - _MID_LEVEL
        below = pixels[np.uint32(position + width)] - _MID_LEVEL
        x_slope, y_slope = (right - left) * half, (below - above) * half
        terms[0, index], terms[1, index], terms[2, index] = 1, level, level * level / _MID_LEVEL
        terms[3, index], terms[4, index] = x_slope, y_slope
        terms[5, index] = x_slope * (2 / width * (position - y * width) - 1)
        terms[6, index] = y_slope * (2 / height * y - 1)
        terms[7, index] = left + right - level - level
        terms[8, index] = above + below - level - level
        # Edges are the pixels that locate the picture, and those with the largest residuals.
        slope = np.sqrt(x_slope * x_slope + y_slope * y_slope)
        tolerances[index] = 3 + motions[np.uint32(position)] + 0.3 * slope
    return terms, tolerances, positions[:count]


@kernel
def _sample_chroma_terms(
    master: Bytes, aired: Bytes, motion: Bytes
) -> tuple[Floats, Floats, Floats]:
    """Return the terms, aired value and tolerance of both channels, for each pixel of a grid."""
    rows = range(0, motion.shape[0], _CHROMA_STRIDE)
    columns = range(0, motion.shape[1], _CHROMA_STRIDE)
    samples, index = np.empty((4, 2 * len(rows) * len(columns)), np.float32), 0
    for channel in range(2):
        for y in rows:
            for x in columns:
                samples[0, index] = master[channel, y, x] - _MID_LEVEL
                samples[1, index] = (master[1 - channel, y, x] - _MID_LEVEL) * (2 * channel - 1)
                samples[2, index] = aired[channel, y, x] - _MID_LEVEL
                samples[3, index] = 3 + motion[y, x]
                index += 1
    return samples[:2], samples[2], samples[3]


@kernel
def _rotate_chroma(chroma: Bytes, gain: float, rotation: float) -> Bytes:
    rotated = np.empty_like(chroma)
    for channel in range(2):
        own, other = chroma[channel].ravel(), chroma[1 - channel].ravel()
        output, other_gain = rotated[channel].ravel(), np.float32(rotation * (2 * channel - 1))
        for index in range(len(own)):
            value = np.float32(gain) * (own[index] - _MID_LEVEL) + _MID_LEVEL
            value += other_gain * (other[index] - _MID_LEVEL)
            output[index] = np.int32(np.rint(min(max(value, np.float32(0)), np.float32(255))))
    return rotated


@kernel
def _solve_robustly(
    terms: Floats,
    values: Floats,
    tolerances: Floats,
    prior: Floats,
    ridge: Floats,
    iteration_count: int,
) -> Floats:
    """Reweighted least squares, in which overlays and changes are outliers."""
    (size, count), model = terms.shape, prior.copy()
    weights, weighted = np.empty(count, np.float32), np.empty(count, np.float32)
    system = np.empty((size, size + 1))
    for _ in range(iteration_count if count else 0):
        for index in range(count):
            weights[index] = values[index]
        for row in range(size):
            term, coefficient = terms[row], model[row]
            for index in range(count):
                weights[index] -= coefficient * term[index]
        for index in range(count):
            weights[index] = (weights[index] / tolerances[index]) ** 2
        scale = np.float32(4 * _find_median_above_one(weights[::7].copy()))
        for index in range(count):
            weights[index] = (scale / (tolerances[index] * (scale + weights[index]))) ** 2
        for row in range(size):
            term = terms[row]
            for index in range(count):
                weighted[index] = weights[index] * term[index]
            for column in range(row + 1):
                system[row, column] = system[column, row] = _dot(weighted, terms[column])
            system[row, row] += ridge[row]
            system[row, size] = _dot(weighted, values) + ridge[row] * prior[row]
        _solve_system(system, model)
    return model


@kernel
def _dot(left: Floats, right: Floats) -> float:
    total = np.float32(0)
    for index in range(len(left)):
        total += left[index] * right[index]
    return float(total)


@kernel
def _find_median_above_one(values: Floats) -> float:
    """Return `max(median, 1)` to 0.1%, by bisection of its logarithm."""
    low, high = np.float32(1), np.float32(2**14)
    for attempt in range(15):
        middle, count = np.sqrt(low * high) if attempt else low, 0
        for index in range(len(values)):
            count += values[index] <= middle
        low, high = (low, middle) if count > len(values) // 2 else (middle, high)
        if low == high:
            break
    return float(high)


@kernel
def _solve_system(system: NDArray[np.float64], solution: Floats) -> None:
    """Gauss-Jordan elimination of a positive definite `[A | b]`. numba's `solve` needs SciPy."""
    size = len(system)
    for pivot in range(size):
        for row in range(size):
            factor = system[row, pivot] / system[pivot, pivot] if row != pivot else 0.0
            for column in range(pivot, size + 1):
                system[row, column] -= factor * system[pivot, column]
    for row in range(size):
        solution[row] = system[row, size] / system[row, row]


@kernel
def _apply_model(master: Bytes, model: Floats, aired: Bytes) -> Bytes:
    """The result is clipped to the range of `aired`."""
    (height, width), pixels, half = master.shape, aired.ravel(), np.float32(0.5)
    darkest = brightest = pixels[0]
    for index in range(len(pixels)):
        darkest, brightest = min(darkest, pixels[index]), max(brightest, pixels[index])
    expected, x_gains = np.empty_like(master), np.empty(width - 2, np.float32)
    for x in range(width - 2):
        x_gains[x] = (model[3] + model[5] * (2 * (x + 1) / width - 1)) * half
    offset, linear, quadratic = model[0] + _MID_LEVEL + half, model[1], model[2] / _MID_LEVEL
    x_blur, y_blur, low, high = model[7], model[8], np.float32(darkest), np.float32(brightest)
    for y in range(height):
        aboves, belows = master[max(y - 1, 0), 1:], master[min(y + 1, height - 1), 1:]
        lefts, centres, rights, output = master[y], master[y, 1:], master[y, 2:], expected[y, 1:]
        y_gain = np.float32(model[4] + model[6] * (2 * y / height - 1)) * half
        for x in range(width - 2):
            left, luma, right = np.float32(lefts[x]), np.float32(centres[x]), np.float32(rights[x])
            above, below, level = np.float32(aboves[x]), np.float32(belows[x]), luma - _MID_LEVEL
            value = (
                offset
                + level * (linear + quadratic * level)
                + x_gains[x] * (right - left)
                + y_gain * (below - above)
                + x_blur * (left + right - luma - luma)
                + y_blur * (above + below - luma - luma)
            )
            output[x] = np.int32(min(max(value, low), high))
        expected[y, 0], expected[y, -1] = expected[y, 1], expected[y, -2]
    return expected


@kernel
def _measure_curvature(plane: Bytes, stride: int) -> Floats:
    """The mean squared second difference, in each block of a grid of samples."""
    (height, width), size = plane.shape, _SHARPNESS_BLOCK_SAMPLES
    energies = np.zeros((-(-height // stride) // size, -(-width // stride) // size), np.float32)
    for row in range(energies.shape[0] * size):
        y = row * stride
        above, here, below = plane[max(y - 1, 0)], plane[y], plane[min(y + 1, height - 1)]
        for column in range(energies.shape[1] * size):
            x = column * stride
            twice = 2 * np.int32(here[x])
            across = np.int32(here[max(x - 1, 0)]) + np.int32(here[min(x + 1, width - 1)]) - twice
            down = np.int32(above[x]) + np.int32(below[x]) - twice
            energies[row // size, column // size] += (across * across + down * down) / size**2
    return energies

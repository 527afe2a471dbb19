"""Compares one still of a master with one aired picture, and finds the regions that differ."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.airings.compare.components import label_components
from monitor.airings.compare.outline import Planes, Region, measure_region
from monitor.airings.compare.planes import dilate_plane, measure_edges, resample_plane
from monitor.airings.compare.registration import LumaFit, fit_chroma, fit_luma, measure_sharpness
from monitor.airings.compare.tiles import (
    CELL_PIXELS,
    crop_component,
    find_differing_tiles,
    measure_tiles,
)
from monitor.airings.findings import Box
from monitor.airings.parameters import STILLS
from monitor.kernels import kernel, to_kernel_array
from monitor.media import Detail
from monitor.symbols import (
    MOVING_PIXEL,
    NEAR_SECONDS,
    STEADY_SECONDS,
    WHOLE_FRAME,
    Bytes,
    DetailStill,
    Flags,
    Floats,
    halve_plane,
)

_NEUTRAL_CHROMA = np.float32(128)
_NO_CHROMA = np.zeros((0, 1, 1), np.uint8)


@dataclass(frozen=True, slots=True)
class StillComparison:
    regions: list[Region]
    has_detail: bool
    max_offset_seconds: float = STEADY_SECONDS
    """It allows for the motion within this time of the still."""


@dataclass(frozen=True, slots=True, eq=False)
class _Level:
    """A master's luma as it should air and as it did, at one resolution."""

    master: Bytes
    fit: LumaFit
    residual: Bytes
    contrast: Floats
    """For each tile."""
    noise_share: float
    """A typical tile's residual over its contrast. Blur, noise and scaling raise it."""
    is_aligned: bool

    @property
    def is_preserved(self) -> bool:
        return (
            self.noise_share <= STILLS.max_noise_share
            and measure_sharpness(self.master, self.fit) >= STILLS.min_sharpness
        )


def compare_thumbnail(still: Bytes, aired: Bytes, view: Floats) -> StillComparison:
    aired, is_moving = to_kernel_array(aired), still == MOVING_PIXEL
    motion = dilate_plane(is_moving * np.uint8(255))
    if motion.all():
        return StillComparison([], has_detail=False)
    master = np.where(is_moving, resample_plane(aired, view, still.shape), still)
    if min(view[0, 2], view[0, 3]) < STILLS.min_unreduced_view_share:
        master, aired = halve_plane(master), halve_plane(aired)
    return StillComparison(_find_regions(_fit_level(master, aired, motion, view)), has_detail=False)


def compare_detail(
    still: DetailStill,
    aired: Detail,
    offset_seconds: float,
    view: Floats,
    is_kept: Flags | None = None,
) -> StillComparison | None:
    """None if the pictures do not align, as while `view` is still rough.

    `is_kept` limits the comparison to some of the master's 4×4 blocks.
    """
    motion = dilate_plane(still.get_motion(offset_seconds))
    if is_kept is not None:
        motion[~is_kept] = 255
    level = _fit_finest_level(
        to_kernel_array(still.luma), to_kernel_array(aired.luma), motion, view
    )
    if view is not WHOLE_FRAME and not (level.is_aligned and level.is_preserved):
        return None
    planes = map(halve_plane, aired.chroma)
    chroma = np.array([resample_plane(plane, level.fit.view, motion.shape) for plane in planes])
    expected_chroma = fit_chroma(still.chroma, chroma, motion)
    # If only some parts were kept, the typical one may be the one that differs.
    max_noise = math.inf if is_kept is None else STILLS.max_graphics_noise
    if regions := _find_regions(level, expected_chroma, chroma, max_noise):
        # A candidate's early view may itself follow the camera.
        view = WHOLE_FRAME if np.abs(view - WHOLE_FRAME).max() < STILLS.max_drifted_view else view
        unshifted = resample_plane(to_kernel_array(aired.luma), view, level.master.shape)
        if sum(_clear_displacement(level, unshifted, each.box) for each in regions):
            regions = _find_regions(level, expected_chroma, chroma, max_noise)
    has_detail = level.master.shape[1] >= STILLS.min_detail_width_pixels
    max_offset = NEAR_SECONDS if abs(offset_seconds) <= NEAR_SECONDS else STEADY_SECONDS
    return StillComparison(regions, has_detail, max_offset)


def _clear_displacement(level: _Level, unshifted: Bytes, box: Box) -> bool:
    """The fitted shift and blur may follow a camera move, in which a caption stays as it is.

    If that explains the luma residual in `box`, reduce it in place and return True.
    """
    height, width = unshifted.shape
    area = np.s_[
        int(box.top * height) : math.ceil(box.bottom * height),
        int(box.left * width) : math.ceil(box.right * width),
    ]
    # Only the caption's own pixels: what shows between its strokes has moved.
    residual = level.residual[area]
    weights = np.square(residual, dtype=np.float32)
    aired, bounds = unshifted[area], (level.master[area], level.fit.expected[area])
    errors = np.abs(aired.clip(np.minimum(*bounds), np.maximum(*bounds)) - aired.astype(np.float32))
    is_displaced = (weights * errors).sum() < STILLS.displaced_share * (weights * residual).sum()
    if is_displaced:
        np.minimum(residual, errors.astype(np.uint8), out=residual)
    return bool(is_displaced)


def _fit_finest_level(master: Bytes, aired: Bytes, motion: Bytes, view: Floats) -> _Level:
    """The finest resolution that the channel preserves. Coarser ones refine a rough view."""
    if view is WHOLE_FRAME and (finest := _fit_level(master, aired, motion, view)).is_preserved:
        return finest
    pyramid = [(master, aired)]
    for _ in range(3):
        pyramid.append((halve_plane(pyramid[-1][0]), halve_plane(pyramid[-1][1])))
    finest = _fit_level(*pyramid.pop(), motion, view)
    while pyramid and (finer := _fit_level(*pyramid.pop(), motion, finest.fit.view)).is_preserved:
        finest = finer
    return finest


def _fit_level(master: Bytes, aired: Bytes, motion: Bytes, view: Floats) -> _Level:
    fit = fit_luma(master, aired, resample_plane(motion, WHOLE_FRAME, master.shape), view)
    residual = np.maximum(fit.aired, fit.expected) - np.minimum(fit.aired, fit.expected)
    contrast, shares = measure_tiles(fit.expected, residual, fit.motion, STILLS.min_contrast)
    shares.sort()
    # The other tiles are changed or covered.
    count = int(shares.searchsorted(np.float32(STILLS.max_contrast_share)))
    noise_share = float(shares[count // 2]) if count >= 20 else STILLS.default_noise_share
    return _Level(master, fit, residual, contrast, noise_share, count >= 0.75 * len(shares))


def _find_regions(
    level: _Level,
    expected_chroma: Bytes = _NO_CHROMA,
    aired_chroma: Bytes = _NO_CHROMA,
    max_noise: float = math.inf,
) -> list[Region]:
    fit, residual = level.fit, level.residual
    if len(aired_chroma):
        excess = _measure_chroma_excess(
            expected_chroma,
            aired_chroma,
            np.maximum(*map(measure_edges, expected_chroma)),
            STILLS.saturation_tolerance_share,
            STILLS.chroma_weight,
        )
        residual = _merge_residuals(residual, resample_plane(excess, WHOLE_FRAME, residual.shape))
    noise, luma_noise = (
        _find_steady_median(each, fit.motion, STILLS.max_fitted_motion)
        for each in (residual, level.residual)
    )
    # The luma bounds it, as a recoloured card may be most of what is steady.
    noise = min(noise, STILLS.max_chroma_noise_ratio * luma_noise, max_noise)
    residual = _subtract_motion(residual, fit.motion, STILLS.motion_weight)
    if residual.max() <= STILLS.min_outline_residual:
        return []
    differs = find_differing_tiles(
        residual,
        level.contrast,
        max(STILLS.noise_residual, STILLS.noise_floor_weight * noise),
        min(0.1 + STILLS.noise_weight * level.noise_share, STILLS.max_contrast_share),
    )
    # Dilation joins the letters of a word, and the parts of an overlay.
    labels, bounds = label_components(dilate_plane(differs).view(np.bool_))
    boxes = sorted(
        enumerate(bounds.tolist()),
        key=lambda each: (each[1][0] - each[1][2]) * (each[1][3] - each[1][1]),
    )
    expected, aired = Planes(fit.expected, expected_chroma), Planes(fit.aired, aired_chroma)
    regions = []
    for index, (top, left, _, _) in boxes[: STILLS.max_region_count]:
        crop = crop_component(residual, labels, index + 1, bounds[index])
        regions.append(
            measure_region(expected, aired, fit.motion, crop, top * CELL_PIXELS, left * CELL_PIXELS)
        )
    return [region for region in regions if region]


@kernel
def _measure_chroma_excess(
    expected: Bytes, aired: Bytes, edges: Bytes, saturation_share: float, weight: float
) -> NDArray[np.int16]:
    """Chroma is coded coarsely at edges, and SD and HD matrices differ in saturated colours."""
    excess = np.empty(edges.shape, np.int16)
    for y in range(edges.shape[0]):
        for x in range(edges.shape[1]):
            blue, red = np.float32(expected[0, y, x]), np.float32(expected[1, y, x])
            distance = np.sqrt((blue - aired[0, y, x]) ** 2 + (red - aired[1, y, x]) ** 2)
            saturation = np.sqrt((blue - _NEUTRAL_CHROMA) ** 2 + (red - _NEUTRAL_CHROMA) ** 2)
            tolerance = np.float32(0.5) * edges[y, x] + np.float32(saturation_share) * saturation
            excess[y, x] = np.int32(np.rint(np.float32(weight) * (distance - tolerance)))
    return excess


@kernel
def _merge_residuals(luma: Bytes, chroma: NDArray[np.int16]) -> Bytes:
    merged = np.empty_like(luma)
    for y in range(luma.shape[0]):
        for x in range(luma.shape[1]):
            merged[y, x] = max(np.int16(luma[y, x]), min(chroma[y, x], np.int16(255)))
    return merged


@kernel
def _subtract_motion(residual: Bytes, motion: Bytes, weight: float) -> Bytes:
    excess = np.empty_like(residual)
    for y in range(residual.shape[0]):
        for x in range(residual.shape[1]):
            value = np.float32(residual[y, x]) - np.float32(weight) * np.float32(motion[y, x])
            excess[y, x] = np.int32(np.rint(max(value, np.float32(0))))
    return excess


@kernel
def _find_steady_median(residual: Bytes, motion: Bytes, max_motion: float) -> float:
    """Of a grid of steady pixels. It is interpolated, since the residuals were rounded."""
    histogram, rank = np.zeros(256, np.int64), 0.0
    for y in range(0, residual.shape[0], 7):
        for x in range(0, residual.shape[1], 7):
            if motion[y, x] < max_motion:
                histogram[residual[y, x]] += 1
                rank += 0.5
    for value, count in enumerate(histogram):
        if count > rank:
            return float(value - 0.5 + rank / count)
        rank -= count
    return 0.0

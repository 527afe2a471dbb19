"""Compares the captions and solid colours that were archived in detail with a clip's stills."""

from collections.abc import Callable, Iterator
from copy import replace

import numpy as np

from monitor.airings.compare.outline import Region
from monitor.airings.compare.regions import follows_layout, to_thumbnail_slices
from monitor.airings.compare.samples import find_view
from monitor.airings.compare.still import StillComparison, compare_detail
from monitor.airings.findings import Box
from monitor.airings.match import Match
from monitor.airings.parameters import REGIONS, STILLS
from monitor.align import AirReader, Graphics
from monitor.kernels import kernel, to_kernel_array
from monitor.media import DETAIL_HEIGHT, DETAIL_WIDTH, Detail
from monitor.symbols import (
    STEADY_SECONDS,
    STEP_SECONDS,
    STILL_INTERVAL_STEPS,
    WHOLE_FRAME,
    Bytes,
    DetailStill,
    Flags,
)
from monitor.times import StreamTime

_NO_REGIONS = StillComparison([], has_detail=False)


def add_graphics_changes(
    match: Match,
    air: AirReader,
    stills: dict[int, StillComparison],
    is_usable: Callable[[StreamTime], bool],
) -> None:
    """Add to `stills` each region in which graphics were changed, for as long as it was shown."""
    for graphics in air.read_graphics(match.start, match.end):
        # They had held still for an interval, so an earlier still is valid for them too.
        origin = round(match.get_step(graphics.time + STEADY_SECONDS) / STILL_INTERVAL_STEPS) - 1
        is_whole = np.abs(find_view(match, air, graphics.time) - WHOLE_FRAME).max() < 1e-3
        if not (is_whole and is_usable(graphics.time)):
            continue
        if not (still := match.clip.load_detail_still(origin)):
            continue
        for region in _find_changes(still, graphics, graphics.time - match.get_still_time(origin)):
            for index in _iter_unchanged_stills(
                match, air, graphics.time, region.box, origin, still
            ):
                if is_usable(match.get_still_time(index)):
                    known = stills.get(index, _NO_REGIONS)
                    stills[index] = replace(known, regions=[*known.regions, replace(region)])


def _find_changes(still: DetailStill, graphics: Graphics, offset_seconds: float) -> list[Region]:
    """Overlays are left to the thumbnails, which show the whole of them."""
    detail, is_kept = graphics.decode_tiles()
    difference = _measure_difference(
        to_kernel_array(still.luma),
        still.chroma,
        still.get_motion(offset_seconds),
        detail.luma,
        detail.chroma,
        is_kept,
    )
    if difference <= STILLS.max_equal_graphics_difference:
        return []
    master = still.to_detail()
    aired = Detail(
        np.where(is_kept, detail.luma, master.luma),
        np.where(is_kept[::2, ::2], detail.chroma, master.chroma),
    )
    comparison = compare_detail(still, aired, offset_seconds, WHOLE_FRAME, is_kept[::4, ::4])
    regions = (comparison or _NO_REGIONS).regions
    return [change for each in regions if (change := _classify_region(each, master, aired))]


@kernel
def _measure_difference(
    luma: Bytes,
    chroma: Bytes,
    motion: Bytes,
    aired_luma: Bytes,
    aired_chroma: Bytes,
    is_kept: Flags,
) -> float:
    """The largest mean difference of a kept 4×4 block, less the master's own motion there."""
    largest = 0.0
    for row in range(motion.shape[0]):
        for column in range(motion.shape[1]):
            if is_kept[4 * row, 4 * column]:
                total = 0.0
                for y in range(4 * row, 4 * row + 4):
                    for x in range(4 * column, 4 * column + 4):
                        total += abs(np.float64(luma[y, x]) - aired_luma[y, x]) / 16
                for channel in range(2):
                    aired = np.float64(aired_chroma[channel, 2 * row, 2 * column])
                    total = max(total, abs(aired - chroma[channel, row, column]))
                largest = max(largest, total - motion[row, column])
    return largest


def _classify_region(region: Region, master: Detail, aired: Detail) -> Region | None:
    """Return a change, or None for an overlay. Its outline may lie outside the kept tiles."""
    if region.box.bottom - region.box.top < REGIONS.min_text_height_share:
        return None
    if region.own_colour_share < REGIONS.text_colour_share:
        # Thumbnails judge whatever changes the luma. No overlay changes only the colour.
        area = _to_detail_slices(region.box)
        differences = np.abs(master.luma[area].astype(np.int16) - aired.luma[area])
        differing_share = region.area_share * master.luma.size / differences.size
        same_share = (differences <= REGIONS.same_luma_difference).mean()
        if same_share - (1 - differing_share) < REGIONS.min_same_luma_share:
            return None
        region = replace(region, own_outline_share=1.0)
    return region if follows_layout([region]) else None


def _iter_unchanged_stills(
    match: Match, air: AirReader, time: StreamTime, box: Box, origin: int, still: DetailStill
) -> Iterator[int]:
    """Yield the stills around `origin` in which `box` is as in `still`, and on air as at `time`."""
    area, thumbnail_area = _to_detail_slices(box), to_thumbnail_slices(box)
    tolerance_seconds = STILL_INTERVAL_STEPS * STEP_SECONDS
    if not (picture := air.read_thumbnail(time, tolerance_seconds)):
        return
    for index, direction in ((origin, -1), (origin + 1, 1)):
        while (
            (master := match.clip.load_detail_still(index))
            and (aired := air.read_thumbnail(match.get_still_time(index), tolerance_seconds))
            and _is_unchanged(master.luma[area], still.luma[area])
            and _is_unchanged(aired.luma[thumbnail_area], picture.luma[thumbnail_area])
        ):
            yield index
            index += direction


def _to_detail_slices(box: Box) -> tuple[slice, slice]:
    left, top, right, bottom = np.rint(np.multiply(box, (DETAIL_WIDTH, DETAIL_HEIGHT) * 2))
    return slice(int(top), int(bottom)), slice(int(left), int(right))


def _is_unchanged(left: Bytes, right: Bytes) -> bool:
    return bool(np.abs(left.astype(np.int16) - right).mean() <= STILLS.max_steady_distance)

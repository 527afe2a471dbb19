"""Compares the stills of two masters, for the lint. Here, an overlay is a difference too."""

import numpy as np

from monitor.airings.compare.regions import link_regions
from monitor.airings.compare.still import StillComparison, compare_detail, compare_thumbnail
from monitor.align import Reference, TimeMap
from monitor.symbols import (
    MOVING_PIXEL,
    STEADY_SECONDS,
    STEP_SECONDS,
    STILL_INTERVAL_STEPS,
    WHOLE_FRAME,
    Flags,
)

_MAX_EQUAL_LUMA_DIFFERENCE, _MIN_VISIBLE_LUMA_DIFFERENCE = 12, 30
_NO_DIFFERENCE = StillComparison([], has_detail=False)


def compare_master_stills(
    reference: Reference, other: Reference, time_map: TimeMap, same: Flags
) -> tuple[Flags, bool]:
    """Return the steps that differ, and whether a difference is too slight to count."""
    clip, interval_seconds = reference.fingerprint, STILL_INTERVAL_STEPS * STEP_SECONDS
    shift = round(time_map.origin / interval_seconds)
    offset_seconds = shift * interval_seconds - time_map.origin
    indices = (same & clip.in_body)[STILL_INTERVAL_STEPS // 2 :: STILL_INTERVAL_STEPS].nonzero()[0]
    distances, stills = {}, {}
    for index in indices.tolist() if abs(offset_seconds) < STEADY_SECONDS else ():
        if clip.has_still(index) and other.fingerprint.has_still(index + shift):
            own, aired = clip.get_still(index), other.fingerprint.get_still(index + shift)
            aired = np.where((aired == MOVING_PIXEL) | (own == MOVING_PIXEL), own, aired)
            distances[index] = np.abs(aired.astype(np.int16) - own).max()
            if distances[index] > _MAX_EQUAL_LUMA_DIFFERENCE:
                stills[index] = compare_thumbnail(own, aired, WHOLE_FRAME)

    def compare_in_detail(index: int) -> StillComparison:
        own, aired = reference.load_detail_still(index), other.load_detail_still(index + shift)
        if not own or not aired or np.array_equal(own.image, aired.image):
            return _NO_DIFFERENCE
        return compare_detail(own, aired.to_detail(), offset_seconds, WHOLE_FRAME) or _NO_DIFFERENCE

    # Detail is slow, so start with the likeliest still, and stop at the first difference.
    tracks = link_regions(stills)
    for index in sorted(distances, key=lambda index: (-distances[index], -index)):
        if tracks:
            break
        stills[index] = compare_in_detail(index)
        if stills[index].regions:
            stills |= {i: compare_in_detail(i) for i in (index - 1, index + 1) if i in distances}
            tracks = link_regions(stills)
    differs = np.zeros(len(clip), np.bool_)
    for span in (track.stills for track in tracks):
        differs[span.start * STILL_INTERVAL_STEPS : span.stop * STILL_INTERVAL_STEPS] = True
    is_visible = max(distances.values(), default=0) > _MIN_VISIBLE_LUMA_DIFFERENCE
    return differs, is_visible or any(still.regions for still in stills.values())

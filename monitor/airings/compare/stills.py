"""Pairs a clip's stills with aired pictures: in detail where there is any, else as thumbnails."""

from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass

import numpy as np

from monitor.airings.compare.graphics import add_graphics_changes
from monitor.airings.compare.outline import Region
from monitor.airings.compare.regions import (
    RegionTrack,
    follows_layout,
    is_foreign,
    to_thumbnail_slices,
)
from monitor.airings.compare.samples import find_view
from monitor.airings.compare.still import StillComparison, compare_detail, compare_thumbnail
from monitor.airings.findings import Box
from monitor.airings.match import Match
from monitor.airings.parameters import DECODE, REGIONS, STILLS
from monitor.align import AirReader
from monitor.media import DecodeRange, Detail
from monitor.symbols import (
    MOVING_PIXEL,
    NEAR_SECONDS,
    STEADY_SECONDS,
    STEP_SECONDS,
    STILL_INTERVAL_STEPS,
    Bytes,
    DetailStill,
    Fingerprint,
    Flags,
    Floats,
)
from monitor.times import StreamTime

_MAX_SHARED_COUNT = 3
_MAX_OFFSET_SECONDS = STEADY_SECONDS - 0.025
_INTERVAL_SECONDS = STILL_INTERVAL_STEPS * STEP_SECONDS


@dataclass(frozen=True, slots=True)
class DetailSample:
    still_index: int
    time: StreamTime
    comparison: StillComparison


class AiredDetail:
    """One picture's comparisons. Versions of a clip share those of the stills that they share."""

    def __init__(self, time: StreamTime, load_detail: Callable[[], Detail | None]) -> None:
        self.time, self._load_detail = time, load_detail
        self._compared: list[tuple[DetailStill, Floats, StillComparison]] = []

    @property
    def shows_change(self) -> bool:
        regions = (region for _, _, comparison in self._compared for region in comparison.regions)
        return any(follows_layout([region]) for region in regions)

    def list_suspect_boxes(self) -> list[Box]:
        regions = (region for _, _, comparison in self._compared for region in comparison.regions)
        return [region.box for region in regions if _may_be_change(region)]

    def find_comparison(self, still: DetailStill, view: Floats) -> StillComparison | None:
        for other, other_view, comparison in self._compared[:_MAX_SHARED_COUNT]:
            if np.abs(view - other_view).max() <= 0.01 and still.is_copy_of(other):
                return comparison
        return None

    def compare_still(
        self, still: DetailStill, offset_seconds: float, view: Floats
    ) -> StillComparison | None:
        detail = self._load_detail()
        self._load_detail = lambda: detail  # Releases the decoded frame.
        if comparison := compare_detail(still, detail, offset_seconds, view) if detail else None:
            self._compared.append((still, view, comparison))
        return comparison


class DetailSampler:
    """Compares one picture for each still as it is decoded, so that no full frame is stored."""

    def __init__(self) -> None:
        self.samples: list[DetailSample] = []
        self._sampled: set[int] = set()
        self._latest: tuple[int, DetailStill, StillComparison] | None = None
        self._deferred: AiredDetail | None = None
        self._previous_time = self._latest_time = StreamTime(-np.inf)

    def process_picture(self, match: Match, air: AirReader, aired: AiredDetail) -> list[StreamTime]:
        """Return the times of suspected changes. A picture may have waited for a nearer one."""
        index, offset = _find_nearest_still(match, aired.time)
        spacing, self._previous_time = abs(aired.time - self._previous_time), aired.time
        self._latest_time = max(self._latest_time, aired.time)
        is_nearer_due = (
            offset < -NEAR_SECONDS and abs(offset + spacing) < -offset and not aired.shows_change
        )
        deferred, self._deferred = self._deferred, aired if is_nearer_due else None
        due = [] if is_nearer_due else [aired]
        if deferred and _find_nearest_still(match, deferred.time)[0] != index:
            due.insert(0, deferred)
        for each in due:
            self._sample_picture(match, air, each)
        return [e.time for e in due if not all(map(self._is_logo, e.list_suspect_boxes()))]

    def _is_logo(self, box: Box) -> bool:
        """Whether an overlay has had exactly this box."""
        regions = (each for sample in self.samples for each in sample.comparison.regions)
        boxes = (each.box for each in regions if is_foreign(each))
        return any(np.allclose(each, box, 0, 2 * REGIONS.box_tolerance_share) for each in boxes)

    def _sample_picture(self, match: Match, air: AirReader, aired: AiredDetail) -> None:
        index, offset = _find_nearest_still(match, aired.time)
        if index in self._sampled or abs(offset) > _MAX_OFFSET_SECONDS:
            return
        self._sampled.add(index)
        if not (still := match.clip.load_detail_still(index)):
            return
        view = find_view(match, air, aired.time)
        comparison = aired.find_comparison(still, view) or self._reuse_comparison(index, still)
        if not comparison:
            comparison = aired.compare_still(still, offset, view)
            self._latest = (index, still, comparison) if comparison else None
        if comparison:
            self.samples.append(DetailSample(index, aired.time, comparison))

    def list_missing_ranges(self, match: Match, start: StreamTime) -> list[DecodeRange]:
        """A caption lasts for two stills, so no two in a row from `start` may lack a picture."""
        if start > self._latest_time:
            return []
        index, offset = _find_nearest_still(match, self._latest_time)
        index -= offset < -_MAX_OFFSET_SECONDS  # It is now the still that the picture follows.
        is_between = abs(offset) > _MAX_OFFSET_SECONDS
        if not is_between or index in self._sampled:
            return []
        still_time = match.get_still_time(index + 1)
        end = still_time - _MAX_OFFSET_SECONDS / 2
        return [DecodeRange(self._latest_time, end, DECODE.tracking_spacing_seconds)]

    def _reuse_comparison(self, index: int, still: DetailStill) -> StillComparison | None:
        """A change arrives with new content in the master. Until then, overlays are sampled."""
        if not self._latest:
            return None
        latest_index, latest_still, comparison = self._latest
        is_recent = 0 < index - latest_index <= STILLS.max_reuse_count
        # Repeating a faint region must not turn it into a change.
        if not is_recent or any(map(_may_be_change, comparison.regions)):
            return None
        change = still.measure_steady_change(latest_still, STILLS.steady_motion)
        return comparison if change < STILLS.min_new_content_difference else None


def _may_be_change(region: Region) -> bool:
    """Whether it would be a change if it lasted, though it may be too faint on its own."""
    return follows_layout([region] * (STILLS.max_reuse_count + 1))


def collect_stills(
    match: Match, air: AirReader, similar: Flags, details: Sequence[DetailSample]
) -> dict[int, StillComparison]:
    """Compare the stills that fall on steps whose descriptors are `similar`."""
    clip, stills = match.clip.fingerprint, {}
    usable = (similar & clip.in_body).tolist()

    def is_usable(time: StreamTime) -> bool:
        # A frame at the very edge of what matched may already belong to something else.
        step = match.get_step(time)
        return 0 < step < len(usable) - 1 and all(usable[step - 1 : step + 2])

    for sample in details:
        # The time map may have moved since. Within a static shot, that changes nothing.
        index, offset = _find_nearest_still(match, sample.time)
        is_aligned = index == sample.still_index and abs(offset) <= STEADY_SECONDS
        if is_usable(sample.time) and (is_aligned or clip.is_same_still(index, sample.still_index)):
            stills[index] = comparison = sample.comparison
            if abs(offset) > comparison.max_offset_seconds + STEP_SECONDS / 2:
                steady = [each for each in comparison.regions if _is_steady(clip, index, each.box)]
                stills[index] = replace(comparison, regions=steady)
    for index in similar[STILL_INTERVAL_STEPS // 2 :: STILL_INTERVAL_STEPS].nonzero()[0].tolist():
        if index not in stills and clip.has_still(index):
            picture = air.read_thumbnail(match.get_still_time(index), _MAX_OFFSET_SECONDS)
            is_between = not picture and match.look_back and clip.has_still(index + 1)
            if is_between:
                time = match.get_still_time(index + 0.5)
                picture = air.read_thumbnail(time, _INTERVAL_SECONDS / 2 - _MAX_OFFSET_SECONDS)
            if picture and is_usable(picture.time):
                still = _merge_stills(clip, index) if is_between else clip.get_still(index)
                view = find_view(match, air, picture.time)
                stills[index] = compare_thumbnail(still, picture.luma, view)
    if match.look_back:
        add_graphics_changes(match, air, stills, is_usable)
    return stills


def _merge_stills(clip: Fingerprint, index: int) -> Bytes:
    """What is steady from the still at `index` to the next."""
    still, following = clip.get_still(index), clip.get_still(index + 1)
    difference = np.maximum(still, following) - np.minimum(still, following)
    return np.where(difference > REGIONS.same_luma_difference, np.uint8(MOVING_PIXEL), still)


def locate_change(match: Match, air: AirReader, change: RegionTrack) -> slice:
    """The steps of a change, which starts and ends somewhere between two stills."""
    first = _find_change_edge(match, air, change, change.stills[0], -1)
    return slice(max(first, 0), _find_change_edge(match, air, change, change.stills[-1], 1))


def _find_change_edge(
    match: Match, air: AirReader, change: RegionTrack, still_index: int, direction: int
) -> int:
    """Walk outward for as long as the region looks as it does in this still."""
    origin, body = (
        round((still_index + 0.5) * STILL_INTERVAL_STEPS),
        match.clip.fingerprint.info.body,
    )
    next_step = origin + direction * STILL_INTERVAL_STEPS
    # The next still cannot show a change that begins while it must be steady.
    step_count = STILL_INTERVAL_STEPS + round(1.5 * STEADY_SECONDS / STEP_SECONDS)
    steps = (origin + direction * np.arange(step_count)).clip(body[0], body[1] - 1)
    pictures = [
        air.read_thumbnail(match.get_step_time(step), STEADY_SECONDS) for step in steps.tolist()
    ]
    if not pictures[0] or not body[0] <= next_step < body[1]:
        return next_step
    region = to_thumbnail_slices(change.box, find_view(match, air, pictures[0].time))
    crops = np.array([(each or pictures[0]).luma[region] for each in pictures], np.float32)
    distances = np.sqrt(np.square(crops - crops[0]).mean((1, 2)))
    has_left = distances > min(distances.max() / 2, STILLS.max_steady_distance)
    return int(steps[has_left.argmax()]) if has_left.any() else (origin + next_step) // 2


def _is_steady(clip: Fingerprint, index: int, box: Box) -> bool:
    if not clip.has_still(index):
        return False
    return bool((clip.get_still(index)[to_thumbnail_slices(box)] != MOVING_PIXEL).mean() > 0.5)


def _find_nearest_still(match: Match, time: StreamTime) -> tuple[int, float]:
    """Its index, and the seconds from it to `time`."""
    index = int(match.time_map.to_clip_time(time) // _INTERVAL_SECONDS)
    return index, time - match.get_still_time(index)

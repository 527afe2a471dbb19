"""Decides, for the regions that differ in a clip's stills, which are changed and which covered.

A change alters the master's own content, so it follows the master's edges, keeps to its colours,
and lasts as long as that content does. An overlay ignores the master's layout and timing.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from monitor.airings.compare.outline import Region
from monitor.airings.compare.still import StillComparison
from monitor.airings.findings import Box
from monitor.airings.parameters import REGIONS
from monitor.media import THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH
from monitor.symbols import MOVING_PIXEL, WHOLE_FRAME, Fingerprint, Flags, Floats

type _Stills = Mapping[int, StillComparison]


@dataclass(frozen=True, slots=True, eq=False)
class RegionTrack:
    """Regions that overlap from still to still, with the index of each one's still."""

    regions: list[tuple[int, Region]]

    @property
    def stills(self) -> range:
        indices = [index for index, _ in self.regions]
        return range(min(indices), max(indices) + 1)

    @property
    def box(self) -> Box:
        return join_boxes([region.box for _, region in self.regions])

    @property
    def area_share(self) -> float:
        return sum(region.area_share for _, region in self.regions) / len(self.stills)


@dataclass(frozen=True, slots=True)
class RegionVerdict:
    changes: list[RegionTrack]
    covered: float
    unexplained: float
    """The mean share of a still that differs for any reason. It ranks versions."""


def classify_regions(clip: Fingerprint, stills: _Stills) -> RegionVerdict:
    if not stills:
        return RegionVerdict([], 0.0, 0.0)
    covered = np.zeros((max(stills) + 1, THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH), np.bool_)
    tracks = link_regions(stills)
    overlays = [
        track
        for track in tracks
        if not follows_layout([region for _, region in track.regions])
        or _is_seen_intact(clip, stills, track)
        or _outlasts_content(track)
    ]
    changes = [
        t for t in tracks if t not in overlays and _is_lasting(t) and not _lies_under(t, overlays)
    ]
    for track in overlays:
        covered[track.stills] |= _rasterise_track(track)
    unexplained = sum(track.area_share * len(track.stills) for track in tracks) / len(stills)
    # A stroke that is added to the master's text is tiny, but it is what separates versions.
    colours = (np.mean([region.own_colour_share for _, region in each.regions]) for each in tracks)
    unexplained += REGIONS.text_weight * sum(
        bool(each >= REGIONS.text_colour_share) for each in colours
    )
    return RegionVerdict(changes, float(covered[list(stills)].mean()), unexplained)


def link_regions(stills: _Stills) -> list[RegionTrack]:
    """Return the differences that last, or that are too large to be a coding fault."""
    tracks: dict[tuple[int, Region], RegionTrack] = {}
    indices = sorted(stills)
    for position, index in enumerate(indices):
        # Where few pictures were kept, the previous still may be several intervals back.
        previous = indices[max(position - 2, 0) : position]
        near = [i for i in previous if i >= index - REGIONS.max_link_count]
        earlier = [(i, each) for i in near for each in stills[i].regions]
        for region in stills[index].regions:
            linked = dict.fromkeys(tracks[each] for each in earlier if _continues(each[1], region))
            track = max(linked, key=lambda each: len(each.regions), default=RegionTrack([]))
            added = [each for other in linked if other is not track for each in other.regions]
            track.regions.extend([*added, (index, region)])
            tracks |= dict.fromkeys([*added, (index, region)], track)
    return [
        track
        for track in dict.fromkeys(tracks.values())
        if len(track.stills) > 1 or track.area_share >= REGIONS.min_single_still_share
    ]


def join_boxes(boxes: list[Box]) -> Box:
    left, top, right, bottom = zip(*boxes, strict=True)
    return Box(*(round(edge, 3) for edge in (min(left), min(top), max(right), max(bottom))))


def to_thumbnail_slices(box: Box, view: Floats = WHOLE_FRAME) -> tuple[slice, slice]:
    def to_slice(low: float, high: float, centre: float, extent: float, size: int) -> slice:
        start, stop = (round(max(centre + (edge - 0.5) * extent, 0) * size) for edge in (low, high))
        return slice(start, max(stop, start + 1))

    x, y, width, height = view[0].tolist()
    return (
        to_slice(box.top, box.bottom, y, height, THUMBNAIL_HEIGHT),
        to_slice(box.left, box.right, x, width, THUMBNAIL_WIDTH),
    )


def _rasterise_track(track: RegionTrack) -> Flags:
    """A pixel that is covered in an earlier and in a later still is covered in between."""
    masks = np.zeros((len(track.stills), THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH), np.bool_)
    first = track.stills.start
    for index, region in track.regions:
        masks[index - first, *to_thumbnail_slices(region.box)] = True
    return np.asarray(np.logical_or.accumulate(masks) & np.logical_or.accumulate(masks[::-1])[::-1])


def _continues(earlier: Region, later: Region) -> bool:
    """Parts of an overlay vanish wherever the master has the same colour, or moves."""
    a, b = earlier.box, later.box
    width = min(a.right, b.right) - max(a.left, b.left)
    shared = max(width, 0) * (min(a.bottom, b.bottom) - max(a.top, b.top))
    smaller, larger = sorted(map(_compute_area, (a, b)))
    return shared >= max(smaller / 2, REGIONS.min_overlap_share * larger)


def _compute_area(box: Box) -> float:
    return (box.right - box.left) * (box.bottom - box.top)


def _outlasts_content(track: RegionTrack) -> bool:
    """A translucent logo resembles other text while it lies on the master's own, but not after."""
    min_area = _compute_area(track.box) / 2
    return any(
        is_foreign(each) and _compute_area(each.box) >= min_area for _, each in track.regions
    )


def is_foreign(region: Region) -> bool:
    """Whether its outline follows no edge of the master."""
    has_outline = region.outline_pixels >= REGIONS.min_outline_pixels
    return has_outline and region.own_outline_share <= REGIONS.foreign_outline_share


def _is_lasting(track: RegionTrack) -> bool:
    """A region with no steady outline is motion, and does not confirm the still before it."""
    stills = {
        index
        for index, region in track.regions
        if region.outline_pixels >= REGIONS.min_outline_pixels / 2
    }
    return len(stills) > 1 or track.area_share >= REGIONS.min_single_still_share


def _lies_under(track: RegionTrack, overlays: list[RegionTrack]) -> bool:
    """A translucent overlay shows in places only as a weakening of the master's own edges."""
    extents = [(each.stills, each.box) for each in overlays]
    return all(
        any(
            stills.start - 1 <= index <= stills.stop
            and (np.subtract(region.box, box) * (1, 1, -1, -1)).min() > -REGIONS.box_tolerance_share
            for stills, box in extents
        )
        for index, region in track.regions
    )


def follows_layout(regions: list[Region]) -> bool:
    """Other text has the master's colours. Another colour has exactly the master's outline."""
    total = sum(region.outline_pixels for region in regions)
    if total < REGIONS.min_outline_pixels:
        return False
    outline = sum(each.own_outline_share * each.outline_pixels for each in regions) / total
    colour = sum(each.own_colour_share * each.outline_pixels for each in regions) / total
    area_share = max(region.area_share for region in regions)
    is_other_text = (
        outline >= REGIONS.text_outline_share
        and colour >= REGIONS.text_colour_share
        and 2 * sum(each.outline_pixels for each in regions if each.is_one_sided) <= total
    )
    is_recoloured = (
        outline >= REGIONS.recoloured_outline_share and colour < REGIONS.recoloured_colour_share
    )
    return bool(is_other_text or (is_recoloured and area_share >= REGIONS.min_certain_share))


def _is_seen_intact(clip: Fingerprint, stills: _Stills, track: RegionTrack) -> bool:
    """Whether the same content of the master aired unaltered just before or after."""
    first, last, area = track.stills[0], track.stills[-1], to_thumbnail_slices(track.box)
    for inner, outer in ((first, first - 1), (last, last + 1)):
        is_comparable = outer in stills and stills[outer].has_detail >= stills[inner].has_detail
        if is_comparable and clip.has_still(inner) and clip.has_still(outer):
            own, other = (clip.get_still(index)[area].astype(np.int16) for index in (inner, outer))
            if (
                own.min() > MOVING_PIXEL
                and np.abs(own - other).max() <= REGIONS.same_luma_difference
            ):
                return track.area_share >= REGIONS.min_certain_share
    return False

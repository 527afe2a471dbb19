"""Cut a video into shots, each with its middle frame."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from monitor.ingest import ColourPicture
from monitor.semantic.signatures import Rgb

MIN_SHOT_SECONDS = 0.3
# A cut changes the mean pixel by this many levels of 255, and by this many times more than
# the frames on either side do. Motion is steady and a flash has two edges, so neither passes.
CUT_LEVELS, CUT_RATIO, CUT_CONTEXT_FRAMES = 10.0, 1.8, 2
# A dissolve or fade changes the mean pixel this much, and this share of the colours, in this time.
DISSOLVE_LEVELS, DISSOLVE_SHARE, DISSOLVE_SECONDS = 30.0, 0.6, 1.0
MAX_CANDIDATES = 64


class Shot(NamedTuple):
    start: float
    end: float
    key_frame: Rgb


def find_shots(pictures: Iterable[ColourPicture]) -> Iterator[Shot]:
    """Memory is constant in the length of the video and of its shots."""
    shot: _OpenShot | None = None
    for frame, is_cut in _mark_cuts(_describe_frames(pictures)):
        if shot is None:
            shot = _OpenShot(frame)
        elif shot.is_ended_by(frame, is_cut):
            yield shot.close(frame.picture.time)
            shot = _OpenShot(frame)
        else:
            shot.add_frame(frame)
    if shot is not None:
        yield shot.close(frame.picture.time + frame.picture.duration)


class _Frame(NamedTuple):
    picture: ColourPicture
    small: Rgb
    change: float


def _describe_frames(pictures: Iterable[ColourPicture]) -> Iterator[_Frame]:
    previous = None
    for picture in pictures:
        small = cv2.resize(picture.rgb, (24, 24), interpolation=cv2.INTER_AREA).astype(np.uint8)
        yield _Frame(picture, small, 0.0 if previous is None else _measure_change(previous, small))
        previous = small


def _measure_change(before: Rgb, after: Rgb) -> float:
    return cv2.norm(before, after, cv2.NORM_L1) / before.size


def _is_replaced(before: _Frame, after: _Frame) -> bool:
    if _measure_change(before.small, after.small) < DISSOLVE_LEVELS:
        return False
    old, new = (
        cv2.calcHist([frame.small], [0, 1, 2], None, [4] * 3, [0, 256] * 3)
        for frame in (before, after)
    )
    kept = cv2.compareHist(old, new, cv2.HISTCMP_INTERSECT) / before.small[..., 0].size
    return kept < 1 - DISSOLVE_SHARE


def _mark_cuts(frames: Iterable[_Frame]) -> Iterator[tuple[_Frame, bool]]:
    behind = deque([0.0], maxlen=CUT_CONTEXT_FRAMES)
    ahead: deque[_Frame] = deque()

    def classify_oldest() -> tuple[_Frame, bool]:
        frame = ahead.popleft()
        context = max([*behind, *(later.change for later in ahead)])
        behind.append(frame.change)
        return frame, frame.change > max(CUT_LEVELS, CUT_RATIO * context)

    for newest in frames:
        ahead.append(newest)
        if len(ahead) > CUT_CONTEXT_FRAMES:
            yield classify_oldest()
    while ahead:
        yield classify_oldest()


class _OpenShot:
    """Keeps evenly spaced frames at a doubling stride, since its midpoint is not yet known."""

    def __init__(self, first: _Frame) -> None:
        self._start = first.picture.time
        self._recent = deque([first])
        self._candidates = [first.picture]
        self._frame_count, self._stride = 1, 1

    def is_ended_by(self, frame: _Frame, is_cut: bool) -> bool:
        age = frame.picture.time - self._start
        if is_cut:
            return age >= MIN_SHOT_SECONDS
        # The minimum age skips the dissolve that began this shot. Two pairs rule out a flash.
        apart = len(self._recent) // 8
        pairs = ((self._recent[0], self._recent[-1 - apart]), (self._recent[apart], frame))
        return age >= 2 * DISSOLVE_SECONDS and all(_is_replaced(*pair) for pair in pairs)

    def add_frame(self, frame: _Frame) -> None:
        self._recent.append(frame)
        while frame.picture.time - self._recent[0].picture.time > DISSOLVE_SECONDS:
            self._recent.popleft()
        if self._frame_count % self._stride == 0:
            self._candidates.append(frame.picture)
        if len(self._candidates) > MAX_CANDIDATES:
            self._candidates, self._stride = self._candidates[::2], self._stride * 2
        self._frame_count += 1

    def close(self, end: float) -> Shot:
        middle = (self._start + end) / 2
        nearest = min(self._candidates, key=lambda picture: abs(picture.time - middle))
        return Shot(self._start, end, nearest.rgb)

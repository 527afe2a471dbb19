"""The frozen values that pass from tracking to comparison, and from comparison to verdicts."""

from copy import replace
from dataclasses import dataclass, field

import numpy as np

from monitor.airings.findings import Aspect, Box
from monitor.airings.parameters import VERDICT
from monitor.align import Reference, TimeMap
from monitor.span import Span
from monitor.symbols import STEP_SECONDS, STILL_INTERVAL_STEPS, ClipInfo, Flags, Floats, Times
from monitor.times import ClipTime, StreamTime


@dataclass(frozen=True, slots=True, eq=False)
class Match:
    """A candidate's current alignment of a clip with the air."""

    clip: Reference
    time_map: TimeMap
    view: Floats
    language: int | None
    """Set if the clip is tracked by its sound."""
    pitch: float
    first_time: StreamTime
    last_time: StreamTime
    evidence_seconds: float = 0.0
    """How much air matched a distinctive part of the clip."""
    look_back: bool = False
    second_view: Floats | None = None
    """Set if the channel resized the picture in mid-clip."""
    is_interrupted: bool = False
    """The input stopped while the clip was tracked."""
    candidate_id: object = field(default_factory=object)

    @property
    def start(self) -> StreamTime:
        return self.get_step_time(self.clip.fingerprint.info.body[0])

    @property
    def end(self) -> StreamTime:
        return self.get_step_time(self.clip.fingerprint.info.body[1])

    @property
    def padded_end(self) -> StreamTime:
        return self.time_map.to_stream_time(ClipTime(self.clip.fingerprint.info.seconds))

    @property
    def matched_span(self) -> Span:
        return Span(self.first_time, self.last_time)

    @property
    def step_centres(self) -> Times:
        return self.time_map.to_stream_time(self.clip.fingerprint.times + STEP_SECONDS / 2)

    @property
    def info(self) -> ClipInfo:
        return self.clip.fingerprint.info

    @property
    def has_picture(self) -> bool:
        return self.clip.fingerprint.info.has_picture

    @property
    def min_partial_seconds(self) -> float:
        body_seconds = self.clip.fingerprint.info.body_seconds
        return max(VERDICT.min_partial_seconds, VERDICT.min_partial_share * body_seconds)

    def get_step_time(self, step: float) -> StreamTime:
        return self.time_map.to_stream_time(ClipTime(step * STEP_SECONDS))

    def get_still_time(self, index: float) -> StreamTime:
        return self.get_step_time((index + 0.5) * STILL_INTERVAL_STEPS)

    def get_step(self, time: StreamTime) -> int:
        return round(self.time_map.to_clip_time(time) / STEP_SECONDS)


@dataclass(frozen=True, slots=True, eq=False)
class Comparison:
    """How a finished match compares with the air, for each step of its clip."""

    match: Match
    same: Flags
    """On the tracked track: the picture, or else the sound."""
    other_sound: Flags
    present: Flags
    """The clip was on air on at least one track."""
    unseen: Flags
    edge_error_seconds: float = 0.0
    """Caused by the spacing of the decoded pictures."""
    confidence: float = 0.0
    closeness: float = 0.0
    """Ranks versions that explain the same air equally well."""
    compared: tuple[Aspect, ...] = ("sound",)
    covered: float = 0.0
    unexplained: float = 0.0
    """The share of the picture that differs, whether covered or changed."""
    changed_boxes: tuple[tuple[slice, Box], ...] = ()
    """The steps and the position of each change that the stills show."""
    cut: Flags | None = None
    """Steps that were removed from inside the airing."""
    sound_score: float = 0.0
    lip_sync_seconds: float | None = None

    @classmethod
    def create_empty(cls, match: Match) -> Comparison:
        return cls(match, *np.zeros((4, len(match.clip.fingerprint)), np.bool_))

    def exclude_span(self, span: Span) -> Comparison:
        free = (self.match.step_centres < span.start) | (self.match.step_centres >= span.end)
        return replace(
            self, same=self.same & free, present=self.present & free, unseen=self.unseen & free
        )


def compute_logistic(margin: float) -> float:
    return float(1 / (1 + np.exp(-np.clip(margin, -30, 30))))

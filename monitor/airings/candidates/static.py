"""Tracks a clip in which nothing moves. However long its picture is held, it airs once."""

from copy import replace

import numpy as np

from monitor.airings.candidates.picture import PictureCandidate
from monitor.airings.parameters import DECODE, PICTURE
from monitor.align import Samples, SeedHit, TimeMap, compute_similarity_near
from monitor.media import DecodeRange
from monitor.symbols import STEP_SECONDS, Descriptors, Fingerprint, Floats, find_runs, to_steps
from monitor.times import StreamTime

_MIN_PICTURE_SCORE, _MIN_SOUND_SCORE = 0.97, 0.8


def is_static(clip: Fingerprint) -> bool:
    """Whether neither the picture nor the sound determines a position in the clip."""
    return bool(
        (_score_against_middle(clip.pictures, clip.pictures) >= _MIN_PICTURE_SCORE).all()
        and (
            _score_against_middle(sounds := clip.sounds[clip.distinctive_sounds][3:-3], sounds)
            >= _MIN_SOUND_SCORE
        ).all()
    )


def _score_against_middle(rows: Descriptors, master: Descriptors) -> Floats:
    return compute_similarity_near(rows, np.full(len(rows), len(master) // 2), master, 0)


class StaticCandidate(PictureCandidate):
    def explains_seed(self, seed: SeedHit) -> bool:
        return self._is_held_at(seed.time)

    def get_decode_ranges(self) -> list[DecodeRange]:
        end = max(StreamTime(np.ceil(self._air.picture_span.end) + 2), self.match.padded_end)
        hold = DecodeRange(self._seed.time, end, DECODE.tracking_spacing_seconds)
        return [*super().get_decode_ranges(), hold]

    def is_over(self, now: StreamTime) -> bool:
        return super().is_over(now) and not self._is_held_at(now)

    def fit_match(self, now: StreamTime, *, final: bool = False) -> None:
        hold, seconds = self._read_hold(now) if final else None, self._clip.info.seconds
        if not hold or hold.times[-1] - hold.times[0] < seconds + 1:
            super().fit_match(now, final=final)
            return
        self.match = replace(
            self.match,
            time_map=TimeMap(self._find_origin(hold)),
            first_time=StreamTime(hold.times[0]),
            last_time=StreamTime(hold.times[-1]),
            evidence_seconds=seconds,
        )

    def _is_held_at(self, time: StreamTime) -> bool:
        hold = self._read_hold(time)
        return bool(hold and hold.times[-1] > time - 0.1)

    def _read_hold(self, now: StreamTime) -> Samples:
        """The unbroken run of the clip's picture around the seed."""
        time, seconds = self._seed.time, self._clip.info.seconds
        end = min(now + 1e-3, time + PICTURE.max_hold_seconds + seconds)
        samples = self._air.read_pictures(time - seconds, end, self.match.view, 700)
        scores = _score_against_middle(samples.descriptors, self._clip.pictures)
        for first, stop in find_runs(scores >= PICTURE.static_score):
            if samples.times[stop - 1] >= time - DECODE.tracking_spacing_seconds:
                return Samples(samples.times[first:stop], samples.descriptors[first:stop])
        return samples.slice_from(StreamTime(np.inf))

    def _find_origin(self, hold: Samples) -> StreamTime:
        """A small change, such as a clock, may align the clip. Else it starts with the hold."""
        seconds, master = self._clip.info.seconds, self._clip.pictures
        origins = np.arange(hold.times[0], hold.times[-1] - seconds + STEP_SECONDS, STEP_SECONDS)

        def measure_distance(origin: float) -> float:
            inside = slice(*hold.times.searchsorted((origin, origin + seconds)))
            expected = master.take(to_steps(hold.times[inside] - origin), axis=0, mode="clip")
            errors = (hold.descriptors[inside].astype(np.float32) - expected) ** 2
            return float(errors.mean()) if errors.size else np.inf

        distances = np.array([measure_distance(origin) for origin in origins])
        is_distinct = distances.min() < 0.6 * np.median(distances)
        return StreamTime(origins[distances.argmin() if is_distinct else 0])

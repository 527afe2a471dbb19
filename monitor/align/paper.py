"""The aligner paper's method as printed: fragments of consecutive frames, and Algorithm 1."""

from collections import deque
from typing import override

import numpy as np

from monitor.align.aligner import Aligner, OffsetVotes, vote_for_offsets
from monitor.align.buffer.channel_buffer import FrameFeatures
from monitor.align.buffer.track import RollingTrack
from monitor.align.distance import compute_edit_distances
from monitor.align.index.fragments import compute_fragment_keys
from monitor.media import Picture
from monitor.symbols import (
    STEP_SECONDS,
    Alphabet,
    Bytes,
    Fingerprint,
    Integers,
    find_nearest,
    to_steps,
)
from monitor.times import StreamTime

_MAX_FRAGMENT_FRAMES = 49


def create_aligner(alphabet: Alphabet) -> Aligner:
    """The one place where the method that an alphabet was trained for selects behaviour."""
    bounds = alphabet.method.bounds
    return PaperAligner(alphabet, *bounds) if bounds else Aligner(alphabet)


class PaperAligner(Aligner):
    needs_every_frame = True

    def __init__(self, alphabet: Alphabet, max_distance: int, margin: int) -> None:
        super().__init__(alphabet)
        self._max_distance, self._margin = max_distance, margin
        self._recent = deque[tuple[StreamTime, Bytes]](maxlen=_MAX_FRAGMENT_FRAMES)

    @override
    def extract_features(self, picture: Picture, *, with_views: bool) -> FrameFeatures:
        return super().extract_features(picture, with_views=False)

    @override
    def find_offsets(self, clip: Fingerprint, track: RollingTrack) -> OffsetVotes:
        """A clip aired if its best distance is within d, wherever it is within c of the best."""
        symbols, usable = clip.picture_symbols[None], np.ones(len(clip), np.bool_)
        found = vote_for_offsets(track, symbols, usable, self.seeding, self.seeding.max_hits, 1)
        origins, best = found.air_steps - found.clip_steps, self._max_distance
        distances: dict[int, int] = {}
        for index, origin in enumerate(origins.tolist()):
            if all(abs(origin - origins[other]) > len(clip) // 2 for other in distances):
                aired = track.symbols[find_nearest(track.times, clip.times + origin * STEP_SECONDS)]
                bound = best + self._margin - 1
                distances[index] = int(compute_edit_distances(aired[None], symbols, bound)[0])
                best = min(best, distances[index])
        bound = best + self._margin if best in distances.values() else 0
        hits = [index for index, distance in distances.items() if distance < bound]
        return OffsetVotes(found.clip_steps[hits], found.air_steps[hits], found.votes[hits])

    @override
    def _compute_keys(
        self, time: StreamTime, symbols: Bytes, rows: Integers
    ) -> tuple[Integers, Integers]:
        self._recent.append((time, symbols[0, 0]))
        times, history = map(np.array, zip(*self._recent, strict=True))
        ends = rows + len(times) - 1
        keys = compute_fragment_keys(history[None], to_steps(times), ends, self.seeding)
        return keys, keys.ravel()

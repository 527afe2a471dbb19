"""How pictures become index keys, and how a clip is looked up. `paper.py` has the alternative."""

from dataclasses import dataclass

import numpy as np

from monitor.align.buffer.channel_buffer import FrameFeatures
from monitor.align.buffer.track import RollingTrack
from monitor.align.index.fragments import compute_fragment_keys
from monitor.align.index.votes import select_top_votes
from monitor.media import Picture
from monitor.symbols import (
    WHOLE_FRAME,
    Alphabet,
    Bytes,
    Fingerprint,
    Flags,
    Integers,
    SeedParameters,
    describe_pictures,
    find_dominant_rectangle,
    has_contrast,
    propose_views,
    remove_rectangle,
    scale_descriptors,
)
from monitor.times import StreamTime

_MAX_OFFSET_COUNT = 2000
_MAX_HITS_PER_FRAGMENT = 2000
"""In a buffer, unlike a watchlist, a fragment is common when its clip airs often."""
_OFFSET_BIN_STEPS = 12


@dataclass(frozen=True, slots=True)
class OffsetVotes:
    """Where a clip may have aired, by descending votes: a hit's step in the clip and on air."""

    clip_steps: Integers
    air_steps: Integers
    votes: Integers


class Aligner:
    """A fragment lies within one frame, so that any subset of the frames can be decoded."""

    needs_every_frame = False

    def __init__(self, alphabet: Alphabet) -> None:
        self.alphabet, self.seeding = alphabet, alphabet.method.seeding
        self._indexed_second, self._indexed_keys = 0, set[int]()

    def extract_features(self, picture: Picture, *, with_views: bool) -> FrameFeatures:
        views = propose_views(picture.luma) if with_views else WHOLE_FRAME
        descriptors = describe_pictures(picture.luma[None], views)[0]
        if with_views and (rectangle := find_dominant_rectangle(descriptors[0])) is not None:
            views = np.concatenate((views, WHOLE_FRAME))
            descriptors = np.concatenate(
                (descriptors, remove_rectangle(descriptors[:1], rectangle))
            )
        symbols = self.alphabet.quantise_pictures(picture.luma[None], descriptors)
        rows = has_contrast(descriptors).nonzero()[0]
        keys, new_keys = self._compute_keys(picture.time, symbols, rows)
        return FrameFeatures(picture.time, views, descriptors, symbols[0], rows, keys, new_keys)

    def find_offsets(self, clip: Fingerprint, track: RollingTrack) -> OffsetVotes:
        usable = clip.distinctive_pictures
        rows, symbols = _sample_rows(usable, self.seeding), np.stack((clip.picture_symbols,) * 2)
        features = scale_descriptors(clip.pictures[rows])
        symbols[:, rows] = self.alphabet.picture.quantise_features(features)
        return vote_for_offsets(
            track, symbols, usable, self.seeding, _MAX_HITS_PER_FRAGMENT, _OFFSET_BIN_STEPS
        )

    def _compute_keys(
        self, time: StreamTime, symbols: Bytes, rows: Integers
    ) -> tuple[Integers, Integers]:
        steps = np.zeros(symbols.shape[1], np.int64)
        keys = compute_fragment_keys(symbols, steps, rows, self.seeding, probe=True)
        # A static shot repeats its fragments. One entry a second is enough to find it.
        if int(time) != self._indexed_second:
            self._indexed_second, self._indexed_keys = int(time), set()
        new_keys = set(keys[:, : len(self.seeding.layout)].ravel().tolist()) - self._indexed_keys
        self._indexed_keys |= new_keys
        return keys, np.array(list(new_keys), np.int64)


def vote_for_offsets(
    track: RollingTrack,
    symbols: Bytes,
    usable: Flags,
    seeding: SeedParameters,
    max_hits: int,
    bin_steps: int,
) -> OffsetVotes:
    """Look up evenly spaced fragments, and count the hits in each bin of offsets."""
    rows, probe = _sample_rows(usable, seeding), len(symbols) > 1
    keys = compute_fragment_keys(symbols, np.arange(len(usable)), rows, seeding, probe=probe)
    hits, steps = track.index.lookup_keys(keys, max_hits)
    top, votes = select_top_votes((steps - rows[hits]) // bin_steps, _MAX_OFFSET_COUNT)
    return OffsetVotes(rows[hits[top]], steps[top], votes)


def _sample_rows(usable: Flags, seeding: SeedParameters) -> Integers:
    rows = usable.nonzero()[0]
    return rows[:: max(-(-len(rows) // seeding.sample_count), 1)]

"""The watchlist as the engine sees it: concatenated fingerprints and their index."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from monitor.align.index.fragment_index import FragmentIndex, SortedRun, pack_entries
from monitor.align.index.fragments import compute_fragment_keys
from monitor.symbols import (
    JINGLE_SEEDING,
    SOUNDTRACK_SEEDING,
    STEP_SECONDS,
    Alphabet,
    ClipInfo,
    DetailStill,
    Fingerprint,
    Integers,
    SeedParameters,
)

type IndexKind = Literal["picture", "jingle", "soundtrack"]
INDEX_KINDS: tuple[IndexKind, ...] = ("picture", "jingle", "soundtrack")
_ROW_ARRAYS = ("pictures", "picture_symbols", "sound_rows", "sound_symbols")
_STEPS_PER_SECOND = round(1 / STEP_SECONDS)
_MAX_CACHED_REFERENCES = 64


@dataclass(frozen=True, eq=False)
class IndexSegment:
    """An immutable batch of fingerprints, so that it can be mapped and shared."""

    digests: Sequence[str]
    clip_infos: Sequence[ClipInfo]
    arrays: Mapping[str, NDArray[Any]]

    def get_fingerprint(self, clip_index: int) -> Fingerprint:
        rows, spans, stills = (
            slice(*ends) for ends in self.arrays["starts"][:, clip_index : clip_index + 2]
        )
        return Fingerprint(
            self.clip_infos[clip_index],
            still_bytes=self.arrays["still_bytes"][stills],
            still_spans=self.arrays["still_spans"][spans],
            **{name: self.arrays[name][rows] for name in _ROW_ARRAYS},
        )


def build_segment_arrays(
    fingerprints: Sequence[Fingerprint], alphabet: Alphabet
) -> Iterator[tuple[str, list[NDArray[Any]]]]:
    """Yield each array of a segment, as parts to concatenate."""
    sizes = [(len(clip), len(clip.still_spans), len(clip.still_bytes)) for clip in fingerprints]
    starts = np.ascontiguousarray(np.cumsum([(0, 0, 0), *sizes], axis=0).T)
    yield "starts", [starts]
    for name in (*_ROW_ARRAYS, "still_bytes", "still_spans"):
        yield name, [getattr(clip, name) for clip in fingerprints]
    for kind in INDEX_KINDS:
        run = SortedRun.from_entries(
            _build_clip_entries(clip, kind, get_seeding(kind, alphabet)) + start
            for clip, start in zip(fingerprints, starts[0], strict=False)
        )
        yield f"{kind}_entries", [run.entries]
        yield f"{kind}_directory", [run.directory]


def get_seeding(kind: IndexKind, alphabet: Alphabet) -> SeedParameters:
    if kind == "picture":
        return alphabet.method.seeding
    return JINGLE_SEEDING if kind == "jingle" else SOUNDTRACK_SEEDING


def _build_clip_entries(clip: Fingerprint, kind: IndexKind, seeding: SeedParameters) -> Integers:
    if clip.info.is_matched_by_sound != (kind == "jingle"):
        return np.zeros(0, np.int64)
    if kind == "picture":
        symbols, rows = clip.picture_symbols, np.flatnonzero(clip.distinctive_pictures)
    else:
        symbols, rows = clip.sound_symbols, np.flatnonzero(clip.distinctive_sounds)
        rows = rows[:: 1 if kind == "jingle" else 3]
    keys = compute_fragment_keys(symbols[None], np.arange(len(clip)), rows, seeding)
    entries = pack_entries(keys, rows)
    if kind != "picture":
        return entries
    # A static shot repeats its keys; one entry a second is enough.
    seconds = pack_entries(keys, rows // _STEPS_PER_SECOND)
    return entries[np.unique(seconds, return_index=True)[1]]


@dataclass(frozen=True, slots=True, eq=False)
class Reference:
    """A registered clip."""

    id: str
    digest: str
    fingerprint: Fingerprint
    load_detail_still: Callable[[int], DetailStill | None]


type DetailLoader = Callable[[str, int], DetailStill | None]
"""Takes a clip's digest and the index of a still."""


def _load_no_detail(digest: str, index: int) -> None:
    return None


class Catalogue:
    """`ids` maps the digest of each registered clip to its id. Other fingerprints are ignored."""

    def __init__(
        self,
        alphabet: Alphabet,
        segments: list[IndexSegment],
        ids: Mapping[str, str],
        load_detail_still: DetailLoader = _load_no_detail,
    ):
        self.alphabet, self._segments, self._ids = alphabet, segments, ids
        self._load_detail_still = load_detail_still
        self._bases = np.cumsum([0, *(len(part.arrays["pictures"]) for part in segments)])
        self._locations = [(part, slot) for part in segments for slot in range(len(part.digests))]
        self.clip_indices = {
            part.digests[slot]: clip_index
            for clip_index, (part, slot) in enumerate(self._locations)
            if part.digests[slot] in ids
        }
        self._reference_cache: dict[int, Reference] = {}
        self._registered = np.zeros(len(self._locations), np.bool_)
        self._registered[list(self.clip_indices.values())] = True
        based = list(zip(segments, self._bases.tolist(), strict=False))
        starts = [part.arrays["starts"][0, :-1] + base for part, base in based]
        self._starts = np.concatenate([*starts, self._bases[-1:]])
        self.indexes = {
            kind: FragmentIndex(
                SortedRun(part.arrays[f"{kind}_entries"], part.arrays[f"{kind}_directory"], base)
                for part, base in based
            )
            for kind in INDEX_KINDS
        }

    @classmethod
    def from_fingerprints(
        cls,
        alphabet: Alphabet,
        clips: Mapping[str, Fingerprint],
        load_detail_still: DetailLoader = _load_no_detail,
    ) -> Catalogue:
        """A catalogue in memory, in which each id is also the digest."""
        if not clips:
            return cls(alphabet, [], {})
        parts = build_segment_arrays(list(clips.values()), alphabet)
        arrays = {name: np.concatenate(values) for name, values in parts}
        segment = IndexSegment(list(clips), [clip.info for clip in clips.values()], arrays)
        return cls(alphabet, [segment], {name: name for name in clips}, load_detail_still)

    def get_clip_id(self, digest: str) -> str | None:
        return self._ids.get(digest)

    def iter_clip_infos(self) -> Iterator[ClipInfo]:
        return map(self.get_clip_info, self.clip_indices.values())

    def get_clip_info(self, clip_index: int) -> ClipInfo:
        part, slot = self._locations[clip_index]
        return part.clip_infos[slot]

    def get_reference(self, clip_index: int) -> Reference:
        """Cached, so that a fingerprint keeps its derived arrays between seeds."""
        if clip_index not in self._reference_cache:
            if len(self._reference_cache) == _MAX_CACHED_REFERENCES:
                self._reference_cache.clear()
            part, slot = self._locations[clip_index]
            digest, fingerprint = part.digests[slot], part.get_fingerprint(slot)
            self._reference_cache[clip_index] = Reference(
                self._ids[digest], digest, fingerprint, partial(self._load_detail_still, digest)
            )
        return self._reference_cache[clip_index]

    def get_digest(self, clip_index: int) -> str:
        part, slot = self._locations[clip_index]
        return part.digests[slot]

    def locate_steps(self, steps: Integers) -> tuple[Integers, Integers]:
        """Return each step's clip index (-1 if unregistered) and the step within the clip."""
        clip_indices = self._starts.searchsorted(steps, "right") - 1
        return np.where(self._registered[clip_indices], clip_indices, -1), steps - self._starts[
            clip_indices
        ]

    def gather_rows(self, name: str, steps: Integers) -> NDArray[Any]:
        """Return the rows of the array `name` at `steps`, which may have any shape."""
        rows = self._segments[0].arrays[name].take(steps, axis=0, mode="clip")
        for part, base in zip(self._segments[1:], self._bases[1:], strict=False):
            later = steps >= base
            if later.any():
                rows[later] = part.arrays[name].take(steps[later] - base, axis=0, mode="clip")
        return rows

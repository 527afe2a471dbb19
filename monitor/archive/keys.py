"""The index keys of archived air, and the matching keys of a clip.

The archive always uses the built-in alphabet, so `monitor train` does not invalidate it.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from monitor.align import compute_fragment_keys
from monitor.archive.block import Block, Rows
from monitor.archive.parameters import PICTURE_TABLE, SEARCH
from monitor.archive.postings import KEY_BITS, STEP_BITS, Query
from monitor.symbols import (
    JINGLE_SEEDING,
    SILENT_DB,
    STEP_SECONDS,
    Alphabet,
    Descriptors,
    Fingerprint,
    Integers,
    describe_pictures,
    has_contrast,
    propose_views,
    scale_descriptors,
    to_steps,
    undo_pitch_shift,
    unpack_descriptors,
    unpack_levels_db,
)
from monitor.watchlist import DEFAULT_ALPHABET, read_alphabet

PICTURES, VIEWS, SOUND_PREFIX = "pictures", "views", "sound-"
_KEY_SHIFT = 31 - KEY_BITS
_REPEAT_STEPS = 25
"""A static shot repeats its keys; one entry in this many steps is enough."""


@cache
def load_alphabet() -> Alphabet:
    return read_alphabet(DEFAULT_ALPHABET)


def compute_block_entries(block: Block) -> Iterator[tuple[str, Integers]]:
    """Yield each table's name and entries. The block's times count from the start of its day."""
    if block.pictures:
        times, rows = block.pictures
        usable = has_contrast(rows)
        keys = _compute_picture_keys(rows[usable], probe=False)
        yield PICTURES, _pack_entries(keys, to_steps(times[usable]), _REPEAT_STEPS)
    if block.thumbnails and len(block.thumbnails.times):
        yield VIEWS, _compute_view_entries(block.thumbnails)
    for language, (times, rows) in block.sounds.items():
        # Every second step is enough, as a query has the keys of both.
        steps, ends = to_steps(times), np.flatnonzero(unpack_levels_db(rows) > SILENT_DB)[::2]
        keys = _compute_sound_keys(unpack_descriptors(rows), steps, ends, probe=False)
        yield f"{SOUND_PREFIX}{language}", _pack_entries(keys, steps[ends], 1)


def build_picture_query(clip: Fingerprint) -> Query:
    steps = np.flatnonzero(clip.distinctive_pictures)[:: SEARCH.picture_stride_steps]
    keys = _compute_picture_keys(clip.pictures[steps], probe=True)
    return _to_query(_pack_entries(keys, steps, PICTURE_TABLE.bin_steps))


def build_sound_query(clip: Fingerprint, pitch: float) -> Query:
    """The query's steps are those of the clip as it airs at `pitch`."""
    steps = np.arange(int(len(clip) / pitch))
    rows = np.minimum(np.rint(steps * pitch).astype(np.int64), len(clip) - 1)
    ends = np.flatnonzero(clip.distinctive_sounds[rows])
    # A long clip has enough exact keys. A short one, under speech, needs the probes.
    probe = len(ends) <= SEARCH.max_probed_sound_rows
    keys = _compute_sound_keys(
        undo_pitch_shift(clip.sounds[rows], 1 / pitch), steps, ends, probe=probe
    )
    return _to_query(_pack_entries(keys, ends, 2))


def _compute_view_entries(thumbnails: Rows) -> Integers:
    """Index crops and insets by half of their keys in rotation, or by all if they are sparse."""
    slots = (thumbnails.times - thumbnails.times[0] + STEP_SECONDS) // SEARCH.view_spacing_seconds
    firsts = np.unique(slots, return_index=True)[1]
    times, lumas = thumbnails.times[firsts], thumbnails.values[firsts]
    described = [describe_pictures(luma[None], propose_views(luma)[1:])[0] for luma in lumas]
    indices = np.repeat(np.arange(len(lumas)), [len(each) for each in described])
    rows = np.concatenate(described)
    usable = has_contrast(rows)
    keys, indices = _compute_picture_keys(rows[usable], probe=False), indices[usable]
    if len(times) < len(thumbnails.times):
        keys = np.where(indices[:, None] % 2, keys[:, ::2], keys[:, 1::2])
    return _pack_entries(keys, to_steps(times[indices]), _REPEAT_STEPS)


def _compute_picture_keys(descriptors: Descriptors, *, probe: bool) -> Integers:
    alphabet, rows = load_alphabet(), np.arange(len(descriptors))
    symbols = alphabet.picture.quantise_features(scale_descriptors(descriptors))
    return compute_fragment_keys(symbols, rows, rows, alphabet.method.seeding, probe=probe)


def _compute_sound_keys(
    descriptors: Descriptors, steps: Integers, ends: Integers, *, probe: bool
) -> Integers:
    symbols = load_alphabet().quantise_sound(descriptors)
    return compute_fragment_keys(symbols, steps, ends, JINGLE_SEEDING, probe=probe)


def _pack_entries(keys: Integers, steps: Integers, slot_steps: int) -> Integers:
    """Return sorted entries, with each key once in each slot of `slot_steps`."""
    entries = np.sort((keys >> _KEY_SHIFT << STEP_BITS | steps[:, None]).ravel())
    return entries[np.diff(entries // slot_steps, prepend=-1) > 0]


def _to_query(entries: Integers) -> Query:
    return Query(entries >> STEP_BITS, entries & 2**STEP_BITS - 1)

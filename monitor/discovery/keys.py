"""The keys by which equal air is found. They are longer and fewer than those of the archive."""

from typing import NamedTuple

import numpy as np

from monitor import symbols
from monitor.align import compute_fragment_keys
from monitor.archive import load_alphabet
from monitor.discovery.parameters import KEYS
from monitor.discovery.tracks import Tracks
from monitor.symbols import Integers


class Keys(NamedTuple):
    """The lowest bit of a value is set for a picture. Steps count from the Unix epoch."""

    values: Integers
    steps: Integers


def compute_keys(tracks: Tracks, *, is_query: bool) -> Keys:
    parts = _compute_sound_keys(tracks, is_query), _compute_picture_keys(tracks, is_query)
    return Keys(*map(np.concatenate, zip(*parts, strict=True)))


def _compute_sound_keys(tracks: Tracks, is_query: bool) -> Keys:
    layout, steps = KEYS.sound.layout, symbols.to_steps(tracks.times)
    reach = int(layout[:, :, 0].max())
    is_audible = tracks.is_audible
    rows = reach + np.flatnonzero(is_audible[reach:] & is_audible[:-reach])
    rows = rows if is_query else rows[steps[rows] % KEYS.sound_stride_steps == 0]
    if not len(rows):
        return Keys(rows, rows)
    padded = np.pad(tracks.sounds.astype(np.float32), ((KEYS.smoothing_steps // 2,), (0,)))
    smooth = np.add.reduce([padded[n : n + len(steps)] for n in range(KEYS.smoothing_steps)])
    smooth /= np.sqrt(np.einsum("ij,ij->i", smooth, smooth))[:, None] + 1
    codes = load_alphabet().sound.quantise_features(smooth)
    values = compute_fragment_keys(codes, np.arange(len(steps)), rows, KEYS.sound) << 1
    return Keys(values.ravel(), np.repeat(steps[rows] - reach // 2, len(layout)))


def _compute_picture_keys(tracks: Tracks, is_query: bool) -> Keys:
    times = tracks.picture_times
    is_usable = (times >= tracks.times[0]) & (times < tracks.times[-1] + symbols.STEP_SECONDS)
    is_usable &= tracks.is_informative
    rows = np.arange(np.count_nonzero(is_usable))
    codes = load_alphabet().picture.quantise_features(tracks.pictures[is_usable])
    values = compute_fragment_keys(codes, rows, rows, KEYS.picture)
    if is_query:
        # With few pictures, each one counts: also try each symbol's second choice.
        probes = [values]
        for position in range(KEYS.picture.layout.shape[1]):
            alphabets, probed = KEYS.picture.layout[:, position, 1], codes.copy()
            probed[0][:, alphabets] = codes[1][:, alphabets]
            probes.append(compute_fragment_keys(probed, rows, rows, KEYS.picture))
        values = np.concatenate(probes, axis=1)
    steps = np.repeat(symbols.to_steps(times[is_usable]), values.shape[1])
    values = values.ravel() << 1 | 1
    if is_query:
        return Keys(values, steps)
    slots = steps // KEYS.picture_slot_steps % 2**20
    firsts = np.unique(values << 20 | slots, return_index=True)[1]
    return Keys(values[firsts], steps[firsts])

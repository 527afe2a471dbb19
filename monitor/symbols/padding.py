"""Find the leader and tail of a master: bars, slate, countdown, 2-pop, black and end freeze."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from monitor.symbols.arrays import (
    DESCRIPTOR_NORM,
    STEP_SECONDS,
    Bytes,
    Descriptors,
    Flags,
    Floats,
    find_runs,
    has_contrast,
)
from monitor.symbols.sound.features import SILENT_DB, unpack_descriptors, unpack_levels_db

_HISS_STEPS = round(0.8 / STEP_SECONDS)
_TONE_STEPS = round(0.8 / STEP_SECONDS)
_PAUSE_STEPS = round(0.4 / STEP_SECONDS)
_POP_STEPS = round(0.32 / STEP_SECONDS)
"""The longest 2-pop or countdown pip, with the smear of the sound's analysis window."""
_SLATE_STEPS = round(1.9 / STEP_SECONDS)
_LEADER_GAP_STEPS = round(1.5 / STEP_SECONDS)
"""Delivery rules put 2 or 3 s of silent black before an ad, which is rare within one."""
_MUTE_LEADER_GAP_STEPS = round(0.9 / STEP_SECONDS)
_SECOND_STEPS = round(1 / STEP_SECONDS)
_HOLD_STEPS = 5 * _SECOND_STEPS - _POP_STEPS
_CUT_DISTANCE = 0.3 * DESCRIPTOR_NORM
_FREEZE_DISTANCE = 0.08 * DESCRIPTOR_NORM


@dataclass(frozen=True, slots=True)
class _Steps:
    """What each step of a master contains."""

    pictures: Floats
    is_blank: Flags
    """Bars, or a picture with no contrast."""
    is_line_up: Flags
    """Bars, tone or a pip."""
    has_sound: Flags
    """Other than tone and pips."""

    def __getitem__(self, steps: slice) -> _Steps:
        flags = self.is_blank, self.is_line_up, self.has_sound
        return _Steps(self.pictures[steps], *(each[steps] for each in flags))

    @property
    def has_content(self) -> Flags:
        return self.has_sound | ~self.is_blank

    def find_cards(self) -> list[tuple[int, int]]:
        """Return the start and stop of each nearly static shot."""
        rows = self.pictures
        is_cut = np.linalg.norm(np.diff(rows, axis=0), axis=1) > _CUT_DISTANCE
        shots = pairwise([0, *(np.flatnonzero(is_cut) + 1).tolist(), len(rows)])
        return [
            (start, stop)
            for start, stop in shots
            if np.linalg.norm(rows[start:stop] - rows[(start + stop) // 2], axis=1).max()
            < _CUT_DISTANCE
        ]

    def is_static(self) -> bool:
        return sum(stop - start for start, stop in self.find_cards()) > 0.8 * len(self.pictures)


def detect_bars(lumas: Bytes) -> Flags:
    """Upright stripes that darken from left to right, in the upper half of each picture."""
    upper = lumas[:, 2 : lumas.shape[1] // 2 : 4]
    stripes = upper[:, 0, 20:-20:4].astype(np.int16)
    falling = np.diff(stripes, axis=1)
    upright = np.ptp(upper, axis=1).max(1) < 12
    stepped = ((falling < -8).sum(1) >= 4) & ((np.abs(falling) < 3).sum(1) >= 4)
    return np.asarray(upright & stepped & (falling.max(1) < 12))


def find_body(
    pictures: Descriptors | None, bars: Flags, sound_rows: Bytes, audible: Flags
) -> tuple[int, int]:
    """The first step after the leading padding, and the first of the trailing padding."""
    tone = _detect_line_up_tone(unpack_descriptors(sound_rows), audible)
    pips = _detect_pips(audible & ~tone)
    if pictures is None:
        return _find_sound_body(sound_rows, audible, tone, pips)
    is_blank, has_sound = ~has_contrast(pictures) | bars, audible & ~tone & ~pips
    steps = _Steps(pictures.astype(np.float32), is_blank, bars | tone | pips, has_sound)
    if not steps.has_content.any():
        return _find_extent(audible & ~tone)
    start = _measure_leader(steps)
    has_leader = bool((steps.is_line_up | steps.has_content)[:start].any())
    stop = len(pictures) - _measure_tail(steps[start:][::-1])
    return start, stop - _measure_freeze(steps[start:stop], has_leader)


def _find_extent(flags: Flags) -> tuple[int, int]:
    indices = np.flatnonzero(flags)
    return (int(indices[0]), int(indices[-1]) + 1) if len(indices) else (0, 0)


def _find_sound_body(rows: Bytes, audible: Flags, tone: Flags, pips: Flags) -> tuple[int, int]:
    """A jingle may begin on a held note or on beeps, so only a pause makes those a leader."""
    has_content = ~_detect_silence(rows)
    first, _ = _find_extent(audible & ~tone & ~pips)
    for start, stop in find_runs(~audible[:first]):
        min_gap_steps = _PAUSE_STEPS if tone[:start].any() else _LEADER_GAP_STEPS
        if start and stop - start >= min_gap_steps:
            has_content[: start + _POP_STEPS] = False
    return _find_extent(has_content)


def _split_sections(steps: _Steps, min_gap_steps: int) -> list[tuple[int, int]]:
    """Return the runs of content that are separated by silent black, bars or tone."""
    sections: list[tuple[int, int]] = []
    for start, stop in find_runs(steps.has_content):
        if sections and start - sections[-1][1] < min_gap_steps:
            start = sections.pop()[0]
        sections.append((start, stop))
    return sections


def _measure_leader(steps: _Steps) -> int:
    """Return the number of steps before the ad."""
    sections = _split_sections(steps, _PAUSE_STEPS)
    for index, ((start, stop), (next_start, _)) in enumerate(pairwise(sections)):
        section, is_long_gap = steps[start:stop], next_start - stop >= _LEADER_GAP_STEPS
        has_line_up = steps.is_line_up[:next_start].any()
        later_sound_steps = steps.has_sound[stop:].sum()
        if section.has_sound.any():  # A spoken slate.
            is_leader = has_line_up and is_long_gap and section.is_static()
            is_leader &= later_sound_steps > section.has_sound.sum()
        elif later_sound_steps:
            is_leader = has_line_up or next_start - stop >= _MUTE_LEADER_GAP_STEPS
            is_leader |= _measure_slate(section) == stop - start
        elif steps.has_content[stop:].sum() < _SLATE_STEPS or steps.has_sound.any():
            is_leader = False
        else:  # Only its pictures distinguish the opening shot of a mute ad from a slate.
            is_leader = stop - start <= _POP_STEPS or (
                (index == 0 or steps.is_line_up[stop:next_start].any())
                and (_measure_slate(section) == stop - start or (has_line_up and is_long_gap))
            )
        if not is_leader:
            break
    else:
        start, stop = sections[-1]
    # Without black before it, only the start of the sound shows where the ad begins.
    if start == sections[0][0] and (sound_start := _find_extent(steps.has_sound)[0]) > start:
        return start + _measure_slate(steps[start : sound_start + _POP_STEPS])
    return start


def _measure_slate(steps: _Steps) -> int:
    """Return the length of the slate, the countdown, or both, with which `steps` begin."""
    end = slate_end = countdown_count = 0
    for start, stop in steps.find_cards():
        if start - end > 2:
            break
        end = stop
        countdown_count = countdown_count + 1 if abs(stop - start - _SECOND_STEPS) <= 2 else 0
        is_first_slate = start <= 2 and stop - start >= _SLATE_STEPS
        is_pop = slate_end and stop == len(steps.pictures) and stop - slate_end <= 2
        if is_first_slate or is_pop or countdown_count >= 3:
            slate_end = stop
    return slate_end


def _measure_tail(reversed_steps: _Steps) -> int:
    """An end card is mute and static too, so a tail slate or pop must follow silent black."""
    *others, last = _split_sections(reversed_steps, 2 * _PAUSE_STEPS)
    for start, stop in others:
        section = reversed_steps[start:stop]
        is_slate = _measure_slate(section) >= stop - start - 2 > 0
        if section.has_sound.any() or not (is_slate or stop - start <= _POP_STEPS):
            return start
    return last[0]


def _measure_freeze(steps: _Steps, has_leader: bool) -> int:
    """Return the number of final steps for which the ad's last frame is held in silence.

    A mute end card looks the same, and may be all that distinguishes two versions.
    """
    count, rows = len(steps.pictures), steps.pictures
    # The very last frame may already be part of a fade or cut to black.
    distances = np.linalg.norm(rows - rows[max(count - 2, 0)], axis=1)
    still_start = _find_extent(distances[:-1] > _FREEZE_DISTANCE)[1]
    sound_stop = _find_extent(steps.has_sound)[1]
    freeze_steps = count - max(still_start, sound_stop)
    # Airtime is sold in multiples of 5 s, so a shorter hold that completes one is an end card.
    is_standard_length = (count + 2) % (5 * _SECOND_STEPS) <= 4
    if freeze_steps == count or (is_standard_length and freeze_steps < _HOLD_STEPS):
        return 0
    is_under_sound = sound_stop > still_start + _POP_STEPS // 2
    if not has_leader:
        stops_with_sound = is_under_sound or (sound_stop and still_start - sound_stop <= _POP_STEPS)
        if freeze_steps < 3 * _SECOND_STEPS - _POP_STEPS or not stops_with_sound:
            return 0
    if is_under_sound or distances[still_start - 1] < 2 * _CUT_DISTANCE:
        return freeze_steps if freeze_steps >= _SECOND_STEPS else 0
    if not has_leader or freeze_steps < _HOLD_STEPS:
        return 0
    # After a cut, the hold starts as an end card. In a fast pan, every frame looks like a cut.
    is_fast_pan = np.linalg.norm(rows[still_start - 1] - rows[still_start - 2]) > 2 * _CUT_DISTANCE
    return freeze_steps if is_fast_pan else freeze_steps - _SECOND_STEPS


def is_steady_tone(sound_rows: Bytes) -> bool:
    levels = unpack_levels_db(sound_rows)
    tone = _detect_line_up_tone(unpack_descriptors(sound_rows), levels > SILENT_DB)
    return bool(np.ptp(np.percentile(levels, (10, 90))) < 2 and tone.all())


def _detect_silence(sound_rows: Bytes) -> Flags:
    """Digital silence, and long hiss. The faint end of a note is neither."""
    levels = unpack_levels_db(sound_rows)
    silence = levels < SILENT_DB - 25
    for start, stop in find_runs(levels < SILENT_DB):
        if stop - start >= _HISS_STEPS and np.ptp(np.percentile(levels[start:stop], (20, 80))) < 4:
            silence[start:stop] = True
    return silence


def _detect_line_up_tone(sounds: Descriptors, audible: Flags) -> Flags:
    """One steady peak, with the few steps around it that its onset smears."""
    change = np.abs(np.diff(sounds.astype(np.int16), axis=0, prepend=sounds[:1])).sum(1)
    pure = (sounds > DESCRIPTOR_NORM // 8).sum(1) <= 4
    tone = np.zeros(len(sounds), np.bool_)
    for start, stop in find_runs(audible & pure & (change < DESCRIPTOR_NORM // 3)):
        if stop - start >= _TONE_STEPS:
            tone[max(start - 4, 0) : stop + 4] = True
    return tone


def _detect_pips(audible: Flags) -> Flags:
    """Flag each short sound that has silence on both sides."""
    pips = np.zeros_like(audible)
    for start, stop in find_runs(audible):
        audible_count = audible[max(start - _PAUSE_STEPS, 0) : stop + _PAUSE_STEPS].sum()
        pips[start:stop] = audible_count == stop - start <= _POP_STEPS
    return pips

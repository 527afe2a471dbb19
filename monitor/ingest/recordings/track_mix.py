"""Choose and mix the tracks that air, of a master with discrete tracks.

A track is one channel, numbered from 1 across all of the file's sound streams.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from monitor.errors import UserError
from monitor.ingest.recordings.recording import Recording, open_file
from monitor.media import SAMPLE_RATE, Sound
from monitor.times import StreamTime

_BLOCK_SAMPLES = 512
_MAX_BLOCK_COUNT = 1000
_BAND = slice(14, 237)
"""The bins from 220 to 3,700 Hz, which a fingerprint uses. An LFE track has nothing there."""
_TONE_BINS = slice(44, 57)
"""Around 1 kHz, within `_BAND`."""
_SILENT_POWER_RATIO = 10 ** (-35 / 10)
_MIN_STEREO_CORRELATION = 0.3
_MIN_STEM_GAIN = 0.2
_MAX_MISSING_FRACTION = 0.05
_CENTRE_INDEX = 2

type _Spectrum = NDArray[np.complex64]
type _Group = tuple[int, ...]
"""The indices of a mono track, or of a stereo pair."""


@dataclass(frozen=True, slots=True)
class TrackMix:
    sound: Sound
    tracks: tuple[int, ...]
    alternative_tracks: tuple[int, ...] = ()
    """Tracks with other content, such as a second language, which might air instead."""


def read_track_mix(recording: Recording, tracks: Sequence[int] = ()) -> TrackMix | None:
    """Mix `tracks`, or by default those that air. None where the first stream is all there is."""
    with open_file(recording.path) as demuxer:
        _, streams = demuxer.programme_table.select_streams(recording.program)
        layout = [stream for stream in streams for _ in range(stream.codec_context.channels)]
        if max(tracks, default=0) > len(layout):
            raise UserError(
                f"{recording.path}: 'tracks' has {max(tracks)}, but the file has {len(layout)}"
            )
        is_pcm = len(layout) > 2 and streams[0].codec_context.name.startswith("pcm_")
        if not tracks and (recording.is_byte_stream or not (is_pcm or len(streams) > 1)):
            return None
        # Tracks are summed only within one stream, or across the mono streams of one language.
        sources = [s.index if s.codec_context.channels > 1 else s.language for s in layout]
        samples = _decode_tracks(demuxer.container, streams, recording.origin)
    indices = tuple(track - 1 for track in tracks)
    groups, alternatives = ([indices], []) if tracks else _select_groups(samples, sources)
    mixed = np.zeros(samples.shape[1], np.float32)
    for group in groups:
        # As in a downmix, a centre track is 3 dB below the mean of left and right.
        gain = (0.707 if len(group) == 1 and len(groups) > 1 else 1) / 32768
        mixed += gain * samples[list(group)].mean(0, np.float32)
    used, others = (tuple(index + 1 for index in chain(*each)) for each in (groups, alternatives))
    return TrackMix(Sound(StreamTime(0), mixed), used, others)


def _decode_tracks(
    container: InputContainer, streams: list[av.AudioStream], origin: float
) -> NDArray[np.int16]:
    """Return one row for each track, at `SAMPLE_RATE` from the source time `origin`."""
    resamplers = {stream.index: av.AudioResampler("s16", rate=SAMPLE_RATE) for stream in streams}
    blocks: dict[int, list[NDArray[np.int16]]] = {stream.index: [] for stream in streams}
    offsets: dict[int, int] = {}
    for stream in streams:
        stream.discard = av.stream.Discard.default
    decoders = {stream.index: stream.codec_context for stream in streams}
    for packet in container.demux(*streams):
        index = packet.stream_index
        with suppress(av.FFmpegError):
            frames = decoders[index].decode(packet)
            if frames and index not in offsets:
                offsets[index] = round(((frames[0].time or 0) - origin) * SAMPLE_RATE)
            for frame in frames if packet.size else [*frames, None]:
                for block in resamplers[index].resample(frame):
                    samples = np.asarray(block.to_ndarray(), np.int16)
                    blocks[index].append(samples.reshape(block.samples, -1))
    rows: list[NDArray[np.int16]] = []
    for stream in streams:
        offset = offsets.get(stream.index, 0)
        delay = np.zeros((max(offset, 0), stream.codec_context.channels), np.int16)
        rows.extend(np.concatenate([delay, *blocks.pop(stream.index)])[max(-offset, 0) :].T)
    length = max(_BLOCK_SAMPLES, *map(len, rows))
    return np.stack([np.pad(row, (0, length - len(row))) for row in rows])


def _select_groups(
    samples: NDArray[np.int16], sources: Sequence[object]
) -> tuple[list[_Group], list[_Group]]:
    """Return the groups to sum, and those that could air in their place."""
    spectra = _compute_spectra(samples)
    mixes = {group: spectra[list(group)].mean(0) for group in _group_tracks(spectra, sources)}
    kept: list[_Group] = []
    # A mix contains its stems. Of two groups that contain each other, the louder is kept.
    for group in sorted(mixes, key=lambda each: -round(10 * np.log10(_get_power(mixes[each])))):
        if not any(_contains(mixes[other], mixes[group]) for other in kept):
            kept = [other for other in kept if not _contains(mixes[group], mixes[other])]
            kept.append(group)
    if not kept:
        return [(0,)], []
    kept.sort()
    chosen = [group for group in kept if sources[group[0]] == sources[kept[0][0]]]
    # Several pairs are alternatives, unless a centre track shows that they are 5.1.
    if sum(len(group) == 2 for group in chosen) > 1 and (_CENTRE_INDEX,) not in chosen:
        chosen = chosen[:1]
    return chosen, [group for group in kept if group not in chosen]


def _compute_spectra(samples: NDArray[np.int16]) -> _Spectrum:
    """Return each track's time-frequency cells, with line-up tone and timecode zeroed."""
    count = samples.shape[1] // _BLOCK_SAMPLES
    blocks = samples[:, : count * _BLOCK_SAMPLES].reshape(len(samples), count, -1)
    blocks = blocks[:, :: -(-count // _MAX_BLOCK_COUNT)]
    spectra = np.fft.rfft(blocks * np.hanning(_BLOCK_SAMPLES).astype(np.float32))[..., _BAND]
    power = np.abs(spectra) ** 2
    is_tone = power[..., _TONE_BINS].sum(2) >= 0.9 * power.sum(2)
    # A block at the edge of the tone has a wide spectrum.
    is_tone |= np.roll(is_tone, 1, axis=1) | np.roll(is_tone, -1, axis=1)
    spectra[is_tone] = 0
    for spectrum, track, is_skipped in zip(spectra, blocks, is_tone, strict=True):
        levels = track[~is_skipped].std(1)
        if len(levels) and np.percentile(levels, 10) > 0.97 * np.percentile(levels, 90):
            spectrum[:] = 0  # Timecode is a square wave of constant level.
    return spectra.reshape(len(samples), -1).astype(np.complex64)


def _group_tracks(spectra: _Spectrum, sources: Sequence[object]) -> list[_Group]:
    """Drop silent tracks, and pair each of the others with the next if they are correlated."""
    powers = np.array([_get_power(spectrum) for spectrum in spectra])
    groups: list[_Group] = []
    for index in np.flatnonzero(powers > _SILENT_POWER_RATIO * powers.max()).tolist():
        left = index - 1
        if groups[-1:] == [(left,)] and sources[left] == sources[index]:
            covariance = np.vdot(spectra[left], spectra[index]).real
            if covariance > _MIN_STEREO_CORRELATION * np.sqrt(powers[left] * powers[index]):
                groups[-1] = left, index
                continue
        groups.append((index,))
    return groups


def _get_power(spectrum: _Spectrum) -> float:
    return float(np.vdot(spectrum, spectrum).real)


def _contains(mix: _Spectrum, stem: _Spectrum) -> bool:
    """Whether the waveform of `stem` is in `mix`, and few of its loudest cells are missing."""
    gain = float(np.vdot(stem, mix).real) / _get_power(stem)
    magnitudes = np.abs(stem)
    is_loud = magnitudes > np.percentile(magnitudes[magnitudes > 0], 92)
    is_missing = np.abs(mix[is_loud]) < 0.3 * gain * magnitudes[is_loud]
    return gain >= _MIN_STEM_GAIN and bool(is_missing.mean() <= _MAX_MISSING_FRACTION)

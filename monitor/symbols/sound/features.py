"""Sound as packed spectrogram rows, and as descriptors of their peaks, which ignore EQ and gain."""

from functools import lru_cache

import numpy as np

from monitor.kernels import kernel
from monitor.media import SAMPLE_RATE, Sound
from monitor.symbols.arrays import DESCRIPTOR_NORM, STEP_SECONDS, Bytes, Descriptors, Floats
from monitor.symbols.parameters import SOUND

BAND_COUNT = 64
SOUND_ROW_BYTES = BAND_COUNT // 2 + 1
"""Four bits for each band's attenuation below the loudest band, then the total level in -dB."""
SILENT_DB = -62
SILENT_ROW = np.array([0] * (BAND_COUNT // 2) + [120], np.uint8)

_HOP_SAMPLES = round(STEP_SECONDS * SAMPLE_RATE)
_WINDOW = np.hanning(SOUND.window_samples).astype(np.float32)
_RESYNC_SAMPLES = SAMPLE_RATE // 100
_FLAT_ENERGY = 9.4
"""In dB squared. It keeps the descriptor of a nearly flat spectrum short."""
_MAX_PEAK = np.float32(72)
"""Keeps one partial from dominating a descriptor."""
_DB_PER_CODE = SOUND.row_range_db / 15
_BYTE_TO_DB = np.array(np.indices((16, 16)).reshape(2, -1).T * -_DB_PER_CODE, np.float32, order="C")
_BYTE_TO_POWER = (10 ** (_BYTE_TO_DB / 10)).sum(1)

_LOW_HZ, _HIGH_HZ = (hz + SOUND.warp_offset_hz for hz in SOUND.frequency_range_hz)
_EDGES_HZ = np.geomspace(_LOW_HZ, _HIGH_HZ, BAND_COUNT + 2) - SOUND.warp_offset_hz
_BINS_HZ = np.fft.rfftfreq(len(_WINDOW), 1 / SAMPLE_RATE)
_TRIANGLES = np.array(
    [np.interp(_BINS_HZ, _EDGES_HZ[band : band + 3], (0, 1, 0)) for band in range(BAND_COUNT)]
)
_FILTERS = (_TRIANGLES.T * 2 / len(_WINDOW) / (_WINDOW**2).sum()).astype(np.float32, order="C")
_BAND_DISTANCES = np.subtract.outer(np.arange(BAND_COUNT), np.arange(BAND_COUNT))
_NEIGHBOURS = np.exp(-((_BAND_DISTANCES / SOUND.whitening_sigma_bands) ** 2) / 2)
_WHITENING = (np.eye(BAND_COUNT) - _NEIGHBOURS / _NEIGHBOURS.sum(0)).astype(np.float32)


def unpack_descriptors(rows: Bytes) -> Descriptors:
    """The whitened, rectified and normalised spectrum of each row."""
    descriptors = np.empty((*rows.shape[:-1], BAND_COUNT), np.int8)
    # The copy is always contiguous and writable, so the kernel is compiled once.
    packed = rows.copy().reshape(-1, SOUND_ROW_BYTES)
    _extract_peaks(packed, _BYTE_TO_DB, _WHITENING, descriptors.reshape(-1, BAND_COUNT))
    return descriptors


def unpack_spectrogram_db(rows: Bytes, pitch: float = 1.0) -> Floats:
    """Band levels, with a rise in pitch undone. The outermost bands stand for those beyond."""
    relative_db = _BYTE_TO_DB.take(rows[:, :-1], axis=0).reshape(-1, BAND_COUNT)
    peak_db = unpack_levels_db(rows) - 10 * np.log10(_BYTE_TO_POWER.take(rows[:, :-1]).sum(1))
    moved_db = relative_db if pitch == 1 else relative_db @ _build_pitch_matrix(pitch, None)
    return np.asarray(moved_db + peak_db[:, None])


def unpack_levels_db(rows: Bytes) -> Floats:
    return -rows[..., -1].astype(np.float32)


def undo_pitch_shift(descriptors: Descriptors, pitch: float) -> Descriptors:
    """Undo a rise in pitch by the factor `pitch`, as playing a tape faster causes."""
    if pitch == 1:
        return descriptors
    return np.asarray(np.rint(descriptors @ _build_pitch_matrix(pitch, 0)), np.int8)


@lru_cache(maxsize=32)
def _build_pitch_matrix(pitch: float, fill: float | None) -> Floats:
    centres = _EDGES_HZ[1:-1]
    moved = [np.interp(centres * pitch, centres, band, fill, fill) for band in np.eye(BAND_COUNT)]
    return np.array(moved, np.float32)


class SoundFeatureExtractor:
    """Converts samples to packed rows. A row is ready 48 ms after its centre."""

    def __init__(self, block_steps: int | None = None) -> None:
        """Without `block_steps`, a block has all the rows that are ready."""
        self.block_steps = block_steps
        self._next_step = 0
        self._samples: Floats | None = None

    def process_sound(self, sound: Sound) -> list[tuple[int, Bytes]]:
        """Each block that became ready, with the step of its first row."""
        start_sample = round(sound.time * SAMPLE_RATE)
        blocks = (
            self.flush_blocks()
            if abs(start_sample - self._get_end_sample()) > 2 * SAMPLE_RATE
            else []
        )
        if self._samples is None:
            self._next_step, self._samples = start_sample // _HOP_SAMPLES, np.zeros(0, np.float32)
        overlap = self._get_end_sample() - start_sample
        if abs(overlap) <= _RESYNC_SAMPLES:
            overlap = 0
        padding = np.zeros(max(-overlap, 0), np.float32)
        self._samples = np.concatenate((self._samples, padding, sound.samples[max(overlap, 0) :]))
        ready_steps = (len(self._samples) - len(_WINDOW)) // _HOP_SAMPLES + 1
        steps = self.block_steps or max(ready_steps, 1)
        blocks += (self._extract_block(self._samples, steps) for _ in range(ready_steps // steps))
        return blocks

    def flush_blocks(self) -> list[tuple[int, Bytes]]:
        blocks = []
        if self._samples is not None:
            steps = -(-(len(self._samples) - len(_WINDOW) // 2) // _HOP_SAMPLES)
            if steps > 0:
                blocks.append(self._extract_block(np.pad(self._samples, (0, len(_WINDOW))), steps))
        self._samples = None
        return blocks

    def _get_end_sample(self) -> int:
        buffered = 0 if self._samples is None else len(self._samples)
        return self._next_step * _HOP_SAMPLES - len(_WINDOW) // 2 + buffered

    def _extract_block(self, samples: Floats, steps: int) -> tuple[int, Bytes]:
        strides = (_HOP_SAMPLES * samples.itemsize, samples.itemsize)
        frames: Floats = np.ndarray((steps, len(_WINDOW)), np.float32, samples, strides=strides)
        power = np.abs(np.fft.rfft(frames * _WINDOW)) ** 2 @ _FILTERS
        rows = np.empty((steps, SOUND_ROW_BYTES), np.uint8)
        _pack_rows(power, SOUND.row_range_db, rows)
        first, self._next_step = self._next_step, self._next_step + steps
        self._samples = samples[steps * _HOP_SAMPLES :]
        return first, rows


@kernel
def _pack_rows(power: Floats, range_db: float, rows: Bytes) -> None:
    floor_ratio, scale = 10 ** (-range_db / 10), np.float32(-150 / range_db / np.log(10))
    for step in range(len(power)):
        peak = power[step].max()
        floor = np.float32(peak * floor_ratio + 1e-9)
        for pair in range(BAND_COUNT // 2):
            high = round(scale * np.log((power[step, 2 * pair] + floor) / (peak + floor)))
            low = round(scale * np.log((power[step, 2 * pair + 1] + floor) / (peak + floor)))
            rows[step, pair] = high * 16 + low
        rows[step, -1] = max(round(-10 * np.log10(power[step].sum() + 1e-12)), 0)


@kernel
def _extract_peaks(rows: Bytes, byte_to_db: Floats, whitening: Floats, out: Descriptors) -> None:
    peaks = np.empty(BAND_COUNT, np.float32)
    for step in range(len(rows)):
        peaks[:] = 0
        for pair in range(BAND_COUNT // 2):
            high_db, low_db = byte_to_db[rows[step, pair], 0], byte_to_db[rows[step, pair], 1]
            high_weights, low_weights = whitening[2 * pair], whitening[2 * pair + 1]
            for band in range(BAND_COUNT):
                peaks[band] += high_db * high_weights[band] + low_db * low_weights[band]
        total = energy = np.float32(0)
        for band in range(BAND_COUNT):
            peaks[band] = max(peaks[band], np.float32(0))
            total += peaks[band]
            energy += peaks[band] * peaks[band]
        mean = total / np.float32(BAND_COUNT)
        scale = np.float32(DESCRIPTOR_NORM / np.sqrt(energy - total * mean + _FLAT_ENERGY))
        for band in range(BAND_COUNT):
            out[step, band] = np.rint(min((peaks[band] - mean) * scale, _MAX_PEAK))

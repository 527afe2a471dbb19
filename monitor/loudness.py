"""Integrated loudness (ITU-R BS.1770) of any span of a series of momentary values."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.span import MAX_SEPARATOR_SECONDS, Span

BLOCK_SECONDS, BLOCK_STEP_SECONDS = 0.4, 0.1
"""The length of the standard's gating blocks, and the interval between them."""
PROGRAMME_SECONDS = 60.0
HISTORY_SECONDS = 900.0
"""How long before an airing its programme is looked for."""
_ABSOLUTE_GATE_LUFS, _RELATIVE_GATE_RATIO = -70.0, 0.1
_MIN_MEASURED_FRACTION = 0.5


class LoudnessSeries(NamedTuple):
    """The end time of each gating block, ascending, and its loudness."""

    times: NDArray[np.float64]
    lufs: NDArray[np.float32]

    @classmethod
    def concatenate(cls, parts: Iterable[LoudnessSeries]) -> LoudnessSeries:
        empty = np.zeros(0), np.zeros(0, np.float32)
        times, lufs = map(np.concatenate, zip(empty, *parts, strict=True))
        order = times.argsort(kind="stable")
        return cls(times[order], lufs[order])

    def select_span(self, start: float, end: float) -> LoudnessSeries:
        first, stop = self.times.searchsorted((start, end))
        return LoudnessSeries(self.times[first:stop], self.lufs[first:stop])

    def shift_by(self, seconds: float) -> LoudnessSeries:
        return LoudnessSeries(self.times + seconds, self.lufs)

    def measure_span(self, span: Span) -> float | None:
        """Return LUFS, or None if `span` is silent or mostly unmeasured."""
        lufs = self._select_blocks(span)
        expected_count = (span.seconds - BLOCK_SECONDS) / BLOCK_STEP_SECONDS
        is_measured = len(lufs) >= _MIN_MEASURED_FRACTION * expected_count
        return _integrate_blocks(lufs) if is_measured else None

    def measure_programme(self, end: float, ads: Iterable[Span]) -> float | None:
        """Return LUFS for the air before `end`, and before the `ads` that lead up to `end`."""
        start = -np.inf
        for ad in sorted(ads, key=lambda span: -span.end):
            if ad.end < end - MAX_SEPARATOR_SECONDS:
                start = ad.end
                break
            end = min(end, ad.start)
        span = Span(max(start, end - PROGRAMME_SECONDS), end)
        return _integrate_blocks(self._select_blocks(span))

    def _select_blocks(self, span: Span) -> NDArray[np.float32]:
        return self.select_span(span.start + BLOCK_SECONDS - 1e-3, span.end + 1e-3).lufs


def _integrate_blocks(lufs: NDArray[np.float32]) -> float | None:
    powers = 10 ** (lufs[lufs > _ABSOLUTE_GATE_LUFS] / 10)
    if not len(powers):
        return None
    gated = powers[powers > _RELATIVE_GATE_RATIO * powers.mean()]
    return round(10 * float(np.log10(gated.mean())), 1)

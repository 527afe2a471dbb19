"""Change detection in a sequence of noisy scores, by cumulative sum."""

import numpy as np

from monitor.kernels import kernel
from monitor.symbols import Flags, Floats


def flag_positive_runs(excess: Floats, min_sum: float) -> Flags:
    """Flag each run whose sum reaches `min_sum`, from where it starts rising to its peak."""
    flags = np.zeros(len(excess), np.bool_)
    _flag_positive_runs(excess.astype(np.float32), min_sum, flags)
    return flags


@kernel
def _flag_positive_runs(excess: Floats, min_sum: float, flags: Flags) -> None:
    start = peak_step = 0
    total = peak = 0.0
    for step in range(len(excess)):
        total += excess[step]
        if total > peak:
            peak, peak_step = total, step
        ended = total <= 0 or total < peak - min_sum
        if (ended or step == len(excess) - 1) and peak >= min_sum:
            flags[start : peak_step + 1] = True
        if ended:
            start, total, peak = step + 1, 0.0, 0.0

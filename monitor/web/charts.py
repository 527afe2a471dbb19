"""The scale of a chart's value axis."""

from math import ceil, floor, log10

_MAX_INTERVAL_COUNT = 5


def list_value_ticks(maximum: float) -> list[float]:
    """Return round values from 0. The last is at least `maximum`, and at least 1."""
    maximum = max(maximum, 1)
    magnitude = 10.0 ** floor(log10(maximum / _MAX_INTERVAL_COUNT))
    steps = (factor * magnitude for factor in (1, 2, 5, 10))
    step = next(each for each in steps if maximum / each <= _MAX_INTERVAL_COUNT)
    return [round(index * step, 6) for index in range(ceil(maximum / step) + 1)]

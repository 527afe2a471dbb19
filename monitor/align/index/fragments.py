"""Join symbols into fragments, and hash each fragment to a key."""

import numpy as np

from monitor.kernels import kernel
from monitor.symbols import Bytes, Integers, SeedParameters


def compute_fragment_keys(
    symbols: Bytes, steps: Integers, rows: Integers, seeding: SeedParameters, *, probe: bool = False
) -> Integers:
    """Return the 31-bit keys of the fragments that end at `rows`, as [rows, keys].

    `symbols` is [choice, row, alphabet] and `steps` holds each row's time. With `probe`, the
    second choices are tried too; the exact keys come first.
    """
    probes = 2**seeding.probed_symbol_count if probe else 1
    keys = np.empty((len(rows), probes * len(seeding.layout)), np.int64)
    _hash_fragments(symbols, steps, rows, seeding.layout, keys)
    return keys


@kernel
def _hash_fragments(
    symbols: Bytes, steps: Integers, rows: Integers, layout: Integers, keys: Integers
) -> None:
    kinds, size, _ = layout.shape
    sources = np.empty(size, np.int64)
    for row_index, row in enumerate(rows):
        for kind in range(kinds):
            for position in range(size):
                source, lag = row, layout[kind, position, 0]
                while lag and source and steps[source] > steps[row] - lag:
                    source -= 1
                sources[position] = source
            for probe in range(keys.shape[1] // kinds):
                key = np.uint64(kind + 1)
                for position in range(size):
                    symbol = symbols[
                        probe >> position & 1, sources[position], layout[kind, position, 1]
                    ]
                    key = (key * np.uint64(257) + np.uint64(symbol)) * np.uint64(0x9E3779B97F4A7C15)
                    key ^= key >> np.uint64(29)
                keys[row_index, probe * kinds + kind] = key >> np.uint64(33)

"""An on-disk cache of arrays."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from monitor.semantic.signatures import Signature
from monitor.tables import translate_write_errors
from monitor.watchlist import write_atomically

type Arrays = dict[str, NDArray[Any]]


def load_or_compute(file: Path, compute: Callable[[], Arrays]) -> Arrays:
    """Load `file`. If it is missing or corrupt, call `compute` and store the result."""
    # `np.load` leaks the file of a corrupt archive if it is given a path.
    with suppress(OSError, ValueError, EOFError, BadZipFile), file.open("rb") as stored:
        return dict(np.load(stored))
    arrays = compute()
    with translate_write_errors(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(file) as stream:
            np.savez(stream, allow_pickle=False, **arrays)
    return arrays


def load_or_compute_signature(file: Path, compute: Callable[[], Signature]) -> Signature:
    stored = load_or_compute(file, lambda: asdict(compute()))
    return Signature(stored["times"], float(stored["end"]), stored["rows"])

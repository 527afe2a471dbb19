"""The one way that hot loops are compiled."""

from collections.abc import Callable
from typing import cast

import numba
import numpy as np
from numpy.typing import NDArray


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use, cached on disk. Indexes are unchecked, so callers check sizes.

    The cache misses edits to a kernel in another file: call kernels only from their own file.
    """
    compiled = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")(function)
    return cast(Callable[P, R], compiled)


def to_kernel_array[T: np.generic](array: NDArray[T]) -> NDArray[T]:
    """Copy a strided or read-only array, for which a kernel would be compiled again."""
    return array if array.flags.carray else array.copy()

"""Connected components. scipy.ndimage would add its libraries to every worker's memory."""

import numpy as np
from numpy.typing import NDArray

from monitor.kernels import kernel
from monitor.symbols import Flags

type Labels = NDArray[np.int32]


@kernel
def label_components(flags: Flags) -> tuple[Labels, Labels]:
    """Return each pixel's label from 1, and each label's top, left, bottom and right.

    Runs of pixels that touch from row to row are joined by union-find.
    """
    height, width = flags.shape
    runs = np.empty((height * (width // 2 + 1), 3), np.int32)
    parents, run_count, above = np.empty(len(runs), np.int32), 0, 0
    for y in range(height):
        row, x, row_start = flags[y], 0, run_count
        while x < width:
            start = x
            while x < width and row[np.uint32(x)] == row[np.uint32(start)]:
                x += 1
            if not row[start]:
                continue
            runs[run_count, 0], runs[run_count, 1], runs[run_count, 2] = y, start, x
            parents[run_count] = run_count
            while above < row_start and runs[above, 2] <= start:
                above += 1
            for other in range(above, row_start):
                if runs[other, 1] >= x:
                    break
                first, second = _find_root(parents, other), _find_root(parents, run_count)
                parents[max(first, second)] = min(first, second)
            run_count += 1
        above = row_start
    labels, bounds, count = np.zeros(flags.shape, np.int32), np.zeros((run_count, 4), np.int32), 0
    for index in range(run_count):
        y, start, stop = runs[index]
        root = _find_root(parents, index)
        if root == index:
            labels[y, start], bounds[count, 0], bounds[count, 1] = count + 1, y, start
            count += 1
        label = labels[runs[root, 0], runs[root, 1]]
        labels[y, start:stop], box = label, bounds[label - 1]
        box[1], box[2], box[3] = min(box[1], start), y + 1, max(box[3], stop)
    return labels, bounds[:count]


@kernel
def _find_root(parents: Labels, index: int) -> int:
    while parents[index] != index:
        parents[index] = parents[parents[index]]
        index = parents[index]
    return index

"""Where in a frame a clip may be. A view is its centre (x, y) and size (width, height)."""

import numpy as np

from monitor.kernels import kernel
from monitor.symbols.arrays import Bytes, Floats
from monitor.symbols.parameters import PICTURE

WHOLE_FRAME = np.array([[0.5, 0.5, 1, 1]], np.float32)

# A crop leaves no border to detect, so these are always tried. Refinement interpolates.
_COMMON_VIEWS = np.array(
    [
        *WHOLE_FRAME,
        (0.5, 0.5, 4 / 3, 1),  # cut to 4:3
        (0.5, 0.5, 1, 4 / 3),  # cut to cinema width
        (0.5, 0.5, 1, 0.75),  # letterbox
        (0.5, 0.5, 0.75, 1),  # pillarbox
        (0.5, 0.5, 0.9, 0.9),
        (0.5, 0.5, 1.11, 1.11),
        *((0.5 + x, 0.5 + y, 1.11, 1.11) for x in (-0.04, 0.04) for y in (-0.04, 0.04)),
        *((0.5 + x, 0.5 + y, 1.25, 1.25) for x in (-0.05, 0, 0.05) for y in (-0.05, 0, 0.05)),
    ],
    np.float32,
)


def propose_views(luma: Bytes) -> Floats:
    """The whole frame, the common crops and boxes, and each detected inset."""
    insets = np.zeros((PICTURE.max_inset_count, 4), np.float32)
    inset_count = _find_insets(luma, PICTURE.inset_scale_range, insets)
    return np.concatenate((_COMMON_VIEWS, insets[:inset_count]))


@kernel
def _accumulate_edges(luma: Bytes, edges: Floats) -> None:
    """Write the cumulative edge strength along each boundary between two rows to `edges`."""
    height, width = luma.shape
    for y in range(height + 1):
        total = np.float32(0)
        edges[y, 0] = 0
        for x in range(width):
            if y == 0 or y == height:
                total += np.float32(0.45)  # an inset may touch the border, which shows no edge
            else:
                step = abs(np.float32(luma[y, x]) - np.float32(luma[y - 1, x]))
                above = abs(np.float32(luma[y - 1, x]) - np.float32(luma[max(y - 2, 0), x]))
                below = abs(np.float32(luma[min(y + 1, height - 1), x]) - np.float32(luma[y, x]))
                ridge = max(step - min(above, below), np.float32(0))
                total += ridge / (ridge + np.float32(4) + min(above, below))
            edges[y, x + 1] = total


@kernel
def _find_insets(luma: Bytes, scales: tuple[float, float], insets: Floats) -> int:
    """Fill `insets` with the frame-shaped rectangles that have the best outlines."""
    height, width = luma.shape
    horizontal_edges = np.empty((height + 1, width + 1), np.float32)
    vertical_edges = np.empty((width + 1, height + 1), np.float32)
    _accumulate_edges(luma, horizontal_edges)
    _accumulate_edges(np.ascontiguousarray(luma.T), vertical_edges)
    sides = np.ascontiguousarray(vertical_edges.T)
    scores = np.zeros(len(insets), np.float32)
    outline = np.empty(width + 1, np.float32)
    for wide in range(int(width * scales[0]), int(width * scales[1])):
        for high in range(wide * height // width, wide * height // width + 2):
            per_column, per_row = np.float32(1 / wide), np.float32(1 / high)
            for top in range(height - high + 1):
                above, below = horizontal_edges[top, wide:], horizontal_edges[top + high, wide:]
                above_left, below_left = horizontal_edges[top], horizontal_edges[top + high]
                head, foot = sides[top], sides[top + high]
                head_right, foot_right = head[wide:], foot[wide:]
                passing, weakest = 0, scores[-1]
                for x in range(width - wide + 1):
                    outline[x] = (
                        above[x] - above_left[x] + below[x] - below_left[x]
                    ) * per_column + (foot[x] - head[x] + foot_right[x] - head_right[x]) * per_row
                    passing += outline[x] > max(weakest, np.float32(1.2))
                if passing:
                    left = np.argmax(outline[: width - wide + 1])
                    x_centre, y_centre = (left + wide / 2) / width, (top + high / 2) / height
                    view = (x_centre, y_centre, wide / width, high / height)
                    _insert_view(view, outline[left], insets, scores)
    return int(np.count_nonzero(scores))


@kernel
def _insert_view(view: tuple[float, ...], score: float, insets: Floats, scores: Floats) -> None:
    """Insert `view` by descending score, replacing a near duplicate or else the lowest score."""
    slot = len(scores) - 1
    for other in range(len(scores)):
        distance = 0.0
        for part in range(4):
            distance = max(distance, abs(insets[other, part] - view[part]))
        if distance < 0.025:
            slot = other
            break
    if score <= scores[slot]:
        return
    while slot and scores[slot - 1] < score:
        scores[slot], insets[slot] = scores[slot - 1], insets[slot - 1]
        slot -= 1
    scores[slot] = score
    for part in range(4):
        insets[slot, part] = view[part]

"""Mean distances at every offset between a query and some clips."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.kernels import kernel
from monitor.semantic.signatures import Floats, Match, Method, Rows, Signature

type StepMatches = Iterator[tuple[int, Match]]  # Each with the index of its last query row.


class QueryPosition(NamedTuple):
    """The query's start, and the frame offset and times of its current block."""

    start: float
    frames_before: int
    times: NDArray[np.float64]
    ends: NDArray[np.float64]


class ReferenceBatch:
    """Concatenated clips. A query's `running` totals are indexed by the clip frame reached."""

    def __init__(self, clips: Mapping[str, Signature], method: Method) -> None:
        self._method, self._ids = method, list(clips)
        self._seconds = [signature.end for signature in clips.values()]
        self._times = np.concatenate([signature.times for signature in clips.values()])
        self._rows = np.concatenate([signature.rows for signature in clips.values()])
        self._distances = method.build_metric(self._rows)
        self._usable = method.mark_usable(self._rows).astype(np.float32)
        self._bounds = np.cumsum([0, *(len(signature.times) for signature in clips.values())])
        if np.diff(self._bounds).min() < method.stride:
            raise ValueError("a clip has fewer key frames than the stride")
        phases = np.arange(method.stride)
        self._firsts = np.add.outer(self._bounds[:-1], phases).ravel()
        self._lasts = np.add.outer(self._bounds[1:] - method.stride, phases).ravel()
        # At index j + stride: the usable frames among j, j − stride, j − 2·stride…
        self._usable_until = np.zeros(len(self) + method.stride)
        for phase in phases:
            counts = self._usable[phase :: method.stride].cumsum()
            self._usable_until[method.stride + phase :: method.stride] = counts

    def __len__(self) -> int:
        return len(self._times)

    def process_rows(self, rows: Rows, running: Floats, query: QueryPosition) -> StepMatches:
        """Return the matches that reach the end of a clip within `rows`."""
        method, distances = self._method, self._distances(rows)
        stride, limit = method.stride, np.float32(method.limit)
        edges = self._firsts, self._lasts
        totals = _sum_diagonals(distances, self._usable, edges, stride, limit, running)
        return self._select_matches(totals, self._lasts, query, method.overlap_frames)

    def flush_results(self, running: Floats, query: QueryPosition) -> StepMatches:
        """Return the matches that the query's end truncates. It may lie inside a clip."""
        min_overlap = min(self._method.overlap_frames, query.frames_before + len(query.times))
        return self._select_matches(running[:, None], np.arange(len(self)), query, min_overlap)

    def _select_matches(
        self, totals: Floats, frames: NDArray[np.intp], query: QueryPosition, min_overlap: float
    ) -> StepMatches:
        """`totals` holds sums and votes, for each of the query's last steps and of `frames`."""
        method, stride = self._method, self._method.stride
        steps, columns = np.nonzero(totals[1] > method.agreement * method.min_frames)
        if not len(steps):
            return
        (sums, votes), frames = totals[:, steps, columns], frames[columns]
        steps += len(query.times) - totals.shape[1]
        clips = np.searchsorted(self._bounds, frames, side="right") - 1
        firsts, whole = self._bounds[clips], np.diff(self._bounds)[clips] // stride
        overlap = np.minimum(query.frames_before + steps + 1, (frames - firsts) // stride + 1)
        until = frames + stride
        counted = self._usable_until[until] - self._usable_until[until - stride * overlap]
        passed = (
            (overlap >= np.minimum(method.overlap_share * whole, min_overlap))
            & (counted >= method.min_frames)
            & (votes >= method.agreement * counted)
            & (sums < method.limit * counted)
        )
        for hit in np.flatnonzero(passed):
            distance = sums[hit] / counted[hit]
            limit = self._compute_limit(frames[hit], overlap[hit])
            if distance >= limit:
                continue
            step, clip = int(steps[hit]), clips[hit]
            offset = query.times[step] - self._times[frames[hit]]
            start = max(offset, query.start)
            end = min(offset + self._seconds[clip], query.ends[step])
            figures = (start, end, start - offset, distance, (limit - distance) * counted[hit])
            yield step, Match(self._ids[clip], *map(float, figures))

    def _compute_limit(self, last: int, overlap: int) -> float:
        if not self._method.compute_limit:
            return self._method.limit
        frames = last - self._method.stride * np.arange(overlap)
        rows = self._rows[frames[self._usable[frames] > 0]]
        return min(self._method.limit, self._method.compute_limit(rows))


@kernel
def _sum_diagonals(
    distances: Floats,
    usable: Floats,
    edges: tuple[NDArray[np.intp], NDArray[np.intp]],
    stride: int,
    limit: np.float32,
    running: Floats,
) -> Floats:
    """Add up distances, and votes for those under `limit`, along each diagonal of each clip.

    Returns both totals at the clips' last frames after each row, and updates `running`.
    """
    (steps, frames), (firsts, lasts) = distances.shape, edges
    # Each diagonal keeps its index, and the window that maps it to clip frames moves left.
    diagonals = np.zeros((2, frames + stride * steps), np.float32)
    reached = np.empty((2, steps, len(lasts)), np.float32)
    for total in range(2):
        for frame in range(frames):
            diagonals[total, stride * steps + frame] = running[total, frame]
    for step in range(steps):
        window = stride * (steps - 1 - step)
        sums, votes, row = diagonals[0, window:], diagonals[1, window:], distances[step]
        for frame in firsts:
            sums[frame] = votes[frame] = 0
        for frame in range(frames):
            sums[frame] += usable[frame] * row[frame]
            votes[frame] += usable[frame] * np.float32(row[frame] < limit)
        for number, frame in enumerate(lasts):
            reached[0, step, number], reached[1, step, number] = sums[frame], votes[frame]
    for total in range(2):
        for frame in range(frames):
            running[total, frame] = diagonals[total, frame]
    return reached

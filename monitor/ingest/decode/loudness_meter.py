"""Momentary loudness of a sound track, from FFmpeg's `ebur128` filter."""

from collections import deque
from contextlib import suppress
from fractions import Fraction

import av
import av.filter
import numpy as np

from monitor.ingest.decode.polarity import view_channels
from monitor.loudness import BLOCK_SECONDS, BLOCK_STEP_SECONDS, HISTORY_SECONDS, LoudnessSeries

_BATCH_SECONDS = 1.0
_MAX_DRIFT_SECONDS = 0.05
_MIN_FILTER_RATE = 22_050
"""Samples are dropped down to this rate, with no low-pass filter. Aliasing conserves energy, and
K-weighting is flat above 3 kHz, so only content above 19 kHz gets a wrong weight."""
_ATTENUATION_DB = 70.0
"""Below its absolute gate the filter skips its own integration, which is half of its cost."""
_WARM_UP_STEP_COUNT = round(BLOCK_SECONDS / BLOCK_STEP_SECONDS)


class LoudnessMeter:
    """Keeps the last `history_seconds` of results."""

    def __init__(self, history_seconds: float = HISTORY_SECONDS) -> None:
        self._history_seconds = history_seconds
        self._batches: deque[LoudnessSeries] = deque()
        self._run: _FilterRun | None = None

    def add_block(self, block: av.AudioFrame, end: float) -> None:
        """`block` has the track's own rate and channels, and ends at the stream time `end`."""
        run, start = self._run, end - block.samples / block.sample_rate
        if not (run and run.is_continued_by(block, start)):
            self._filter_pending()
            run = self._run = _FilterRun(block, start)
        run.add_block(block)
        if run.pending_seconds >= _BATCH_SECONDS:
            self._filter_pending()

    def read_series(self, start: float = -np.inf, end: float = np.inf) -> LoudnessSeries:
        if not self._batches or end > self._batches[-1].times[-1]:
            self._filter_pending()
        batches = []
        for batch in reversed(self._batches):
            if batch.times[-1] < start:
                break
            batches.append(batch)
        return LoudnessSeries.concatenate(batches).select_span(start, end)

    def _filter_pending(self) -> None:
        if self._run and len((batch := self._run.filter_pending()).times):
            self._batches.append(batch)
            while self._batches[0].times[-1] < batch.times[-1] - self._history_seconds:
                self._batches.popleft()


class _FilterRun:
    """The filter for one unbroken run of samples of one format."""

    def __init__(self, block: av.AudioFrame, start: float) -> None:
        self._layout, self._input_rate = block.layout, block.sample_rate
        self._stride = max(1, block.sample_rate // _MIN_FILTER_RATE)
        self._rate = block.sample_rate // self._stride
        self._start = self._step_end = start
        self._input_count = self._pending_count = self._step_count = 0
        self._pending = np.empty((block.layout.nb_channels, 0), np.float32)
        self._graph: av.filter.Graph | None = None

    @property
    def pending_seconds(self) -> float:
        return self._pending_count / self._rate

    def is_continued_by(self, block: av.AudioFrame, start: float) -> bool:
        end = self._start + self._input_count / self._input_rate
        is_same_format = block.sample_rate == self._input_rate and block.layout == self._layout
        return is_same_format and abs(start - end) <= _MAX_DRIFT_SECONDS

    def add_block(self, block: av.AudioFrame) -> None:
        picked = slice(-self._input_count % self._stride, None, self._stride)
        channels = [samples[picked] for samples in view_channels(block)]
        first, dtype = self._pending_count, channels[0].dtype
        self._input_count += block.samples
        self._pending_count += len(channels[0])
        if (shortfall := self._pending_count - self._pending.shape[1]) > 0:
            self._pending = np.pad(self._pending, ((0, 0), (0, shortfall)))
        full_scale = 1 if dtype.kind == "f" else 2 ** (8 * dtype.itemsize - 1)
        gain = np.float32(10 ** (-_ATTENUATION_DB / 20) / full_scale)
        for samples, row in zip(channels, self._pending, strict=True):
            np.multiply(samples, gain, out=row[first : self._pending_count])

    def filter_pending(self) -> LoudnessSeries:
        times, lufs = [], []
        count, self._pending_count = self._pending_count, 0
        # A layout that the filter refuses has no loudness, and must not stop the channel.
        with suppress(av.FFmpegError, ValueError):
            graph = self._graph = self._graph or self._create_graph()
            if count:
                frame = av.AudioFrame.from_ndarray(self._pending[:, :count], "fltp", self._layout)
                frame.sample_rate = self._rate
                graph.push(frame)
            while True:  # Until `pull` raises BlockingIOError, which is an FFmpegError.
                step = graph.pull()
                assert isinstance(step, av.AudioFrame)
                self._step_end += step.samples * self._stride / self._input_rate
                self._step_count += 1
                value = step.metadata.get("lavfi.r128.M")
                if value and self._step_count >= _WARM_UP_STEP_COUNT:
                    times.append(self._step_end)
                    lufs.append(float(value) + _ATTENUATION_DB)
        return LoudnessSeries(np.array(times), np.array(lufs, np.float32))

    def _create_graph(self) -> av.filter.Graph:
        graph = av.filter.Graph()
        graph.threads = 1
        source = graph.add_abuffer(
            format="fltp",
            sample_rate=self._rate,
            layout=self._layout.name,
            time_base=Fraction(1, self._rate),
        )
        meter = graph.add("ebur128", "metadata=1:framelog=quiet")
        graph.link_nodes(source, meter, graph.add("abuffersink")).configure()
        return graph

"""A scorecard suite as live TV: looped, on several channels, each at another point of it."""

import heapq
import mmap
import socket
import time
from bisect import bisect_left
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np

from monitor.demo.playout import DATAGRAM_BYTES, split_frames
from monitor.ingest import read_clip
from monitor.media import Picture

UDP_SEGMENT = 103
"""Linux then cuts one write into datagrams, so that playing takes little from the monitor."""
WRITE_BYTES = 48 * DATAGRAM_BYTES


class SuitePlayout:
    def __init__(self, suite):
        self.suite = suite
        self._due_times, self._byte_offsets = [], [0]
        for due, data in split_frames(suite.stream):
            self._due_times.append(due)
            self._byte_offsets.append(self._byte_offsets[-1] + len(data))
        self.seconds = self._due_times[-1] * len(self._due_times) / (len(self._due_times) - 1)

    def list_expected_airings(self, offset_seconds, seconds):
        """List the whole and partial airings on a channel that starts at `offset_seconds`."""
        shifts = [
            loop * self.seconds - offset_seconds for loop in range(int(seconds / self.seconds) + 2)
        ]
        rows = [
            row | {"start": row["start"] + shift, "end": row["end"] + shift}
            for shift in shifts
            for row in self.suite.truth_rows
        ]
        return [row for row in rows if row["end"] > 0 and row["start"] < seconds]

    def send_streams(self, offsets, start, seconds):
        """`offsets` maps each UDP port to its start offset. `start` is in `time.monotonic`."""
        with (
            self.suite.stream.open("rb") as file,
            socket.socket(type=socket.SOCK_DGRAM) as sender,
        ):
            stream = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, DATAGRAM_BYTES)
            for due, port, frame in heapq.merge(
                *map(self._schedule_frames, offsets, offsets.values(), strict=True)
            ):
                if due > seconds:
                    return
                if (wait := start + due - time.monotonic()) > 0:
                    time.sleep(wait)
                data = stream[self._byte_offsets[frame] : self._byte_offsets[frame + 1]]
                for offset in range(0, len(data), WRITE_BYTES):
                    sender.sendto(data[offset : offset + WRITE_BYTES], ("127.0.0.1", port))

    def _schedule_frames(self, port, offset_seconds):
        for index in count(bisect_left(self._due_times, offset_seconds)):
            loop, frame = divmod(index, len(self._due_times))
            yield loop * self.seconds + self._due_times[frame] - offset_seconds, port, frame


@cache
def measure_lead_in(clips: Path, name):
    """Seconds to a clip's first frame that is not flat. A clip with no picture has none."""
    pictures = (each for each in read_clip(next(clips.glob(f"{name}.*"))) if type(each) is Picture)
    return next((each.time for each in pictures if np.std(each.luma) > 4), 0.0)

"""The map from stream time to UTC, and the join of connections, on a stepped clock."""

from itertools import count
from types import SimpleNamespace

import av
import pytest

from monitor.demo import stream_builder
from monitor.ingest import DemuxedPacket, Playback, Recording, TrackLayout, measure_backlogs
from monitor.ingest.clock import UtcMapper
from monitor.ingest.demux.tracks import SourceTiming
from monitor.ingest.live_timeline import LiveTimeline
from tests.manual_clock import ManualClock

PACKET_SECONDS = 0.1


class Channel:
    """A radio channel with no timestamps of its own. Each payload is its index on air."""

    def __init__(self, **timing):
        self.clock, self._timing = ManualClock(), SourceTiming(**timing)
        self.epoch = self.clock.now()
        self.mapper = UtcMapper(self.clock)
        self.timeline = LiveTimeline(0.0, self.mapper)
        self.gaps = []

    def receive_connection(self, start, end, get_arrival=float, payload_prefix=b""):
        """Deliver the air from `start` to `end`, each packet at `get_arrival(air_time)`."""
        track = SimpleNamespace(frame_seconds=PACKET_SECONDS)
        layout, serials = TrackLayout(None, (track,), self._timing), count()

        def generate_packets():
            for index in range(round(start / PACKET_SECONDS), round(end / PACKET_SECONDS)):
                self.clock.advance(
                    max(get_arrival(index * PACKET_SECONDS) - self.clock.monotonic(), 0)
                )
                packet, serial = av.Packet(payload_prefix + b"%d" % index), next(serials)
                packet.is_keyframe, pts = True, serial * PACKET_SECONDS
                arrival = self.clock.monotonic()
                yield DemuxedPacket(
                    None, layout, track, packet, pts, pts, PACKET_SECONDS, serial, arrival
                )

        for packet in measure_backlogs(generate_packets()):
            self.gaps += [t.gap_before for t in self.timeline.assign_times(packet) if t.gap_before]

    def get_air_time(self, stream_time):
        return self.mapper.to_utc(stream_time) - self.epoch


@pytest.mark.parametrize(
    "get_arrival",
    [
        lambda time: max(time, 16),
        lambda time: max(time, 16 + time / 3),
        lambda time: time / 0.7,
        lambda time: 45 if 20 < time < 45 else time,
    ],
    ids=["backlog", "slow backlog", "slow link", "stall"],
)
def test_late_packets_keep_their_air_time(get_arrival):
    channel = Channel()
    channel.receive_connection(0, 200, get_arrival)
    times = [0, 10, 30, 190]
    assert list(map(channel.get_air_time, times)) == pytest.approx(times, abs=0.05)
    assert channel.mapper.pop_mistimed_span() is None


@pytest.mark.parametrize("rate", [0.997, 1.003])
def test_offset_follows_clock_drift(rate):
    channel = Channel()
    channel.receive_connection(0, 1000, lambda time: time * rate)
    for time in (50, 500, 990):
        assert channel.get_air_time(time) == pytest.approx(time * rate, abs=0.15)
        assert channel.mapper.to_stream_time(channel.mapper.to_utc(time)) == pytest.approx(
            time, abs=0.05
        )
    assert channel.mapper.pop_mistimed_span() is None


def test_constant_lateness_steps_the_map_and_marks_the_mistimed_span():
    channel = Channel()
    channel.receive_connection(0, 100, lambda time: time + 3 * (time > 20))
    span = channel.mapper.pop_mistimed_span()
    assert span.start == pytest.approx(20, abs=0.2) and span.end < 65
    assert channel.get_air_time(10) == pytest.approx(10, abs=0.05)
    assert channel.get_air_time(span.end) == pytest.approx(span.end + 3, abs=0.05)


def test_source_faster_than_real_time_does_not_compress_the_map():
    channel = Channel(may_replay=False)
    channel.receive_connection(0, 600, lambda time: time / 10)
    channel.receive_connection(0, 50, lambda time: 61)
    assert channel.timeline.end == pytest.approx(650, abs=0.5)
    assert channel.get_air_time(640) - channel.get_air_time(0) == pytest.approx(640, abs=1.1)


def test_replayed_backlog_is_joined_by_its_payload():
    channel = Channel()
    channel.receive_connection(0, 30)
    channel.receive_connection(17, 60, lambda time: max(time, 33))
    assert channel.timeline.end == pytest.approx(60) and not channel.gaps


def test_backlog_with_other_bytes_is_dropped_by_its_arrival():
    channel = Channel()
    channel.receive_connection(0, 30)
    channel.receive_connection(17, 60, lambda time: max(time, 33), payload_prefix=b"mirror")
    (gap,) = channel.gaps
    assert channel.timeline.end == pytest.approx(60, abs=0.05)
    assert (gap.start, gap.end) == pytest.approx((30, 30.3), abs=0.11)


def test_same_payload_in_real_time_is_new_air():
    channel = Channel()
    channel.receive_connection(0, 30)
    channel.receive_connection(0, 30, lambda time: time + 35)
    assert channel.timeline.end == pytest.approx(65, abs=0.05)


def test_paused_source_starts_a_new_run():
    channel = Channel()
    channel.receive_connection(0, 30)
    channel.receive_connection(22, 40, lambda time: max(time, 30) + 20)
    assert channel.timeline.end == pytest.approx(40)
    assert list(map(channel.get_air_time, (29, 31))) == pytest.approx([29, 51], abs=0.05)


def test_recording_that_is_read_again_after_an_error_is_played_once(tmp_path):
    path = stream_builder.write_footage(tmp_path / "radio.mp3", stream_builder.make_jingle(1, 4))
    clock, recording = ManualClock(), Recording.open(path)
    playback, expected = Playback(clock), [packet.pts for packet in recording.read_packets()]
    reads = list(recording.read_packets())[:60], recording.read_packets()
    played = [packet.pts for read in reads for packet in playback.pace_packets(read, clock.advance)]
    assert played == expected
    assert clock.monotonic() == pytest.approx(4, abs=0.1)

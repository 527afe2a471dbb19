"""Each kind of live source, and its faults, on loopback."""

import os
import socket
import subprocess
import sys
import time

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.clock import Clock
from monitor.demo import stream_builder
from monitor.errors import UserError
from monitor.ingest import Source, SourceReader, probe_source
from monitor.ingest.sources.byte_stream import open_byte_stream
from monitor.ingest.sources.rtp import RtpDepacketizer
from tests.ingest.helpers import (
    DatagramSender,
    ReaderHarness,
    build_rtp_packet,
    encode_ts,
    find_free_port,
    get_pid,
    require_program,
    split_ts_packets,
    wait_until,
    write_multiplex,
)
from tests.manual_clock import ManualClock

FIRST, SECOND = stream_builder.make_ad(1, 4), stream_builder.make_ad(2, 4)


@pytest.fixture(scope="module")
def encode(tmp_path_factory):
    directory = tmp_path_factory.mktemp("streams")
    return lambda *arguments, **encoding: encode_ts(directory / "part.ts", *arguments, **encoding)


@pytest.mark.parametrize(
    ("scheme", "host", "options"),
    [
        ("udp", "127.0.0.1", {"fifo_size": "9000"}),
        ("udp", "239.255.77.1", {}),
        ("rtp", "127.0.0.1", {}),
        ("rtp", "239.255.77.1", {"fifo_size": "9000"}),
    ],
)
def test_datagram_sources_keep_picture_and_sound_synchronised(encode, scheme, host, options):
    """FFmpeg's own options make it read the socket, as it does where the kernel buffer is small."""
    sender, data = DatagramSender(host, scheme), encode(stream_builder.make_programme(1, 3) + FIRST)
    source = Source(sender.url, options=(("localaddr", "127.0.0.1"), *options.items()))
    with ReaderHarness(source) as harness, sender.play_stream(data, 3.5):
        start = harness.wait_for_frame(FIRST, 3) - 3
        assert harness.receiver.get_signal_status().state == "up"
    assert abs(harness.media.measure_sound_offset(FIRST, start)) < 0.002


def test_rtp_reorders_and_recovers_from_loss_and_restart():
    sent = [65534, 0, 65535, 1, 1, *range(3, 20), *range(40_000, 40_020)]
    received = [
        int(each)
        for each in RtpDepacketizer().extract_payloads(build_rtp_packet(n, b"%d" % n) for n in sent)
    ]
    assert received == [65534, 65535, 0, 1, *range(3, 20), *range(40_000, 40_020)]


@given(st.integers(0, 0xFFFF), st.lists(st.tuples(st.integers(0, 99), st.integers(0, 50))))
def test_rtp_duplicates_are_dropped(first_sequence, duplicates):
    sent = [(index, index) for index in range(100)]
    sent += [(index + delay + 0.5, index) for index, delay in duplicates[:40]]
    datagrams = [build_rtp_packet(first_sequence + i, bytes([i])) for _, i in sorted(sent)]
    assert b"".join(RtpDepacketizer().extract_payloads(datagrams)) == bytes(range(100))


def test_rtp_duplicate_does_not_return_at_the_next_wrap():
    sent = [0, 1, 2, 1, *range(3, 65_540)]
    received = RtpDepacketizer().extract_payloads(build_rtp_packet(n, b"%d" % n) for n in sent)
    assert list(map(int, received)) == list(range(65_540))


def test_rtp_scheme_on_bare_transport_stream_names_udp(encode):
    sender = DatagramSender()
    with sender.play_stream(encode(FIRST) * 10, 40), pytest.raises(UserError, match="use udp://"):
        probe_source(Source(sender.url.replace("udp", "rtp")))


def test_outage_leaves_a_gap_of_its_duration(encode):
    sender, first, second = (
        DatagramSender(),
        encode(FIRST, 500),
        encode(stream_builder.make_programme(1, 2) + SECOND),
    )
    with ReaderHarness(Source(sender.url)) as harness:
        wait_until(lambda: harness.errors)
        assert "no data came in time" in harness.errors[0]
        assert harness.receiver.get_signal_status().state == "down"
        with sender.play_stream(first, 4):
            early, start_time = harness.wait_for_frame(FIRST, 3), time.time()
        wait_until(lambda: harness.receiver.get_signal_status().state == "down")
        with sender.play_stream(second, 6):
            late, ended = harness.wait_for_frame(SECOND, 1), time.time()
            assert harness.receiver.get_signal_status().state == "up"
    assert late - early == pytest.approx(ended - start_time, abs=2)
    assert harness.media.lost_seconds > 4
    assert harness.receiver.to_utc(early) == pytest.approx(start_time, abs=2)
    assert harness.receiver.to_utc(late) == pytest.approx(ended, abs=2)


@pytest.mark.parametrize(
    "change",
    [
        {"options": {"mpegts_start_pid": "500", "tables_version": "1"}},
        {"options": {"mpegts_start_pid": "500", "mpegts_pmt_start_pid": "600"}},
        {"video": "mpeg2video", "audio": "mp2", "options": {"tables_version": "1"}},
    ],
    ids=["pids", "tables", "codecs"],
)
def test_pid_and_codec_changes_are_followed(encode, change):
    sender = DatagramSender()
    before, after = encode(FIRST), encode(stream_builder.make_programme(1, 5) + SECOND, **change)
    with ReaderHarness(Source(sender.url)) as harness:
        with sender.play_stream(before, 2):
            harness.wait_for_frame(FIRST, 3)
        with sender.play_stream(after, 6):
            start = harness.wait_for_frame(SECOND, 3) - 3
    assert abs(harness.media.measure_sound_offset(SECOND, start)) < 0.012


def test_a_live_stream_without_a_pmt_is_read(encode):
    sender = DatagramSender()
    data = b"".join(
        each for each in split_ts_packets(encode(FIRST + SECOND)) if get_pid(each) != 0x1000
    )
    with ReaderHarness(Source(sender.url)) as harness, sender.play_stream(data * 9, 36):
        start = harness.wait_for_frame(SECOND, 3) - 3
    assert harness.media.times[-1] < 30, "it waited for a PMT, and then read all at once"
    assert abs(harness.media.measure_sound_offset(SECOND, start)) < 0.012


def test_reopen_times_out_on_psi_only_stream(encode):
    tables = b"".join(
        each for each in split_ts_packets(encode(FIRST)) if get_pid(each) in (0, 0x1000)
    )

    clock = ManualClock()

    def repeat_tables():
        while True:
            clock.advance(0.05)
            yield tables[: 4 * 188]

    with (
        pytest.raises(UserError, match="no picture"),
        open_byte_stream(repeat_tables(), clock, is_continuation=True),
    ):
        pass


def test_programme_selection_changes_without_reconnect(tmp_path):
    footages = {number: stream_builder.make_ad(number, 6) for number in (1, 2, 3)}
    files = {
        number: [stream_builder.write_footage(tmp_path / f"{number}.ts", footages[number])]
        for number in footages
    }
    source = Source(str(write_multiplex(tmp_path / "mux.ts", files)))
    assert str(probe_source(source)[1]).startswith("program 2")
    assert probe_source(source)[1].tracks == ("h264 320×180", "aac mono")
    with ReaderHarness(source, programs=(1, 9)) as harness:
        harness.wait_for_frame(footages[1], 0.5, program=1)
        assert harness.reader.missing_programs == {9: "there is no program 9; it carries 1, 2, 3"}
        harness.reader.programs = (1, 2)
        harness.wait_for_frame(footages[2], 5, program=2)
    assert 3 not in harness.channels
    assert not harness.channels[1].gaps and not harness.errors


def test_file_is_paced_to_real_time_and_ends(tmp_path):
    clock, path = ManualClock(), stream_builder.write_footage(tmp_path / "ad.mp4", FIRST)
    with ReaderHarness(Source(str(path)), clock=clock) as harness:
        wait_until(lambda: harness.ended)
    assert clock.monotonic() == pytest.approx(4, abs=0.1)
    assert harness.media.measure_picture_error(FIRST) < 3


def test_a_fifo_is_reopened_for_each_writer(tmp_path, encode):
    os.mkfifo(tmp_path / "fifo")
    with ReaderHarness(Source(str(tmp_path / "fifo"))) as harness:
        wait_until(lambda: harness.reader.can_wait)
        (tmp_path / "fifo").write_bytes(encode(FIRST))
        wait_until(lambda: harness.errors)
        (tmp_path / "fifo").write_bytes(encode(SECOND))
        assert harness.wait_for_frame(SECOND, 1) > harness.wait_for_frame(FIRST, 1) + 3.9


def test_srt_keeps_programmes_apart_despite_a_dead_sound_pid(tmp_path):
    paths = {
        n: [stream_builder.write_footage(tmp_path / f"{n}.ts", ad)]
        for n, ad in ((1, FIRST), (2, SECOND))
    }
    path = write_multiplex(tmp_path / "mux.ts", paths)
    packets = split_ts_packets(path.read_bytes())
    path.write_bytes(b"".join(each for each in packets if get_pid(each) != 0x101) * 3)
    url = f"srt://127.0.0.1:{find_free_port(socket.SOCK_DGRAM)}"
    copying = ("-re", "-f", "u8", "-ar", "100000", "-i", path, "-c", "copy", "-f", "u8")
    command = [require_program("ffmpeg"), "-nostdin", "-v", "quiet", *copying]
    with subprocess.Popen([*command, f"{url}?mode=listener"]) as server:
        try:
            with ReaderHarness(Source(url), programs=(1, 2)) as harness:
                harness.wait_for_frame(FIRST, 1, program=1)
                harness.wait_for_frame(SECOND, 1, program=2)
        finally:
            server.kill()


def test_command_may_pause_for_a_whole_segment(tmp_path, encode):
    class FastClock(Clock):
        def monotonic(self):
            return 20 * super().monotonic()

    (tmp_path / "segment.ts").write_bytes(encode(FIRST))
    command = ("sh", "-c", 'cat "$0"; sleep 0.5; cat "$0"', "{source}")
    reader = SourceReader(
        Source(str(tmp_path / "segment.ts"), command=command), [None], clock=FastClock()
    )
    with pytest.raises(UserError, match="sh ended"):
        list(reader.read_packets())


def test_command_error_is_quoted_and_redacted():
    script = "import sys; sys.exit('cannot reach ' + sys.argv[1])"
    source = Source(
        "srt://me:p%40ss@127.0.0.1:9?passphrase=sesame",
        command=(sys.executable, "-c", script, "{source}"),
    )
    with pytest.raises(UserError, match="ended: cannot reach srt://") as caught:
        next(SourceReader(source, [None]).read_packets())
    assert "p%40ss" not in str(caught.value) and "sesame" not in str(caught.value)


def test_command_is_killed_with_its_parent():
    script = (
        "from monitor.ingest import Source, SourceReader\n"
        "next(SourceReader(Source('x', command=('sleep', '600')), [None]).read_packets())"
    )
    reader = subprocess.Popen([sys.executable, "-c", script])
    (child,) = wait_until(
        lambda: [each for each in psutil.Process(reader.pid).children() if each.name() == "sleep"]
    )
    reader.kill()
    reader.wait()
    wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (Source("/nowhere/video9"), "No such file"),
        (Source("x", command=("no-such-program",)), "no-such-program, which is not installed"),
    ],
)
def test_missing_source_error_names_the_cause(source, cause):
    with pytest.raises(UserError, match=cause):
        probe_source(source)

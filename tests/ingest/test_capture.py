"""Capture devices: FFmpeg's own V4L2 and ALSA code on a stand-in driver, and FIFOs."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from monitor.demo import stream_builder
from monitor.ingest import Source
from tests.ingest.helpers import ReaderHarness, require_program, run_in_background

READ_TWICE = """
import json, sys, threading, time
from monitor.clock import Clock
from monitor.errors import UserError
from monitor.ingest import Source, SourceReader

class FastClock(Clock):
    def monotonic(self):
        return 2 * time.monotonic()

options = ("channels", "1"), ("sample_rate", "8000"), ("video_size", "64x48")
source = Source("/dev/zero", audio=sys.argv[1] or None, options=options)
reader, packets, errors = SourceReader(source, [None], clock=FastClock()), [], []
for _ in range(2):
    try:
        for packet in reader.read_packets():
            packets.append(packet)
    except UserError as error:
        errors.append(str(error))
pictures = [bytes(each.packet) for each in packets if each.track is each.layout.picture]
sounds = [each for each in packets if each.track is not each.layout.picture]
print(json.dumps({
    "errors": errors,
    "frame_numbers": [each[0] for each in pictures],
    "sounds": list({(each.track.decoder.channels, each.size) for each in sounds}),
    "thread_count": threading.active_count(),
}))
"""


@pytest.fixture(scope="module")
def read_card(tmp_path_factory):
    library = tmp_path_factory.mktemp("card") / "fake_card.so"
    source_path = Path(__file__).with_name("fake_card.c")
    subprocess.run(
        [require_program("cc"), "-shared", "-fPIC", "-o", library, source_path], check=True
    )

    def read_card(fault, audio=""):
        environment = {**os.environ, "LD_PRELOAD": str(library), "FAKE_CARD_FAULT": fault}
        command = [sys.executable, "-W", "error", "-c", READ_TWICE, audio]
        return json.loads(subprocess.check_output(command, env=environment))

    return read_card


@pytest.mark.parametrize(
    ("fault", "cause"), [("unplug", "No such device"), ("stall", "no data came")]
)
def test_card_fault_is_reported_and_the_card_is_reopened(read_card, fault, cause):
    result = read_card(fault)
    assert [cause in error for error in result["errors"]] == [True, True]
    # Packets stay readable after the driver's buffers are reused and unmapped.
    assert result["frame_numbers"].count(49) == 2
    assert result["frame_numbers"][-5:] == [45, 46, 47, 48, 49]
    assert result["thread_count"] == 1


@pytest.mark.skipif(not Path("/usr/share/alsa").exists(), reason="ALSA's configuration is missing")
def test_alsa_channel_count_is_applied_and_short_periods_are_joined(read_card):
    assert read_card("unplug", audio="null")["sounds"] == [[1, 320]]


def test_capture_devices_with_drifting_clocks_stay_synchronised(tmp_path):
    """Stand-ins for V4L2 and ALSA: each has a clock that is 1% off, with its own zero."""
    footage, start_time = stream_builder.make_ad(5, 30), time.monotonic() + 1

    def run_device(name, add_stream, make_frame, step):
        def run(stop):
            with (
                (tmp_path / name).open("wb", buffering=0) as pipe,
                suppress(OSError, av.FFmpegError),
                av.open(pipe, "w", "nut", container_options={"flush_packets": "1"}) as output,
            ):
                stream = add_stream(output)
                for count in range(int(30 / step)):
                    frame, ready = make_frame(count, count * step)
                    if stop.wait(max(0, start_time + ready - time.monotonic())):
                        return
                    output.mux(stream.encode(frame))

        os.mkfifo(tmp_path / name)
        return run_in_background(run)

    def make_picture(count, time_seconds):
        frame = av.VideoFrame.from_ndarray(footage.render_image(time_seconds))
        frame.pts, frame.time_base = 5_000_000 + round(time_seconds * 1010), Fraction(1, 1000)
        return frame, time_seconds

    def make_sound(count, time_seconds):
        samples = footage.render_wave(time_seconds + np.arange(160) / 8000 / 0.99) * 32767
        frame = av.AudioFrame.from_ndarray(samples.astype(np.int16)[None], "s16", "mono")
        frame.sample_rate, frame.pts, frame.time_base = 8000, count * 160, Fraction(1, 8000)
        return frame, time_seconds + 0.02 / 0.99

    def add_video_stream(output):
        return output.add_stream("rawvideo", 1000, width=320, height=180, pix_fmt="yuyv422")

    def add_sound_stream(output):
        return output.add_stream("pcm_s16le", 8000, layout="mono")

    card = run_device("video", add_video_stream, make_picture, 0.04)
    microphone = run_device("sound", add_sound_stream, make_sound, 0.02 / 0.99)
    source = Source(str(tmp_path / "video"), audio=str(tmp_path / "sound"))
    with card, microphone, ReaderHarness(source) as harness:
        start = harness.wait_for_frame(footage, 9) - 9
        harness.wait_for_frame(footage, 11)
    # Left to their own clocks, the two would be 0.18 s apart by now.
    loudness = [
        np.abs(wave).reshape(-1, 80).mean(1)
        for wave in (
            harness.media.get_samples(start + 7.7, start + 10.3),
            footage.render_wave(8 + np.arange(16_000) / 8000),
        )
    ]
    delay_seconds = np.correlate(*(each - each.mean() for each in loudness)).argmax() / 100 - 0.3
    assert abs(delay_seconds) < 0.08
    assert not harness.errors

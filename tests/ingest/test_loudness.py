"""The meter agrees with `ffmpeg -af ebur128` on the same file."""

import re
import subprocess

import numpy as np
import pytest

from monitor.ingest import ChannelDecoder, LoudnessMeter, Recording, Timeline
from monitor.loudness import LoudnessSeries
from monitor.media import DecodePlan
from monitor.span import Span
from tests.ingest.helpers import require_program, run_ffmpeg

NOISE = "anoisesrc=d=9:c=pink:a=0.3:seed=1,volume='if(between(t,3,5),0.05,1)':eval=frame"
"""The quiet part falls below the relative gate."""


def measure_reference(path, span):
    graph = f"asetpts=PTS-STARTPTS,atrim={span.start}:{span.end},ebur128"
    command = [
        require_program("ffmpeg"),
        "-nostdin",
        "-i",
        path,
        "-vn",
        "-af",
        graph,
        "-f",
        "null",
        "-",
    ]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return float(re.findall(r"I: +(\S+) LUFS", output)[-1])


def measure_series(path):
    recording, meter = Recording.open(path), LoudnessMeter()
    timeline = Timeline(origin=recording.origin)
    decoder = ChannelDecoder(DecodePlan(np.inf), timeline, max_buffered_bytes=0, meter=meter)
    for packet in recording.read_packets():
        decoder.decode_packet(packet)
    decoder.flush_media()
    return meter.read_series()


@pytest.mark.parametrize(
    ("name", "pan", "rate"),
    [
        ("mono.wav", "mono|c0=c0", 16_000),
        ("stereo.flac", "stereo|c0=c0|c1=0.3*c0", 44_100),
        ("inverted.mp2", "stereo|c0=c0|c1=-1*c0", 48_000),
        ("surround.ac3", "5.1(side)|FL=0.2*c0|FC=0.3*c0|LFE=c0|SL=c0|SR=0.5*c0", 48_000),
        ("surround.wav", "5.1|FL=0.2*c0|FC=0.3*c0|LFE=c0|BL=c0|BR=0.5*c0", 96_000),
    ],
)
def test_loudness_matches_ffmpeg(tmp_path, name, pan, rate):
    path = tmp_path / name
    run_ffmpeg("-f", "lavfi", "-i", NOISE, "-af", f"lowpass=15000,pan={pan}", "-ar", rate, path)
    series = measure_series(path)
    for span in (Span(1, 8), Span(3.2, 4.8)):
        assert series.measure_span(span) == pytest.approx(measure_reference(path, span), abs=0.11)


def build_series(*parts):
    """Each part is a duration in seconds and its LUFS."""
    lufs = np.concatenate([np.full(seconds * 10, value, np.float32) for seconds, value in parts])
    return LoudnessSeries(np.arange(len(lufs)) / 10 + 0.05, lufs)


def test_silent_or_unmeasured_air_has_no_loudness():
    series = build_series((10, -120), (10, -23))
    spans = Span(0, 10), Span(10, 20), Span(16, 30)
    assert [series.measure_span(span) for span in spans] == [None, -23, None]


def test_programme_excludes_the_ads_before_an_airing():
    series = build_series((10, -15), (20, -24), (10, -12), (1, -120), (10, -18))
    ads = [Span(0, 10), Span(30, 40), Span(41, 51), Span(47, 50)]
    assert [series.measure_programme(ad.start, ads) for ad in ads] == [None, -24, -24, -24]

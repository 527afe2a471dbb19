"""Masters as post houses deliver them: discrete tracks, posters, interrupted copies."""

import av
import numpy as np
import pytest

from monitor.demo import stream_builder
from monitor.demo.stream_builder import Encoding
from monitor.errors import UserError
from monitor.ingest import Master
from monitor.media import Picture

RATE = 16_000
TIMES = np.arange(4 * RATE) / RATE
MUSIC = 0.4 * stream_builder.make_jingle(1, 4).render_wave(TIMES)
AMBIENCE = 0.2 * stream_builder.make_jingle(2, 4).render_wave(TIMES)
VOICE, DUB = (0.4 * stream_builder.make_speech(seed, 4).render_wave(TIMES) for seed in (1, 2))
RUMBLE, SILENCE = 0.2 * np.sin(100 * np.pi * TIMES), 0 * TIMES
TIMECODE = 0.2 * np.sign(np.sin(2400 * np.pi * TIMES + 1))
MIX = MUSIC + VOICE
TONE = 0.1 * np.sin(2000 * np.pi * TIMES[:RATE])


def write_tracks(path, tracks, layout="mono"):
    """Each stream of `layout` takes the next of `tracks`, which all start with line-up tone."""
    count = av.AudioLayout(layout).nb_channels
    with av.open(path, "w") as output:
        streams = [output.add_stream("pcm_s16le", RATE, layout=layout) for _ in tracks[::count]]
        for index, stream in enumerate(streams):
            rows = [np.append(TONE, row) for row in tracks[index * count : (index + 1) * count]]
            samples = (np.stack(rows, 1).reshape(1, -1) * 32767).astype(np.int16)
            frame = av.AudioFrame.from_ndarray(samples, "s16", layout)
            frame.sample_rate, frame.pts = RATE, 0
            output.mux(stream.encode(frame) + stream.encode(None))
    return path


@pytest.mark.parametrize(
    ("tracks", "layout", "expected", "alternatives"),
    [
        ([SILENCE] * 10 + [MIX, MIX], "mono", (11, 12), ()),
        ([MUSIC, MUSIC, VOICE, RUMBLE, AMBIENCE, AMBIENCE], "mono", (1, 2, 3, 5, 6), ()),
        ([MUSIC, MUSIC, VOICE, SILENCE, SILENCE, SILENCE, MIX, MIX], "mono", (7, 8), ()),
        ([MUSIC, MUSIC, VOICE, SILENCE, SILENCE, SILENCE, MIX, MIX], "7.1", (7, 8), ()),
        ([MUSIC, MUSIC, MIX, MIX], "stereo", (3, 4), ()),
        ([MIX, MIX, MUSIC, MUSIC, TIMECODE], "mono", (1, 2), ()),
        ([MIX, MIX, MUSIC + DUB, MUSIC + DUB], "mono", (1, 2), (3, 4)),
        ([VOICE, VOICE, DUB, DUB], "stereo", (1, 2), (3, 4)),
    ],
    ids=["last pair", "5.1", "stems", "one stream", "M&E first", "M&E", "dub", "languages"],
)
def test_the_tracks_that_air_are_selected(tmp_path, tracks, layout, expected, alternatives):
    mix = Master.open(write_tracks(tmp_path / "ad.mov", tracks, layout)).mix
    assert (mix.tracks, mix.alternative_tracks) == (expected, alternatives)


def test_explicit_tracks_are_mixed(tmp_path):
    path = write_tracks(tmp_path / "ad.mov", [MIX, MIX, MUSIC, DUB])
    (sound,) = Master.open(path, [3, 4]).read_media()
    assert np.corrcoef(sound.samples[8000:], (MUSIC + DUB)[::2])[0, 1] > 0.95
    with pytest.raises(UserError, match="'tracks' has 5, but the file has 4"):
        Master.open(path, [5])


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("ad.mp4", Encoding(container_options={"movflags": "faststart"})),
        ("ad.mxf", Encoding(video="mpeg2video", audio="pcm_s16le")),
        ("ad.mkv", Encoding()),
        *((f"ad.{suffix}", Encoding()) for suffix in ("wav", "mp3", "flac")),
    ],
)
def test_a_truncated_master_is_refused(tmp_path, name, encoding):
    path = stream_builder.write_footage(tmp_path / name, stream_builder.make_ad(1, 2), encoding)
    assert Master.open(path).recording.duration_seconds == pytest.approx(2, abs=0.1)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(UserError, match=f"{name}: it is truncated: it has .* in its header"):
        Master.open(path)


def test_a_larger_poster_track_is_ignored(tmp_path):
    with av.open(tmp_path / "ad.mov", "w") as output:
        poster = output.add_stream("libx264", 25, width=640, height=360)
        video = output.add_stream("libx264", 25, width=320, height=180)
        for stream, frame_count in ((poster, 1), (video, 10)):
            for index in range(frame_count):
                frame = av.VideoFrame.from_ndarray(stream_builder.make_ad(1, 1).render_image(0))
                frame.pts = index
                output.mux(stream.encode(frame))
            output.mux(stream.encode(None))
    media = Master.open(tmp_path / "ad.mov").read_media()
    assert sum(isinstance(item, Picture) for item in media) == 10

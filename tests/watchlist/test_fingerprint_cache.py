import os
import shutil
from pathlib import Path

import pytest

from monitor.demo import stream_builder
from monitor.watchlist import Clip, FingerprintCache, list_directory_clips, open_catalogue


@pytest.fixture(scope="module")
def masters(tmp_path_factory):
    directory = tmp_path_factory.mktemp("masters")
    stream_builder.write_footage(directory / "cola.mp4", stream_builder.make_ad(1, 3))
    for seed in range(8):
        stream_builder.write_footage(
            directory / f"sting-{seed}.wav", stream_builder.make_jingle(seed, 2)
        )
    return directory


def index_directory(cache, directory):
    clips, errors = list_directory_clips(directory)
    manifest, index_errors = FingerprintCache(cache).index_clips(clips)
    return manifest, [*errors, *index_errors]


def test_fingerprints_are_cached_by_content(tmp_path, masters):
    first, _ = index_directory(tmp_path / "cache", masters)
    moved = shutil.copytree(masters, tmp_path / "moved")
    (moved / "cola.mp4").rename(moved / "Renamed.MP4")
    second, _ = index_directory(tmp_path / "cache", moved)
    assert second.files == first.files
    assert second.clips["Renamed"].digest == first.clips["cola"].digest


def test_new_content_under_an_old_name_is_fingerprinted_again(tmp_path):
    stream_builder.write_footage(tmp_path / "sting.wav", stream_builder.make_jingle(1, 2))
    index_directory(tmp_path / "cache", tmp_path)
    stream_builder.write_footage(tmp_path / "sting.wav", stream_builder.make_jingle(1, 3))
    assert index_directory(tmp_path / "cache", tmp_path)[0].clips["sting"].seconds == pytest.approx(
        3
    )


def test_unusable_clip_does_not_affect_others(tmp_path, masters):
    shutil.copy(masters / "cola.mp4", tmp_path)
    (tmp_path / "junk.mp4").write_text("not media")
    (tmp_path / "notes.txt").write_text("not a clip")
    stream_builder.write_footage(tmp_path / "black.mp4", stream_builder.make_black(2))
    stream_builder.write_footage(
        tmp_path / "tone.wav", stream_builder.make_bars(3).without_picture()
    )
    manifest, errors = index_directory(tmp_path / "cache", tmp_path)
    assert list(manifest.clips) == ["cola"]
    assert [error.clip for error in errors] == ["black", "junk", "tone"]
    assert "too plain" in errors[0].message


def test_clips_added_one_by_one_stay_in_few_segments(tmp_path, masters):
    cache, (clips, _) = FingerprintCache(tmp_path), list_directory_clips(masters)
    for count in range(1, len(clips) + 1):
        manifest, _ = cache.index_clips(clips[:count])
        assert len(open_catalogue(manifest).clip_indices) == count
        assert len(manifest.files) <= 3
    manifest, _ = cache.index_clips(clips[1:2])
    assert len(open_catalogue(manifest).clip_indices) == 1


def test_a_damaged_cache_is_rebuilt(tmp_path, masters):
    manifest, _ = index_directory(tmp_path, masters)
    segment = tmp_path / manifest.files[1]
    segment.write_bytes(bytes(5000) + (data := segment.read_bytes())[5000:])
    assert len(open_catalogue(index_directory(tmp_path, masters)[0]).clip_indices) == 9
    assert segment.read_bytes() == data


def test_in_and_out_trim_a_master(tmp_path, masters):
    trims = {"middle": (0.4, 2.0), "beyond": (9.0, None)}
    clips = [Clip(name, masters / "cola.mp4", {}, *trim) for name, trim in trims.items()]
    manifest, (error,) = FingerprintCache(tmp_path).index_clips(clips)
    assert manifest.clips["middle"].seconds == pytest.approx(1.6)
    assert "before its 'in' point" in error.message


class CrashingPath(Path):
    """Ends the child process that receives it, as a decoder's crash would."""

    def __reduce__(self):
        return os._exit, (1,)


def test_a_clip_that_crashes_its_process_does_not_affect_others(tmp_path, masters):
    clips = [
        Clip("bad", CrashingPath(masters / "sting-0.wav")),
        Clip("ok", masters / "sting-1.wav"),
    ]
    manifest, (error,) = FingerprintCache(tmp_path, isolate=True).index_clips(clips)
    assert list(manifest.clips) == ["ok"]
    assert (error.clip, error.message) == ("bad", "decoding it crashes the process")

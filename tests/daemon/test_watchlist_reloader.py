"""What a slip does to a registered watchlist, on a stepped clock."""

import shutil
import time

import pytest

from monitor.config import Config
from monitor.daemon.supervisor.watchlist_reloader import WatchlistReloader
from monitor.demo.stream_builder import make_ad, make_jingle, write_footage
from monitor.watchlist import fingerprinting, open_catalogue, remove_master, store_master
from tests.manual_clock import ManualClock


class Harness:
    def __init__(self, directory):
        self.clips, self.cache = directory / "clips", directory / "state/fingerprints"
        self.clips.mkdir()
        entries = [{"folder": self.clips}]
        self.config = Config(channels=[], watchlist=entries, state_dir=directory / "state")
        self.restart()

    def restart(self):
        self.clock = ManualClock(time.time())
        self.reloader = WatchlistReloader(self.config, lambda _: None, self.clock, isolate=False)

    def poll_files(self):
        """Return the name of each id's file."""
        for _ in range(2):
            self.snapshot = self.reloader.poll_snapshot() or self.snapshot
        return {name: each.clip.file.name for name, each in self.snapshot.manifest.clips.items()}

    def get_digest(self):
        self.poll_files()
        return self.snapshot.manifest.clips["ad"].digest


@pytest.fixture
def harness(tmp_path):
    harness = Harness(tmp_path)
    write_footage(harness.clips / "ad.wav", make_jingle(1, 2))
    assert harness.poll_files() == {"ad": "ad.wav"}
    return harness


def test_a_new_file_never_takes_the_id_or_the_airings_of_a_working_clip(harness):
    write_footage(harness.clips / "ad.mp4", make_ad(1, 1))
    (harness.clips / "ad.mov").write_text("not media")
    shutil.copy(harness.clips / "ad.wav", harness.clips / "a copy.wav")
    for _ in range(2):
        assert harness.poll_files() == {"ad": "ad.wav", "a copy": "a copy.wav"}
        assert open_catalogue(harness.snapshot.manifest).get_clip_id(harness.get_digest()) == "ad"
        assert {error.file.name for error in harness.snapshot.errors} == {"ad.mov", "ad.mp4"}
        harness.restart()
    (harness.clips / "ad.wav").unlink()
    assert harness.poll_files()["ad"] == "ad.mp4"


def test_a_missing_directory_keeps_its_clips_also_across_a_restart(harness, tmp_path):
    harness.clips.rename(tmp_path / "elsewhere")
    for _ in range(2):
        assert harness.poll_files() == {"ad": "ad.wav"}
        assert [error.file for error in harness.snapshot.errors] == [harness.clips]
        harness.restart()
    (tmp_path / "elsewhere").rename(harness.clips)
    assert harness.poll_files() == {"ad": "ad.wav"}
    assert not harness.snapshot.errors


def test_a_directory_that_is_missing_only_while_a_clip_is_decoded(harness, tmp_path, monkeypatch):
    def open_while_missing(*arguments):
        monkeypatch.undo()
        harness.clips.rename(tmp_path / "elsewhere")
        try:
            return fingerprinting.Master.open(*arguments)
        finally:
            (tmp_path / "elsewhere").rename(harness.clips)

    monkeypatch.setattr(fingerprinting.Master, "open", open_while_missing)
    write_footage(harness.clips / "new.wav", make_jingle(2, 2))
    assert "new" not in harness.poll_files()
    harness.clock.advance(5)
    assert "new" in harness.poll_files()


def test_a_clip_keeps_its_content_until_a_copy_over_it_is_complete(harness, tmp_path):
    digest, data = (
        harness.get_digest(),
        write_footage(tmp_path / "2.wav", make_jingle(2, 2)).read_bytes(),
    )
    with (harness.clips / "ad.wav").open("wb", buffering=0) as copy:
        copy.write(data[:100_000])
        assert (harness.get_digest(), harness.snapshot.errors) == (digest, [])
    assert harness.get_digest() == digest
    assert "truncated" in harness.snapshot.errors[0].message
    (harness.clips / "ad.wav").write_bytes(data)
    assert harness.get_digest() != digest


@pytest.mark.parametrize("pattern", ["*.segment", "*.npz", None], ids=str)
def test_a_damaged_or_deleted_cache_is_rebuilt_and_published(harness, pattern):
    original = {
        name: (harness.cache / name).read_bytes() for name in harness.snapshot.manifest.files
    }
    if pattern:
        with next(harness.cache.glob(pattern)).open("r+b") as file:
            file.seek(100)
            file.write(b"damage")
    else:
        shutil.rmtree(harness.cache)
    manifest = harness.reloader.poll_snapshot().manifest
    assert {name: (harness.cache / name).read_bytes() for name in manifest.files} == original


def test_a_damaged_detail_file_is_rebuilt_and_an_unused_one_deleted(harness):
    write_footage(harness.clips / "tv.mp4", make_ad(1, 1.2))
    harness.poll_files()
    manifest = harness.snapshot.manifest
    (path,) = (harness.cache / name for name in manifest.detail_files)
    path.write_bytes(path.read_bytes()[:200] + bytes(9) + path.read_bytes()[209:])
    catalogue = open_catalogue(manifest)
    reference = catalogue.get_reference(catalogue.clip_indices[manifest.clips["tv"].digest])
    assert reference.load_detail_still(0) is None
    harness.poll_files()
    assert reference.load_detail_still(0) is not None

    (harness.clips / "tv.mp4").unlink()
    for segment in harness.cache.glob("*.segment"):
        segment.unlink()
    harness.poll_files()
    assert not path.exists()


def test_stored_master_is_registered_until_it_is_removed(harness, tmp_path):
    state_dir, clip_id = harness.config.state_dir, "é" * 200
    upload = write_footage(tmp_path / "upload.WAV", make_jingle(2, 2))
    store_master(state_dir, upload, clip_id, {"discount": "-5"})
    harness.restart()
    assert harness.poll_files().keys() == {"ad", clip_id}
    assert harness.snapshot.manifest.clips[clip_id].clip.labels == {"discount": "-5"}
    remove_master(state_dir, clip_id)
    assert harness.poll_files().keys() == {"ad"}

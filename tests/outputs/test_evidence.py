import shutil

import pytest

from monitor.disk import RESERVE_BYTES
from monitor.errors import UserError
from monitor.outputs import EvidenceDirectory


def store_excerpt(directory, airing_id, size=1000):
    directory.get_excerpt_path(airing_id).write_bytes(bytes(size))
    return directory.store_result(airing_id, 0.5, None)


def list_excerpts(state_dir):
    return sorted(path.stem for path in state_dir.glob("evidence/*.mp4"))


def test_quota_includes_the_files_of_another_process(tmp_path):
    daemon, importer = EvidenceDirectory(tmp_path, 2500), EvidenceDirectory(tmp_path, 2500)
    store_excerpt(importer, "a-1")
    assert daemon.find_evidence("a-1.2") == (None, tmp_path / "evidence/a-1.mp4", 0.5)
    store_excerpt(daemon, "b-1")
    store_excerpt(daemon, "b-2")
    assert "quota" in store_excerpt(daemon, "b-3", size=2501).unavailable
    assert list_excerpts(tmp_path) == ["b-1", "b-2"]
    with pytest.raises(UserError, match="evicted"):
        daemon.find_evidence("a-1")


def test_oldest_evidence_is_evicted_to_keep_the_reserve_free(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(total=100 * RESERVE_BYTES)

    def get_usage(_path):
        return usage._replace(free=RESERVE_BYTES + 2500 - 1000 * len(list_excerpts(tmp_path)))

    monkeypatch.setattr(shutil, "disk_usage", get_usage)
    directory = EvidenceDirectory(tmp_path, 10**10)
    for index in range(4):
        store_excerpt(directory, f"a-{index}")
    assert list_excerpts(tmp_path) == ["a-2", "a-3"]

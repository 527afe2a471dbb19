import pytest

from monitor.archive import Archive
from monitor.demo.stream_builder import make_ad, make_programme
from tests.airings.helpers import insert_between_programmes
from tests.archive.helpers import NOON, list_airings, record_footage, search_archive, write_blocks

AD, DAY = make_ad(1, 8), 86400


@pytest.fixture(scope="module")
def blocks():
    return record_footage(insert_between_programmes(AD, make_programme(3, 5), AD))


def list_stored(archive):
    return sorted(
        (path.parent.name[-2:], path.parts[-3]) for path in archive.state_dir.rglob("*.air")
    )


def test_oldest_air_of_any_channel_is_evicted_by_age_then_quota(blocks, tmp_path):
    archive = Archive(tmp_path, 3.5 * DAY, 10**9)
    for day, channel in enumerate("abab"):
        write_blocks(archive.get_directory(channel), blocks, NOON + day * DAY)
    stored = list_stored(archive)
    archive.update_indexes(NOON + 4 * DAY)
    assert archive.evict_segments(NOON + 4 * DAY) == 1
    assert list_stored(archive) == stored[1:]
    quota_bytes = sum(path.stat().st_size for path in tmp_path.rglob("*.*")) // 2
    Archive(tmp_path, 9 * DAY, quota_bytes).evict_segments(NOON + 4 * DAY)
    assert (list_stored(archive), archive.list_channels()) == (stored[3:], ["b"])
    assert len(list_airings(search_archive(archive.get_directory("b"), cola=AD))) == 2


def test_writer_continues_after_its_segment_is_evicted(blocks, tmp_path):
    archive = Archive(tmp_path, DAY, 10**9)
    writer = archive.create_writer("a")
    writer.append_block(blocks[0].shift_by(NOON))
    archive.evict_segments(NOON + 2 * DAY)
    for block in blocks[1:]:
        writer.append_block(block.shift_by(NOON))
    (span,) = search_archive(archive.get_directory("a"), cola=AD).searched
    assert span.start == pytest.approx(NOON + 8, abs=0.1)

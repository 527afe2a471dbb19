from pathlib import Path

from monitor.airings import Engine
from monitor.daemon.worker.thumbnail_store import ThumbnailStore
from monitor.demo import stream_builder
from tests.airings.helpers import (
    build_catalogue,
    feed_engine,
    generate_media,
    insert_between_programmes,
)


def test_look_back_reads_thumbnails_from_disk(tmp_path):
    ad, engine = (
        stream_builder.make_ad(1, 6),
        Engine(build_catalogue(), store_blob=ThumbnailStore(tmp_path).store_data),
    )
    feed_engine(
        engine,
        generate_media(
            insert_between_programmes(
                ad.apply_filters(stream_builder.make_inset_filter(0.6)),
                stream_builder.make_black(100),
            )
        ),
    )
    engine.set_catalogue(build_catalogue(cola=ad))
    assert [airing.complete for airing in engine.search_next_clip()] == [True]


def test_chunk_file_closes_when_unreferenced(tmp_path):
    def count_open_files():
        return sum(str(tmp_path) in str(link.resolve()) for link in descriptors.iterdir())

    store, descriptors = ThumbnailStore(tmp_path), Path("/proc/self/fd")
    kept = [store.store_data(bytes([number]) * 2_100_000) for number in range(6)]
    assert ([get()[-1] for get in kept], count_open_files()) == (list(range(6)), 3)
    del kept[:4]
    assert count_open_files() == 1


def test_data_stays_in_memory_after_write_error(tmp_path):
    (tmp_path / "file").touch()
    assert ThumbnailStore(tmp_path / "file").store_data(b"picture")() == b"picture"

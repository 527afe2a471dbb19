"""Small print and colours, which the archive keeps in detail."""

import numpy as np

from monitor.airings import Engine
from monitor.archive.graphics import GraphicsSelector
from monitor.archive.parameters import GRAPHICS
from monitor.media import Detail, Picture
from tests.airings.helpers import (
    build_catalogue,
    generate_media,
    insert_between_programmes,
    select_verdicts,
)
from tests.airings.test_detail import AD, MASTER, VERSIONS, apply_between, fill_box
from tests.archive.helpers import record_blocks, record_footage, search_archive, write_blocks


def test_changed_digit_is_another_version(tmp_path):
    write_blocks(tmp_path, record_footage(insert_between_programmes(MASTER, VERSIONS["digit"])))
    own, other = search_archive(tmp_path, master=MASTER).verdicts
    assert own.complete and [each.kind for each in other.differences] == ["picture"]
    assert other.differences[0].start > 4 and other.differences[0].region.top > 0.5
    verdicts = search_archive(tmp_path, master=MASTER, digit=VERSIONS["digit"]).verdicts
    assert [(each.clip, each.complete, each.alternatives) for each in verdicts] == [
        ("master", True, ()),
        ("digit", True, ()),
    ]


def test_look_back_in_the_buffer_has_the_graphics_too():
    engine = Engine(build_catalogue())
    record_blocks(generate_media(insert_between_programmes(VERSIONS["digit"])), engine)
    engine.set_catalogue(build_catalogue(master=MASTER))
    assert [each.complete for each in select_verdicts(engine.search_next_clip())] == [False]


def test_colour_of_equal_luma_is_another_version(tmp_path):
    red, green = (
        apply_between(AD, 5.6, 8, fill_box(110, 50, 210, 120, colour))
        for colour in ((200, 60, 60), (40, 144, 40))
    )
    write_blocks(tmp_path, record_footage(insert_between_programmes(red, green)))
    assert [each.complete for each in search_archive(tmp_path, red=red).verdicts] == [True, False]


def select_noise(selector, seconds):
    """Return the size of what is kept of each picture. All is sharp, and new every 2 s."""
    sizes, chroma = [], np.full((2, 180, 320), 128, np.uint8)
    for index in range(int(seconds / 0.5)):
        random = np.random.default_rng(index // 4)
        luma = random.integers(16, 235, (54, 96), np.uint8)

        def load_detail(random=random):
            return Detail(random.integers(16, 235, (360, 640), np.uint8), chroma)

        sizes.append(
            len(selector.process_picture(Picture(index / 2, 0.04, luma, load_detail)) or b"")
        )
    return sizes


def test_graphics_keep_to_their_byte_rate():
    sizes = select_noise(GraphicsSelector(), 1200)
    budget = GRAPHICS.bytes_per_second * (1200 + GRAPHICS.burst_seconds)
    assert 0.95 * budget < sum(sizes) <= budget + max(sizes)


def test_spent_cpu_share_stops_loading():
    assert np.count_nonzero(select_noise(GraphicsSelector(max_cpu_share=1e-9), 1200)) == 1

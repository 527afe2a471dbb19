import numpy as np
import pytest

from monitor.airings import Engine
from monitor.archive import ChannelArchive, Recorder, block
from monitor.archive.parameters import PICTURE_TABLE, SEARCH
from monitor.archive.postings import KEY_BITS, STEP_BITS, PostingTable, Query
from monitor.demo.stream_builder import make_ad, make_inset_filter, make_jingle, make_programme
from monitor.media import Gap
from tests.airings.helpers import (
    approx_times,
    build_catalogue,
    generate_media,
    insert_between_programmes,
)
from tests.airings.test_detail import fill_box
from tests.archive.helpers import (
    NOON,
    list_airings,
    list_searched,
    record_blocks,
    record_footage,
    search_archive,
    write_blocks,
)

AD, JINGLE = make_ad(1, 8), make_jingle(1, 3)
FIRST = ("cola", True, *approx_times(3.08, 11.08))
SECOND = ("cola", True, *approx_times(26.08, 34.08))


@pytest.fixture(scope="module")
def blocks():
    sting = make_programme(5, 3).with_sound(JINGLE)
    return record_footage(insert_between_programmes(AD, sting, make_programme(3, 12), AD))


def test_search_finds_pictures_and_sound(blocks, tmp_path):
    write_blocks(tmp_path, blocks)
    result = search_archive(tmp_path, cola=AD, sting=JINGLE, other=make_ad(2, 4))
    assert list_airings(result) == [FIRST, ("sting", True, *approx_times(11.08, 14.08)), SECOND]
    assert list_searched(result) == [(0, 37)]


def test_airing_across_midnight_is_found_once(blocks, tmp_path):
    start = NOON + 43_200 - 7
    write_blocks(tmp_path, blocks, start)
    result = search_archive(tmp_path, cola=AD)
    assert list_airings(result, start) == [FIRST, SECOND]
    assert list_searched(result, start) == [(0, 37)]


def test_overlapping_segments_double_nothing(blocks, tmp_path):
    write_blocks(tmp_path, blocks)
    write_blocks(tmp_path, blocks[1:], NOON + 0.01)
    assert list_airings(search_archive(tmp_path, cola=AD)) == [FIRST, SECOND]


def test_incremental_runs_merge(blocks, tmp_path):
    for each in blocks:
        write_blocks(tmp_path, [each])
        result = search_archive(tmp_path, cola=AD)
    assert list_airings(result) == [FIRST, SECOND]
    assert len(list(tmp_path.glob("*/*.index"))) <= 2


@pytest.mark.parametrize("is_indexed", [False, True])
def test_corrupt_block_loses_only_its_own_span(blocks, tmp_path, is_indexed):
    write_blocks(tmp_path, blocks)
    if is_indexed:
        search_archive(tmp_path, cola=AD)
    (segment,) = tmp_path.glob("*/*.air")
    data = bytearray(segment.read_bytes())
    data[500] ^= 1
    segment.write_bytes(data)
    result = search_archive(tmp_path, cola=AD)
    assert [each for each in list_airings(result) if each[1]] == [SECOND]
    assert list_searched(result) == [(8, 37)]


@pytest.mark.parametrize("damage", [slice(0, 40), slice(2000, None), slice(-100_000, None)])
def test_corrupt_index_is_rebuilt(blocks, tmp_path, damage):
    write_blocks(tmp_path, blocks)
    expected = search_archive(tmp_path, cola=AD, sting=JINGLE)
    (run,) = tmp_path.glob("*/*.index")
    original, data = run.read_bytes(), bytearray(run.read_bytes())
    data[damage] = bytes(len(data[damage]))
    run.write_bytes(data)
    assert search_archive(tmp_path, cola=AD, sting=JINGLE) == expected
    assert run.read_bytes() == original


def test_torn_write_and_unknown_version_are_unsearched(blocks, tmp_path, monkeypatch):
    write_blocks(tmp_path, blocks[:2])
    (segment,) = tmp_path.glob("*/*.air")
    segment.write_bytes(segment.read_bytes()[:-1])
    with monkeypatch.context() as patch:
        patch.setattr(block, "FORMAT_VERSION", 2)
        write_blocks(tmp_path, blocks[2:3])
    write_blocks(tmp_path, blocks[3:])
    assert list_searched(search_archive(tmp_path, cola=AD)) == [(0, 8), (24, 37)]


def test_lost_air_is_unseen_and_unsearched(tmp_path):
    items = list(generate_media(insert_between_programmes(AD)))
    before, after = [i for i in items if i.time < 6], [i for i in items if i.time >= 8]
    write_blocks(tmp_path, record_blocks([*before, Gap(6, 8), *after]))
    result = search_archive(tmp_path, cola=AD)
    assert [each.kind for each in result.verdicts[0].differences] == ["unseen"]
    assert list_searched(result) == [(0, 6), (8, 14)]


def test_radio_is_searched_by_sound_track(tmp_path):
    write_blocks(tmp_path, record_footage(insert_between_programmes(AD).without_picture()))
    assert list_airings(search_archive(tmp_path, cola=AD)) == [FIRST]


def record_sparse(footage, spacing):
    return record_blocks(generate_media(footage, spacing=spacing))


@pytest.mark.parametrize("spacing", [1, 2, 10])
def test_sparse_pictures_take_their_times_from_the_sound(tmp_path, spacing):
    """At 10 s, the first airing has one picture, and the second has none."""
    air = insert_between_programmes(
        AD, make_programme(3, 10), AD, make_programme(4, 5), AD.cut(0, 6.5)
    )
    write_blocks(tmp_path, record_sparse(air, spacing))
    result, is_seen = search_archive(tmp_path, cola=AD), spacing < 10
    assert list_airings(result) == [
        ("cola", is_seen, *approx_times(3.08, 11.08)),
        ("cola", is_seen, *approx_times(21.08, 29.08)),
        ("cola", False, *approx_times(34.08, 40.58, tolerance=0.3)),
    ]
    for verdict in result.verdicts[:2]:
        assert verdict.compared == (("picture", "sound") if is_seen else ("sound",))
        assert {each.kind for each in verdict.differences} == (set() if is_seen else {"unseen"})
    assert result.blind == {}


@pytest.mark.parametrize("spacing", [2, 10])
def test_sound_track_under_other_sparse_pictures_is_no_airing(tmp_path, spacing):
    air = insert_between_programmes(make_programme(7, 8).with_sound(AD))
    write_blocks(tmp_path, record_sparse(air, spacing))
    assert search_archive(tmp_path, cola=AD).verdicts == []


@pytest.mark.parametrize(("spacing", "is_vouched"), [(1, True), (2, False), (10, False)])
def test_mute_clip_is_vouched_for_only_among_enough_pictures(tmp_path, spacing, is_vouched):
    mute = AD.without_sound()
    write_blocks(tmp_path, record_sparse(insert_between_programmes(AD), spacing))
    result = search_archive(tmp_path, cola=mute)
    assert result.blind == ({} if is_vouched else {"cola": result.searched})
    assert [each.complete for each in result.verdicts] == [True] * (spacing < 10)


def test_short_clip_is_vouched_for_if_it_has_sound(tmp_path):
    clip = make_ad(4, 3)
    cropped = clip.apply_filters(make_inset_filter(0.7, 0.1, 0.1))
    write_blocks(tmp_path, record_footage(insert_between_programmes(cropped)))
    result = search_archive(tmp_path, short=clip, mute=make_ad(5, 3).without_sound())
    assert list_airings(result) == [("short", True, *approx_times(3.08, 6.08))]
    assert list(result.blind) == ["mute"]


def test_squeeze_back_and_banner_leave_the_airing_complete(tmp_path):
    squeezed = AD.cut(0, 4) + AD.cut(4).apply_filters(make_inset_filter(0.8, 0.2, 0))
    covered = AD.apply_filters(fill_box(0, 125, 220, 165, (110, 0, 0)))
    air = insert_between_programmes(squeezed, make_programme(3, 15), covered)
    write_blocks(tmp_path, record_footage(air))
    assert list_airings(search_archive(tmp_path, cola=AD)) == [FIRST, SECOND]


@pytest.mark.parametrize("spacing", [0.2, 2, 10])
def test_unsealed_air_is_never_longer_than_ten_seconds(spacing):
    engine, sealed_until = Engine(build_catalogue()), 0
    recorder = Recorder(engine.buffer)
    for item in generate_media(make_programme(1, 45), spacing=spacing):
        engine.process_media(item)
        sealed_until = max([sealed_until, *(each.span.end for each in recorder.seal_blocks())])
        # A worker seals every half second.
        assert item.time - sealed_until <= 9.5


def test_looped_clip_is_found_each_time(tmp_path):
    clip = make_ad(3, 4)
    write_blocks(tmp_path, record_footage(insert_between_programmes(*[clip] * 9)))
    expected = [("ad", True, *approx_times(3.08 + 4 * i, 7.08 + 4 * i)) for i in range(9)]
    assert list_airings(search_archive(tmp_path, ad=clip)) == expected


def test_common_keys_still_vote():
    keys, starts = np.arange(1, 41) * 997, np.arange(3000) * 700
    entries = (keys << STEP_BITS | starts[:, None] + np.arange(40) * 5).ravel()
    table = PostingTable.from_entries(entries)
    peaks = table.find_peaks(Query(keys, np.arange(40) * 5), range(2_160_000), PICTURE_TABLE)
    assert sorted(peak.air_steps[0] for peak in peaks) == starts.tolist()
    assert (table.to_entries() == entries).all()


def test_shared_directory_gives_the_same_peaks():
    random = np.random.default_rng(0)
    keys, steps = random.integers(2**KEY_BITS, size=600_000), np.arange(600_000) // 4
    table = PostingTable.from_entries(keys << STEP_BITS | steps)
    order = keys[4000:4400].argsort()
    query = Query(keys[4000:4400][order], order // 4)

    def find_steps(searched):
        return [
            each.air_steps.tolist() for each in table.find_peaks(query, searched, PICTURE_TABLE)
        ]

    results = [find_steps(range(150_000)) for _ in range(SEARCH.min_shared_lookup_count + 1)]
    assert results[-1] == results[0] and results[0][0] == steps[4000:4400].tolist()
    assert find_steps(range(1050))[0] == steps[4000:4200].tolist()


def test_empty_archive_searches_nothing(tmp_path):
    assert ChannelArchive(tmp_path).search_day(20_000, []).searched == []

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.airings import Engine
from monitor.demo import stream_builder
from monitor.demo.stream_builder import make_ad, make_jingle, make_programme, make_speech
from monitor.media import Sound
from tests.airings.helpers import (
    approx_times,
    build_catalogue,
    feed_engine,
    find_airings,
    generate_media,
    insert_between_programmes,
    list_differences,
    run_engine,
    select_verdicts,
    summarise_airings,
)

AD, JINGLE = make_ad(1, 8), make_jingle(1, 3)


def add_programme_pictures(sound):
    return make_programme(5, sound.seconds).with_sound(sound)


@pytest.mark.parametrize("seconds", [1.5, 3, 6])
@pytest.mark.parametrize(
    "chain",
    [
        pytest.param(
            lambda clip: clip.apply_filters(sound=stream_builder.make_gain_filter(-20)), id="quiet"
        ),
        pytest.param(
            lambda clip: clip.apply_filters(sound=lambda w: np.tanh(4 * w) / 4), id="limited"
        ),
        pytest.param(lambda clip: clip.mix_sound(make_speech(9, 6), 0.7), id="under speech"),
    ],
)
def test_a_jingle_is_found_through_a_broadcast_chain(seconds, chain):
    clip = make_jingle(2, seconds)
    found = find_airings(
        insert_between_programmes(add_programme_pictures(chain(clip))), sting=clip, other=JINGLE
    )
    assert summarise_airings(found) == [
        ("sting", True, *approx_times(3.08, 3.08 + seconds, tolerance=0.08))
    ]


def test_short_jingles_do_not_match_other_music_or_speech():
    clips = {f"sting-{seed}": make_jingle(seed, 1.5) for seed in range(10, 30)}
    air = stream_builder.concatenate_footage(
        [
            make_jingle(99, 60),
            make_speech(1, 30),
            stream_builder.make_bars(5).without_picture(),
            make_jingle(98, 60),
        ]
    )
    assert find_airings(air, **clips) == []


def test_a_jingle_that_is_cut_off_is_not_complete():
    clip = make_jingle(3, 8)
    (airing,) = find_airings(
        insert_between_programmes(add_programme_pictures(clip.cut(0, 5))), sting=clip
    )
    assert list_differences(airing) == [("missing", *approx_times(5, 8, tolerance=0.3))]


def test_long_jingle_suppresses_nested_jingle():
    long = make_jingle(5, 8)
    found = find_airings(
        insert_between_programmes(add_programme_pictures(long)), long=long, short=long.cut(2, 4)
    )
    assert summarise_airings(found) == [("long", True, *approx_times(3.08, 11.08))]


def test_a_jingle_that_loops_airs_twice_back_to_back():
    loop = stream_builder.concatenate_footage([make_jingle(4, 1.2)] * 4)
    found = find_airings(insert_between_programmes(add_programme_pictures(loop + loop)), loop=loop)
    assert summarise_airings(found) == [
        ("loop", True, *approx_times(n, n + 4.8)) for n in (3.08, 7.88)
    ]


def test_a_jingle_inside_an_ad_is_reported_beside_it():
    signed = AD.with_sound(make_speech(3, 5) + JINGLE)
    found = find_airings(insert_between_programmes(signed), cola=signed, sting=JINGLE)
    assert [(each.clip, each.complete) for each in found] == [("cola", True), ("sting", True)]


def test_audio_only_channel_matches_by_sound():
    air = insert_between_programmes(AD, add_programme_pictures(JINGLE)).without_picture()
    assert summarise_airings(find_airings(air, cola=AD, sting=JINGLE)) == [
        ("cola", True, *approx_times(3.08, 11.08)),
        ("sting", True, *approx_times(11.08, 14.08)),
    ]


def test_video_only_channel_matches_by_picture():
    assert [
        each.complete
        for each in find_airings(insert_between_programmes(AD).without_sound(), cola=AD)
    ] == [True]


def test_any_language_may_match():
    engine, items = Engine(build_catalogue(cola=AD)), []
    dubbed = iter(stream_builder.render_sounds(make_speech(4, 15)))
    for item in generate_media(insert_between_programmes(AD)):
        if isinstance(item, Sound):
            items += [next(dubbed), Sound(item.time, item.samples, track=1)]
        else:
            items.append(item)
    assert [
        each.complete
        for each in select_verdicts(feed_engine(engine, items) + engine.flush_results())
    ] == [True]


@settings(max_examples=6)
@given(st.floats(0.01, 1.0))
def test_the_result_does_not_depend_on_how_sound_is_chunked(block_seconds):
    air = insert_between_programmes(AD, add_programme_pictures(JINGLE))
    engine = Engine(build_catalogue(cola=AD, sting=JINGLE))
    found = (
        feed_engine(engine, generate_media(air, block_seconds=block_seconds))
        + engine.flush_results()
    )
    assert summarise_airings(select_verdicts(found)) == summarise_airings(
        select_verdicts(run_engine(air, cola=AD, sting=JINGLE))
    )
    assert len(select_verdicts(found)) == 2

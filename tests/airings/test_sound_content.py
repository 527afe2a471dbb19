"""The one-sided sound comparison: added sound and channel faults leave an airing complete."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.airings import Engine
from monitor.demo.stream_builder import (
    concatenate_footage,
    make_ad,
    make_gain_filter,
    make_jingle,
    make_silence,
    make_speech,
)
from monitor.event_builder import EventBuilder
from monitor.media import Gap
from tests.airings.helpers import (
    approx_times,
    build_catalogue,
    feed_engine,
    find_airings,
    generate_media,
    insert_between_programmes,
    list_differences,
    select_verdicts,
    summarise_airings,
)

MUSIC, VOICE, OTHER_VOICE = make_jingle(7, 12), make_speech(1, 12), make_speech(2, 12)
TV_AD = make_ad(1, 6)


def mix_spot(voice):
    return voice.mix_sound(MUSIC, 0.35)


def find_on_radio(sound, **clips):
    air = concatenate_footage([make_speech(8, 3), sound, make_speech(9, 3)])
    return find_airings(air, **(clips or {"spot": SPOT}))


SPOT = mix_spot(VOICE)


@pytest.mark.parametrize(
    "aired",
    [
        pytest.param(SPOT.mix_sound(OTHER_VOICE), id="second voice"),
        pytest.param(SPOT.apply_filters(sound=lambda wave: np.tanh(8 * wave) / 4), id="limited"),
        pytest.param(
            SPOT.cut(0, 6) + SPOT.cut(6).apply_filters(sound=make_gain_filter(-15)), id="ducked"
        ),
    ],
)
def test_added_sound_and_gain_changes_are_complete(aired):
    assert summarise_airings(find_on_radio(aired)) == [("spot", True, *approx_times(3, 15))]


@pytest.mark.parametrize(("start", "end"), [(9, 12), (5, 6.5), (0, 2)])
def test_replaced_words_are_located(start, end):
    voice = VOICE.cut(0, start) + OTHER_VOICE.cut(start, end) + VOICE.cut(end)
    (airing,) = find_on_radio(mix_spot(voice))
    ((_, *times),) = list_differences(airing)
    assert tuple(times) == approx_times(start, end, tolerance=0.3)


def test_another_script_over_the_same_music_is_not_complete():
    assert not any(airing.complete for airing in find_on_radio(mix_spot(OTHER_VOICE)))


def test_music_alone_is_no_airing():
    assert find_on_radio(MUSIC) == []


def test_louder_sound_after_a_cut_does_not_cover_the_rest():
    noise = make_silence(6).apply_filters(
        sound=lambda wave: np.random.default_rng(len(wave)).normal(0, 0.5, len(wave))
    )
    quiet_head = SPOT.cut(0, 6).apply_filters(sound=make_gain_filter(-20))
    (airing,) = find_on_radio(quiet_head + noise)
    assert list_differences(airing) == [("missing", *approx_times(6, 12, tolerance=0.3))]


def test_version_with_the_aired_tag_wins_over_one_without_a_tag():
    untagged = mix_spot(VOICE.cut(0, 9) + make_silence(3))
    for name, aired in (clips := {"tagged": SPOT, "untagged": untagged}).items():
        (airing,) = find_on_radio(aired, **clips)
        assert (airing.clip, airing.complete, airing.alternatives) == (name, True, ())


@pytest.mark.parametrize("cut_seconds", [0.12, 0.25, 0.5])
def test_trimmed_pauses_give_one_incomplete_airing(cut_seconds):
    pieces = [SPOT.cut(0, 3), *(SPOT.cut(t + cut_seconds, t + 3) for t in (3, 6, 9))]
    (airing,) = find_on_radio(concatenate_footage(pieces))
    assert (airing.start, airing.end) == approx_times(3, 15 - 3 * cut_seconds)
    assert list_differences(airing) == [
        ("missing", *approx_times(t, t + cut_seconds, tolerance=0.2)) for t in (3, 6, 9)
    ]


def test_many_trimmed_pauses_over_loud_music_give_one_airing():
    spot = make_speech(3, 24).mix_sound(make_jingle(8, 1.5).with_speed(1 / 16), 1)
    pieces = [spot.cut(start + 0.2, start + 2) for start in range(2, 24, 2)]
    found = find_on_radio(concatenate_footage(pieces), spot=spot)
    assert summarise_airings(found) == [("spot", False, *approx_times(3, 22.8, tolerance=0.2))]


def test_tv_ad_is_complete_under_an_announcer_and_not_with_another_voice():
    ad = TV_AD.with_sound(SPOT)
    (covered,) = find_airings(insert_between_programmes(ad.mix_sound(OTHER_VOICE)), cola=ad)
    revoiced = ad.with_sound(mix_spot(VOICE.cut(0, 4) + OTHER_VOICE))
    (changed,) = find_airings(insert_between_programmes(revoiced), cola=ad)
    assert covered.complete
    assert list_differences(changed) == [("sound", *approx_times(4, 6, tolerance=0.3))]


@pytest.mark.parametrize("delay_seconds", [-1, 0, 0.41, 1])
def test_lip_sync_error_is_complete_and_measured(delay_seconds):
    air = insert_between_programmes(TV_AD)
    delayed = replace(air, sound=lambda times: air.render_wave(times - delay_seconds))
    (airing,) = find_airings(delayed, cola=TV_AD)
    assert summarise_airings([airing]) == [("cola", True, *approx_times(3.08, 9.08))]
    event = EventBuilder("tv").build_event(airing, {})
    assert event.lip_sync_seconds == pytest.approx(delay_seconds, abs=0.03)


@pytest.mark.parametrize(("has_picture", "expected"), [(True, "tv"), (False, "radio")])
def test_ad_and_its_registered_sound_track_are_one_airing(has_picture, expected):
    air = insert_between_programmes(TV_AD)
    air = air if has_picture else air.without_picture()
    found = find_airings(air, tv=TV_AD, radio=TV_AD.without_picture())
    assert [(each.clip, each.complete) for each in found] == [(expected, True)]


def test_cut_tv_ad_is_not_reported_as_its_radio_version():
    air = insert_between_programmes((TV_AD.cut(0, 4) + make_ad(2, 2)).with_sound(TV_AD))
    found = find_airings(air, tv=TV_AD, radio=TV_AD.without_picture())
    assert [(each.clip, each.complete) for each in found] == [("tv", False)]


def test_dead_sound_is_unseen_and_leaves_the_picture_matched():
    engine = Engine(build_catalogue(cola=TV_AD))
    air = insert_between_programmes(TV_AD).with_sound(make_silence(13))
    items = [Gap(0, 13, is_sound_only=True), *generate_media(air)]
    (airing,) = select_verdicts(feed_engine(engine, items) + engine.flush_results())
    assert list_differences(airing) == [("unseen", *approx_times(0, 6))]
    assert (airing.coverage, airing.lip_sync_seconds) == (1, None)

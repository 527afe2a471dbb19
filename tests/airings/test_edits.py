"""Versions, cut airings, and air that we did not see."""

import pytest

from monitor.airings import Engine, Retraction
from monitor.demo import stream_builder
from monitor.demo.stream_builder import make_ad, make_jingle, make_speech
from monitor.media import Gap
from tests.airings.helpers import (
    approx_times,
    build_catalogue,
    feed_engine,
    find_airings,
    generate_media,
    insert_between_programmes,
    list_differences,
    make_card_overlay,
    run_engine,
    select_verdicts,
    summarise_airings,
)

AD = make_ad(1, 12)
VERSIONS = {
    "ending": [AD.cut(0, 9) + make_ad(10 + n, 3).with_sound(AD.cut(9)) for n in range(3)],
    "price": [AD.cut(0, 8) + AD.cut(8).apply_filters(make_card_overlay(n)) for n in range(3)],
    "voice": [
        AD.with_sound(make_jingle(1, 12).mix_sound(make_speech(n, 12), 0.8)) for n in range(3)
    ],
    "cut": [AD, AD.cut(0, 4) + AD.cut(8), AD.cut(5, 9) + AD.cut(0, 3)],
}


@pytest.mark.parametrize("kind", VERSIONS)
def test_registered_versions_are_distinguished(kind):
    a, b, _ = VERSIONS[kind]
    found = find_airings(insert_between_programmes(b, a), a=a, b=b)
    assert [(each.clip, each.complete) for each in found] == [("b", True), ("a", True)]


@pytest.mark.parametrize("kind", VERSIONS)
def test_an_unregistered_version_is_never_complete(kind):
    a, b, unregistered = VERSIONS[kind]
    found = find_airings(insert_between_programmes(unregistered), a=a, b=b)
    assert found
    assert not any(each.complete for each in found)


@pytest.mark.parametrize(
    ("aired", "expected"),
    [
        (AD.cut(4), [("missing", 0, 4)]),
        (AD.cut(0, 7), [("missing", 7, 12)]),
        (AD.cut(3, 8), [("missing", 0, 3), ("missing", 8, 12)]),
        (AD.cut(0, 4) + AD.cut(4.6, 8) + AD.cut(8.6), [("missing", 4, 4.6), ("missing", 8, 8.6)]),
        (AD.cut(0, 4) + make_ad(20, 2).with_sound(AD.cut(4)) + AD.cut(6), [("picture", 4, 6)]),
        (AD.with_sound(stream_builder.make_silence(12)), [("sound", 0, 12)]),
    ],
    ids=["head", "tail", "excerpt", "trimmed pauses", "another shot", "silent track"],
)
def test_differences_say_which_seconds_were_missing_or_changed(aired, expected):
    (airing,) = find_airings(insert_between_programmes(aired), cola=AD)
    assert not airing.complete
    assert (airing.start, airing.end) == approx_times(3.08, 3.08 + aired.seconds, tolerance=0.25)
    assert list_differences(airing) == [
        (kind, *approx_times(*span, tolerance=0.4)) for kind, *span in expected
    ]


def test_edge_loss_within_tolerance_is_complete():
    (airing,) = find_airings(insert_between_programmes(AD.cut(0.2, 11.8)), cola=AD)
    assert airing.complete


def test_match_below_min_partial_is_retracted():
    _, last = run_engine(insert_between_programmes(AD.cut(0, 2)), cola=AD)
    assert isinstance(last, Retraction)


@pytest.mark.parametrize("cut", [4, 7, 9.2])
def test_a_false_start_and_the_whole_ad_are_two_airings(cut):
    found = run_engine(insert_between_programmes(AD.cut(0, cut), AD), cola=AD)
    assert len(found) == 4
    assert summarise_airings(select_verdicts(found)) == [
        ("cola", False, *approx_times(3.08, 3.08 + cut, tolerance=0.2)),
        ("cola", True, *approx_times(3.08 + cut, 15.08 + cut)),
    ]
    assert [each.serial for each in select_verdicts(found)] == [1, 2]


def test_bumper_shared_by_many_ads_is_detected_alone():
    bumper = make_ad(30, 2)
    ads = {f"ad-{n}": make_ad(31 + n, 5) + bumper for n in range(5)}
    found = find_airings(insert_between_programmes(bumper, ads["ad-4"]), **ads, bumper=bumper)
    assert [(each.clip, each.complete) for each in found] == [("bumper", True), ("ad-4", True)]


def test_matching_voice_over_is_selected_among_many():
    voices = {f"v{n}": AD.cut(0, 6).with_sound(make_speech(n, 6)) for n in range(6)}
    found = find_airings(insert_between_programmes(voices["v5"], voices["v0"]), **voices)
    assert [(each.clip, each.complete) for each in found] == [("v5", True), ("v0", True)]


def test_ad_suppresses_its_cut_down():
    found = find_airings(insert_between_programmes(AD, AD.cut(2, 7)), long=AD, short=AD.cut(2, 7))
    assert [(each.clip, each.complete) for each in found] == [("long", True), ("short", True)]


def test_a_long_freeze_is_unseen():
    frozen = AD.cut(7).with_frozen_picture().with_sound(stream_builder.make_silence(1)).cut(0, 14)
    (airing,) = find_airings(insert_between_programmes(AD.cut(0, 7), frozen), cola=AD)
    assert list_differences(airing) == [("unseen", *approx_times(7, 12, tolerance=0.5))]


def test_single_picture_between_gaps_is_not_an_airing():
    bumper = AD.cut(0, 2).with_frozen_picture().without_sound()
    engine, items = (
        Engine(build_catalogue(bumper=bumper)),
        list(generate_media(insert_between_programmes(bumper).without_sound())),
    )
    kept = [item for item in items if not 3 < item.time < 5.1 or 3.3 < item.time < 3.5]
    assert select_verdicts(feed_engine(engine, [Gap(3, 5.1), *kept]) + engine.flush_results()) == []


def test_tail_shifted_by_an_outage_is_not_missing():
    engine = Engine(build_catalogue(cola=AD))
    before = generate_media(stream_builder.make_programme(1, 3) + AD.cut(0, 8))
    after = generate_media(AD.cut(11.5) + stream_builder.make_programme(2, 4), start=13)
    (airing,) = select_verdicts(
        feed_engine(engine, [*before, Gap(11, 13), *after]) + engine.flush_results()
    )
    assert {each.kind for each in airing.differences} == {"unseen"}
    assert list_differences(airing)[0] == ("unseen", *approx_times(8, 11.75, tolerance=0.3))


@pytest.mark.parametrize("lost", [(5.1, 7.9), (1.0, 6.3), (12.0, 17.0), (6.0, 6.7)])
def test_gap_is_unseen_and_not_missing(lost):
    engine, items = (
        Engine(build_catalogue(cola=AD)),
        list(generate_media(insert_between_programmes(AD))),
    )
    before = [item for item in items if item.time < lost[0]]
    after = [item for item in items if item.time >= lost[1]]
    (airing,) = select_verdicts(
        feed_engine(engine, [*before, Gap(*lost), *after]) + engine.flush_results()
    )
    assert not airing.complete
    assert {each.kind for each in airing.differences} == {"unseen"}


@pytest.mark.parametrize(("resumed_at", "complete"), [(8, True), (10, False)])
def test_resumed_input_replaces_the_interrupted_verdict(resumed_at, complete):
    engine = Engine(build_catalogue(cola=AD))
    items = list(generate_media(insert_between_programmes(AD)))
    head = [item for item in items if item.time < 8]
    (interrupted,) = select_verdicts(feed_engine(engine, head) + engine.flush_results())
    tail = [Gap(8, resumed_at), *(item for item in items if item.time >= resumed_at)]
    (airing,) = select_verdicts(feed_engine(engine, tail) + engine.flush_results())
    assert (interrupted.complete, airing.complete) == (False, complete)
    assert airing.replaces == (interrupted.serial,)

from monitor.airings import Engine
from monitor.demo import stream_builder
from monitor.demo.stream_builder import make_ad, make_jingle, make_programme
from tests.airings.helpers import (
    approx_times,
    build_catalogue,
    feed_engine,
    generate_media,
    insert_between_programmes,
    select_verdicts,
    summarise_airings,
)

AD, JINGLE = make_ad(1, 8), make_jingle(1, 3)


def register_clips(engine, **clips):
    engine.set_catalogue(build_catalogue(**clips))
    found = []
    while engine.has_pending_search:
        found += engine.search_next_clip()
    return found


def test_new_clip_is_found_once_in_buffer():
    engine = Engine(build_catalogue())
    sting = make_programme(5, 3).with_sound(JINGLE)
    feed_engine(
        engine, generate_media(insert_between_programmes(AD, sting, make_programme(3, 120), AD))
    )
    found = register_clips(engine, cola=AD, sting=JINGLE)
    assert summarise_airings(select_verdicts(found)) == [
        ("cola", True, *approx_times(3.08, 11.08)),
        ("sting", True, *approx_times(11.08, 14.08)),
        ("cola", True, *approx_times(134.08, 142.08)),
    ]
    assert all(each.look_back for each in found)
    assert (
        register_clips(engine, sting=JINGLE) == register_clips(engine, cola=AD, sting=JINGLE) == []
    )


def test_look_back_finds_inset_airing():
    engine = Engine(build_catalogue())
    feed_engine(
        engine,
        generate_media(
            insert_between_programmes(
                AD.apply_filters(stream_builder.make_inset_filter(0.7, 0.1, 0.1))
            )
        ),
    )
    assert [each.complete for each in register_clips(engine, cola=AD)] == [True]


def test_exact_version_replaces_partial_airing():
    version = AD.cut(0, 5) + make_ad(2, 3)
    engine = Engine(build_catalogue(old=AD))
    (first,) = select_verdicts(
        feed_engine(
            engine, generate_media(insert_between_programmes(version, make_programme(3, 9)))
        )
    )
    (second,) = register_clips(engine, old=AD, new=version)
    assert (first.clip, first.complete) == ("old", False)
    assert (second.clip, second.complete, second.replaces) == ("new", True, (first.serial,))


def test_watchlist_edit_keeps_airing_in_progress():
    engine, other = Engine(build_catalogue(cola=AD)), make_ad(2, 8)
    items = list(generate_media(insert_between_programmes(AD, other)))
    found = feed_engine(engine, [item for item in items if item.time < 7])
    found += register_clips(engine, cola=AD, sting=JINGLE)
    found += feed_engine(engine, [item for item in items if 7 <= item.time < 15])
    found += register_clips(engine, cola=AD, other=other)
    found += (
        feed_engine(engine, [item for item in items if item.time >= 15]) + engine.flush_results()
    )
    assert [(each.clip, each.complete) for each in select_verdicts(found)] == [
        ("cola", True),
        ("other", True),
    ]


def test_look_back_excludes_evicted_air():
    engine = Engine(build_catalogue(), buffer_seconds=40)
    feed_engine(engine, generate_media(insert_between_programmes(AD, make_programme(3, 60), AD)))
    assert summarise_airings(register_clips(engine, cola=AD)) == [
        ("cola", True, *approx_times(71.08, 79.08))
    ]

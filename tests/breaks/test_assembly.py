"""The rules of docs/breaks.md. Times are seconds of a channel that is watched from 0 to 1000."""

import pytest

from monitor.breaks import BreakItem, Mark
from monitor.breaks.assembly import BreakAssembler
from monitor.span_set import SpanSet

ALL_AIR = SpanSet([(0, 1000)])


def assemble_breaks(spans, marks=(), watched=ALL_AIR, searched=ALL_AIR, max_gap_seconds=None):
    items = [BreakItem(kind, start, end) for start, end, kind in map(_add_kind, spans)]
    marks = sorted(marks, key=lambda mark: mark.start)
    return BreakAssembler("tv", items, marks, watched, searched, max_gap_seconds).list_breaks()


def _add_kind(span):
    return (*span, "airing")[:3]


def summarise_breaks(breaks):
    return [
        (
            each.start,
            each.end,
            each.unidentified_seconds,
            [i.position for i in each.items],
            each.size,
        )
        for each in breaks
    ]


def make_separators(*starts, kind="separator"):
    return [Mark(kind, start, start + 0.5) for start in starts]


def test_sightings_count_in_positions():
    breaks = assemble_breaks([(100, 130, "sighting"), (130.3, 150), (149.8, 160, "sighting")])
    assert summarise_breaks(breaks) == [(100, 160, 0, [1, 2, 3], 3)]


def test_positions_are_empty_after_air_that_may_hold_several_ads():
    breaks = assemble_breaks([(100, 130), (175, 190), (300, 310)])
    assert summarise_breaks(breaks) == [
        (100, 190, 45, [1, None, None], None),
        (300, 310, 0, [1], 1),
    ]


def test_pause_shorter_than_a_spot_ends_a_break_unless_a_gap_is_given():
    spans = [(100, 130), (135, 150)]
    assert [each.size for each in assemble_breaks(spans)] == [1, 1]
    assert [each.seconds for each in assemble_breaks(spans, max_gap_seconds=90)] == [50]


def test_long_separator_is_not_a_pause():
    breaks = assemble_breaks([(100, 130), (134, 150)], [Mark("separator", 130, 134)])
    assert summarise_breaks(breaks) == [(100, 150, 0, [1, 2], 2)]


def test_jingle_shares_the_position_of_the_ad_around_it():
    (ad_break,) = assemble_breaks([(100, 103), (100.2, 130, "sighting"), (127, 130), (130, 140)])
    items = [(item.position, item.is_nested) for item in ad_break.items]
    assert items == [(1, True), (1, False), (1, True), (2, False)]


def test_separators_delimit_unidentified_spots():
    marks = make_separators(99.5, 130, 145.5, 169, 179.5, 200)
    marks += make_separators(110, kind="silence")
    breaks = assemble_breaks([(130.5, 145.5), (169.5, 179.5)], marks)
    assert summarise_breaks(breaks) == [(100, 200, 73, [1, 2, 3, 4, 5], 5)]
    assert (breaks[0].started_by, breaks[0].ended_by) == ("separator", "separator")


def test_spot_of_odd_length_before_a_break_empties_positions():
    breaks = assemble_breaks([(123, 138)], make_separators(99.5, 122.5))
    assert summarise_breaks(breaks) == [(123, 138, 0, [None], None)]


@pytest.mark.parametrize(
    ("kind", "spot_count", "break_count"),
    [("separator", 1, 0), ("separator", 2, 1), ("black", 3, 0), ("silence", 4, 1)],
)
def test_separators_alone_need_several_spots(kind, spot_count, break_count):
    marks = make_separators(*range(100, 101 + 30 * spot_count, 30), kind=kind)
    assert len(assemble_breaks([], marks)) == break_count


@pytest.mark.parametrize(
    ("marks", "end"),
    [
        ([Mark("cue_out", 100, 220)], 220),
        ([Mark("cue_out", 100, 220), Mark("cue_in", 190, 190)], 190),
        ([Mark("cue_out", 100, 100), Mark("cue_out", 102, 102), Mark("cue_in", 190, 190)], 190),
        ([Mark("cue_out", 100, 220, 0x22), Mark("cue_in", 130, 130, 0x30)], 220),
    ],
)
def test_cues_give_the_edges(marks, end):
    breaks = assemble_breaks([(100, 130), (end + 40, end + 50)], marks, searched=SpanSet([]))
    assert summarise_breaks(breaks)[0] == (100, end, end - 130, [1, None], None)
    assert [(each.started_by, each.ended_by) for each in breaks] == [("cue",) * 2, ("item",) * 2]


def test_cue_without_an_end_makes_no_break():
    assert assemble_breaks([], [Mark("cue_out", 100, 100)]) == []


def test_unwatched_edge_empties_positions_or_size():
    breaks = assemble_breaks([(100, 130), (400, 430)], watched=SpanSet([(99.5, 430.5)]))
    assert [(each.started_by, each.items[0].position, each.size) for each in breaks] == [
        (None, None, None),
        ("item", 1, None),
    ]


def test_positions_are_empty_where_discovery_did_not_run():
    (ad_break,) = assemble_breaks([(100, 130)], searched=SpanSet([]))
    assert ad_break.items[0].position is None

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.breaks import Mark
from monitor.breaks.publishing import parse_sections
from monitor.breaks.scte35 import parse_cues
from monitor.ingest import CueSection
from monitor.ingest.demux.tracks import WRAP_SECONDS
from tests.breaks.helpers import build_splice_insert

# These were encoded by another implementation, threefive 3.1.5.
SPLICE_INSERT = "fc3025000000015f9000fff01405000000077feffe00895440fe005265c0000100000000a191953d"
OPPORTUNITY_START = (
    "fc3034000000000000fffff00506fe00895440001e021c43554549000000097f"
    "cf00007b98a00808000000002ca0a18a340200b5b36c49"
)
OPPORTUNITY_END = (
    "fc302f000000000000fffff00506fe008954400019021743554549000000097f"
    "8f0808000000002ca0a18a3502000443c812"
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SPLICE_INSERT, Mark("cue_out", 1005, 1065, 0, 7)),
        (OPPORTUNITY_START, Mark("cue_out", 1004, 1094, 0x34, 9)),
        (OPPORTUNITY_END, Mark("cue_in", 1004, 1004, 0x34, 9)),
    ],
)
def test_splice_time_is_relative_to_the_arrival(text, expected):
    assert parse_cues(bytes.fromhex(text), timestamp=96, time=1000) == [expected]


def test_splice_time_across_the_timestamp_wrap():
    (mark,) = parse_cues(build_splice_insert(2, 30), timestamp=WRAP_SECONDS - 3, time=1000)
    assert (mark.start, mark.end) == pytest.approx((1005, 1035))


def test_cue_for_another_timebase_is_refused():
    with pytest.raises(ValueError, match="splice time"):
        parse_cues(build_splice_insert(40_000, 30), timestamp=10, time=1000)


@given(st.sampled_from([SPLICE_INSERT, OPPORTUNITY_START]), st.integers(0, 60), st.binary())
def test_damaged_section_raises_nothing(text, length, tail):
    section = CueSection(bytes.fromhex(text)[:length] + tail, 96, 1000)
    assert all(0 <= mark.end - mark.start <= 1200.01 for mark in parse_sections("tv", [section]))

from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from monitor.reports.reconciliation.pairing import pair_times
from monitor.span import Span
from monitor.span_set import SpanSet

TIMES = st.integers(0, 20)


@given(
    st.lists(TIMES, max_size=4).map(sorted),
    st.lists(st.tuples(TIMES, st.integers(1, 3)), max_size=4).map(sorted),
    st.integers(0, 8),
)
def test_no_other_pairing_is_better(expected, ranked, tolerance):
    observed, ranks = [time for time, _ in ranked], [rank for _, rank in ranked]

    def merit(pairs):
        used = sorted((ranks[j] for _, j in pairs), reverse=True)
        return len(pairs), used, -sum(abs(expected[i] - observed[j]) for i, j in pairs)

    def in_reach(pairs):
        return [(i, j) for i, j in pairs if j >= 0 and abs(expected[i] - observed[j]) <= tolerance]

    every = set(permutations([*range(len(observed)), *[-1] * len(expected)], len(expected)))
    pairs = pair_times(expected, observed, ranks, tolerance)
    assert pairs == in_reach(pairs)
    assert len({i for i, _ in pairs}) == len({j for _, j in pairs}) == len(pairs)
    assert merit(pairs) == max(merit(in_reach(enumerate(choice))) for choice in every)


@given(st.lists(st.tuples(TIMES, st.integers(1, 5))), TIMES, st.integers(1, 9))
def test_spans_agree_with_a_set_of_seconds(stretches, start, length):
    spans = SpanSet((first, first + seconds) for first, seconds in stretches)
    held = {second for first, seconds in stretches for second in range(first, first + seconds)}
    window, expected = Span(start, start + length), set(range(start, start + length))
    assert spans.covers_span(window) == (expected <= held)
    assert spans.measure_overlap(window) == len(expected & held)
    assert {second for gap in spans.find_gaps(window) for second in range(*gap)} == expected - held

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from monitor.align.buffer.track import RollingTrack
from monitor.align.index.fragment_index import FragmentIndex, SortedRun, pack_entries
from monitor.align.index.votes import select_top_votes

KEYS = np.array([0, 1, 2, 77, 2**20, 2**30, 2**31 - 1])
ACTIONS = st.one_of(
    st.tuples(st.just("add"), st.lists(st.sampled_from(KEYS.tolist()), unique=True)),
    st.tuples(st.just("forget"), st.integers(0, 30)),
    st.tuples(st.just("look up"), st.integers(1, 20)),
)


def list_hits(index, max_hits):
    rows, steps = index.lookup_keys(KEYS[:, None], max_hits)
    return sorted(zip(KEYS[rows].tolist(), steps.tolist(), strict=True))


@given(st.lists(ACTIONS, max_size=120))
def test_incremental_index_equals_rebuilt_index(actions):
    index, held = FragmentIndex(), []
    for step, (action, value) in enumerate([*actions, ("look up", 1000)]):
        if action == "add":
            index.add_entries(pack_entries(np.array([value], np.int64), np.array([step])))
            held += [(key, step) for key in value]
        elif action == "forget":
            index.evict_before(step - value)
            held = [(key, at) for key, at in held if at >= step - value]
        else:
            keys, steps = np.array(held, np.int64).reshape(-1, 2).T
            afresh = FragmentIndex([SortedRun.from_entries([pack_entries(keys[:, None], steps)])])
            counts = Counter(key for key, _ in held)
            expected = sorted(hit for hit in held if counts[hit[0]] <= value)
            assert list_hits(index, value) == list_hits(afresh, value) == expected


@given(st.lists(st.integers(0, 10**6), unique=True, min_size=1, max_size=60), st.integers(0, 10**6))
def test_track_sorts_late_rows_and_evicts_old_rows(times, oldest):
    track = RollingTrack()
    for time in times:
        track.add_rows(np.array([float(time)]), np.array([[time]]), np.zeros((1, 1), np.uint8))
    track.evict_before(oldest)
    assert track.times.tolist() == track.rows[:, 0].tolist()
    assert track.times.tolist() == sorted(time for time in times if time >= oldest)


@given(st.lists(st.integers(-5, 5), min_size=1), st.integers(1, 12))
def test_top_votes_are_most_frequent_bins(ballots, most):
    elected, votes = select_top_votes(np.array(ballots), most)
    assert votes.tolist() == [count for _, count in Counter(ballots).most_common(most)]
    assert [ballots.count(ballots[at]) for at in elected] == votes.tolist()

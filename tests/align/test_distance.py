import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from monitor.align.distance import compute_edit_distances


def compute_reference_distance(this, that):
    gap = this.shape[1]
    table = np.add.outer(np.arange(len(this) + 1), np.arange(len(that) + 1)) * gap
    for i, j in np.ndindex(len(this), len(that)):
        replaced = table[i, j] + np.count_nonzero(this[i] != that[j])
        table[i + 1, j + 1] = min(replaced, table[i, j + 1] + gap, table[i + 1, j] + gap)
    return table[-1, -1]


@given(st.data(), st.integers(1, 3), st.integers(0, 30))
def test_banded_distance_equals_full_matrix(data, alphabets, limit):
    shapes = st.tuples(st.just(3), st.integers(1, 10), st.just(alphabets))
    these, those = (data.draw(arrays(np.uint8, shapes, elements=st.integers(0, 2))) for _ in "ab")
    expected = [
        min(compute_reference_distance(*pair), limit + 1) for pair in zip(these, those, strict=True)
    ]
    assert compute_edit_distances(these, those, limit).tolist() == expected

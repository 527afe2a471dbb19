import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.semantic.sqfd import MAX_DISTANCE
from monitor.semantic.tags import FolksonomyTagger

PHOTOS = [{"cat", "sofa"}, {"cat"}, {"cat", "dog"}, {"dog"}, *[{"sofa"}] * 3, *[set()] * 3]


def test_a_tag_weighs_its_share_of_neighbours_less_its_share_of_all_photos():
    neighbours = np.array([[0, 1, 2, 3]], np.int32)
    cat, dog = 3 / 4 - 3 / 10, 2 / 4 - 2 / 10
    [tags] = FolksonomyTagger(PHOTOS, 0.1).compute_tags(neighbours)
    assert list(tags) == ["cat", "dog"]
    assert tags == pytest.approx({"cat": cat / (cat + dog), "dog": dog / (cat + dog)})
    assert FolksonomyTagger(PHOTOS, 0.4).compute_tags(neighbours) == [{"cat": 1.0}]


def test_tag_with_few_votes_is_omitted_but_still_compared():
    shots = np.array([[0, 1, 2, 3], [2, 3, 7, 8]], np.int32)
    tagger = FolksonomyTagger(PHOTOS, 0.1, min_vote_count=3)
    assert tagger.compute_tags(shots) == [{"cat": 1.0}, {}]
    assert tagger.build_metric(shots)(shots)[1, 1] < 1e-3


def test_untagged_shot_has_max_distance_to_every_shot():
    shots = np.array([[-1, -1], [8, 9], [0, 1]], np.int32)
    distances = FolksonomyTagger(PHOTOS, 0.1).build_metric(shots)(shots)
    assert distances[:2] == pytest.approx(MAX_DISTANCE)
    assert distances[:, :2] == pytest.approx(MAX_DISTANCE)
    assert distances[2, 2] < 1e-3


@given(
    st.lists(st.sets(st.sampled_from("abcdef"), min_size=1), min_size=8, max_size=8),
    st.lists(st.permutations(range(8)), min_size=2, max_size=2),
)
def test_the_distance_is_the_quadratic_form_as_printed(photos, orders):
    tagger, shots = FolksonomyTagger(photos, 0.01), np.array(orders, np.int32)[:, :3]
    query, reference = tagger.compute_tags(shots)
    names = [*query, *reference]
    w = np.array([*query.values(), *(-weight for weight in reference.values())])
    carriers = {name: {n for n, tags in enumerate(photos) if name in tags} for name in names}
    ground = [[len(carriers[i] & carriers[j]) / len(carriers[i]) for j in names] for i in names]
    square = max(0, w @ ground @ w) if query and reference else MAX_DISTANCE**2
    assert tagger.build_metric(shots[1:])(shots[:1])[0, 0] ** 2 == pytest.approx(square, abs=1e-5)

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.semantic import References, binary_codes, find_matches
from monitor.semantic.signatures import Method, Signature


def make_codes(seed, count):
    return np.random.default_rng(seed).integers(0, 2**64, (count, 8), np.uint64)


def make_signature(rows, spacing=1.0, start=0):
    times = (start + np.arange(len(rows))) * spacing
    return Signature(times, (start + len(rows)) * spacing, np.ascontiguousarray(rows))


METHOD = binary_codes.build_method(0.9, 0.75)
AD, OTHER = make_codes(1, 40), make_codes(2, 21)


def find_copies(*pieces, clips=None):
    clips = {
        name: make_signature(rows, 0.5) for name, rows in (clips or {"o": OTHER, "ad": AD}).items()
    }
    matches = find_matches([make_signature(np.concatenate(pieces))], References(clips, METHOD))
    return [(match.clip, match.start, match.end, match.clip_start) for match in matches]


def test_code_distance_is_root_of_twice_the_hamming_share():
    differing = np.bitwise_count(AD[:, None] ^ OTHER).sum(axis=2)
    assert binary_codes.build_metric(OTHER)(AD) == pytest.approx(np.sqrt(differing / 256), abs=1e-5)


def test_adjacent_copies_are_located_to_half_a_second():
    found = find_copies(
        make_codes(3, 7), AD[1::2], AD[1::2], make_codes(4, 30), OTHER[::2], make_codes(5, 2)
    )
    assert found == [("ad", 6.5, 26.5, 0), ("ad", 26.5, 46.5, 0), ("o", 77, 87.5, 0)]


@pytest.mark.parametrize("first", [0, 14, 32])
def test_a_short_query_is_found_inside_a_clip(first):
    assert find_copies(AD[first : first + 8 : 2]) == [("ad", 0, 4, first / 2)]


def test_copies_cut_by_the_ends_of_the_query_are_found():
    assert find_copies(AD[20::2], make_codes(3, 30), AD[:20:2]) == [
        ("ad", 0, 10, 10),
        ("ad", 40, 50, 0),
    ]


def test_a_shared_end_card_is_no_copy():
    assert find_copies(make_codes(3, 15), AD[30::2]) == []


def test_a_still_clip_is_reported_once():
    card = make_codes(6, 1)
    clips = {"card": card.repeat(20, axis=0)}
    [(_, start, _, _)] = find_copies(
        make_codes(3, 20), card.repeat(10, axis=0), make_codes(4, 20), clips=clips
    )
    assert start == pytest.approx(20, abs=0.5)


def test_weak_similarity_matches_varied_frames_but_not_a_still():
    noise = make_codes(7, 1) & (
        make_codes(8, 1) | make_codes(9, 1)
    )  # Three bits in eight: 0.87 away.
    card = make_codes(6, 1).repeat(40, axis=0)
    assert find_copies(AD[::2] ^ noise) == [("ad", 0, 20, 0)]
    assert find_copies(card[::2] ^ noise, clips={"card": card}) == []


def test_blank_frames_neither_match_nor_add_distance():
    padded = np.concatenate([AD[:12], np.zeros((28, 8), np.uint64)])
    assert find_copies(np.zeros((30, 8), np.uint64), clips={"padded": padded}) == []
    assert find_copies(padded[::2], clips={"padded": padded}) == [("padded", 0, 20, 0)]


def test_clips_are_found_in_every_batch():
    clips = {str(seed): make_codes(seed, 60) for seed in range(10, 210)}
    found = find_copies(*(clips[name][::2] for name in ("10", "78", "209")), clips=clips)
    assert [(clip, start) for clip, start, _, _ in found] == [("10", 0), ("78", 30), ("209", 60)]


def test_no_clips_or_no_query_give_no_match():
    assert find_matches([make_signature(AD)], References({}, METHOD)) == []
    assert find_matches([], References({"ad": make_signature(AD, 0.5)}, METHOD)) == []


@settings(max_examples=30)
@given(st.sets(st.integers(1, 89)))
def test_the_result_does_not_depend_on_how_the_query_is_cut(cuts):
    query = np.concatenate([AD[18::2], make_codes(3, 29), AD[::2], make_codes(4, 20), AD[1:21:2]])
    references = References({"ad": make_signature(AD, 0.5)}, METHOD)
    edges = pairwise([0, *sorted(cuts), len(query)])
    whole = find_matches([make_signature(query)], references)
    assert len(whole) == 3
    assert (
        find_matches([make_signature(query[a:b], start=a) for a, b in edges], references) == whole
    )


@settings(max_examples=50)
@given(st.integers(1, 40), st.lists(st.integers(1, 40), min_size=1, max_size=4))
def test_video_distance_is_the_smallest_mean_over_all_offsets(length, clip_lengths):
    query, clips = (
        make_codes(0, length),
        [make_codes(n + 1, size) for n, size in enumerate(clip_lengths)],
    )
    named = {str(number): make_signature(rows) for number, rows in enumerate(clips)}
    matches = find_matches(
        [make_signature(query)], References(named, Method(binary_codes.build_metric, 2.0))
    )
    for number, rows in enumerate(clips):
        table = binary_codes.build_metric(rows)(query)
        slack = len(rows) - length
        plain = min(table.diagonal(at).mean() for at in range(min(0, slack), max(0, slack) + 1))
        ours = min(match.distance for match in matches if match.clip == str(number))
        assert ours == pytest.approx(plain, abs=1e-5)

"""The optimal one-to-one pairing of expected times with observed ones."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

type _Chain = tuple[int, int, _Chain] | None


def pair_times(
    expected: Sequence[float],
    observed: Sequence[float],
    ranks: Sequence[int],
    tolerance_seconds: float,
) -> list[tuple[int, int]]:
    """Pair indexes of two sorted lists of times, at most `tolerance` apart.

    It uses as many observations as it can, those of the highest rank (from 1 up) first, and among
    such pairings takes the least total distance. Two pairs that cross can always swap partners at
    no loss, so this is an alignment, in time proportional to the number of pairs within reach.
    """
    rank_weight = (tolerance_seconds + 1) * (len(expected) + 1)
    # scores[n] and chains[n] describe the best pairing that uses only the first n observations.
    scores = [0.0]
    chains: list[_Chain] = [None]
    for index, time in enumerate(expected):
        first = bisect_left(observed, time - tolerance_seconds)
        stop = bisect_right(observed, time + tolerance_seconds)
        new_count = stop + 1 - len(scores)
        scores += scores[-1:] * new_count
        chains += chains[-1:] * new_count
        score, chain = scores[first], chains[first]
        for other in range(first, stop):
            paired = score + ranks[other] * rank_weight - abs(observed[other] - time)
            before = chain
            score, chain = scores[other + 1], chains[other + 1]
            if paired > score and paired > scores[other]:
                scores[other + 1], chains[other + 1] = paired, (index, other, before)
            elif scores[other] > score:
                scores[other + 1], chains[other + 1] = scores[other], chains[other]
    pairs = []
    chain = chains[-1]
    while chain:
        index, other, chain = chain
        pairs.append((index, other))
    return pairs[::-1]

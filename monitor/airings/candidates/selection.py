"""Selects the seeds that are worth a candidate."""

from collections.abc import Sequence

from monitor.airings.candidates.picture import PictureCandidate
from monitor.airings.parameters import PICTURE, SEED_FILTER
from monitor.align import Catalogue, SeedHit


class SeedFilter:
    """A seed must explain its picture about as well as whatever explains it already."""

    def __init__(self) -> None:
        self._rejected: dict[str, SeedHit] = {}

    def select_seeds(
        self, seeds: Sequence[SeedHit], tracked: Sequence[PictureCandidate], catalogue: Catalogue
    ) -> list[SeedHit]:
        confirmed = (
            c for c in tracked if c.is_confirmed and c.score >= SEED_FILTER.confirmed_score
        )
        if best := max(confirmed, key=lambda candidate: candidate.score, default=None):
            # A seed's view is unrefined, so the confirmed clip's own seed is the fair reference.
            score = min([best.score, *(seed.score for seed in seeds if seed.digest == best.digest)])
            ties = [seed for seed in seeds if seed.score >= score - SEED_FILTER.tie_margin]
            if best.clean_seconds < SEED_FILTER.settled_seconds:
                return ties
            # Its versions were seeded at its start. Any other tie only shares a shot with it.
            digests = {each.digest for each in tracked}
            min_score = score + SEED_FILTER.tie_margin
            return [seed for seed in ties if seed.digest in digests or seed.score > min_score]
        contenders = _select_contenders(seeds, catalogue)
        return [seed for seed in contenders if seed.score >= self._get_min_score(seed, tracked)]

    def reject_seed(self, seed: SeedHit) -> None:
        recent = (old for old in self._rejected.values() if _is_recent(old, seed))
        self._rejected = {each.digest: each for each in (*recent, seed)}

    def _get_min_score(self, seed: SeedHit, tracked: Sequence[PictureCandidate]) -> float:
        """To beat: the tentative candidates, and the clip's own earlier attempts."""
        scores = sorted((c.score for c in tracked), reverse=True)[SEED_FILTER.max_tentative_count :]
        if any(c.digest == seed.digest and c.score >= SEED_FILTER.tracked_score for c in tracked):
            scores.append(PICTURE.clean_score)
        if (rejected := self._rejected.get(seed.digest)) and _is_recent(rejected, seed):
            scores.append(rejected.score + SEED_FILTER.rejected_margin)
        return max(scores, default=0.0)


def _select_contenders(seeds: Sequence[SeedHit], catalogue: Catalogue) -> list[SeedHit]:
    """The best seeds, and the shortest tie: a bumper inside many ads has no other picture."""
    best = {seed.digest: seed for seed in seeds[: SEED_FILTER.max_tentative_count]}
    if ties := [
        seed
        for seed in seeds
        if seed.score >= max(seeds[0].score - SEED_FILTER.tie_margin, PICTURE.clean_score)
    ]:
        indices = catalogue.clip_indices
        shortest = min(ties, key=lambda seed: catalogue.get_clip_info(indices[seed.digest]).seconds)
        best[shortest.digest] = shortest
    return list(best.values())


def _is_recent(old: SeedHit, seed: SeedHit) -> bool:
    return abs(seed.time - old.time) < SEED_FILTER.rejected_ttl_seconds

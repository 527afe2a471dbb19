"""Matches a clip against air that has already passed, in a buffer or in the archive."""

from collections.abc import Callable, Iterable, Iterator
from copy import replace

import numpy as np

from monitor.airings.candidates.candidate import Candidate
from monitor.airings.candidates.picture import PictureCandidate
from monitor.airings.candidates.tracker import open_candidate
from monitor.airings.compare.samples import read_samples, score_samples
from monitor.airings.compare.sound import compare_soundtrack
from monitor.airings.findings import Verdict
from monitor.airings.match import Comparison, Match
from monitor.airings.parameters import EDGE_SECONDS, PICTURE, SPARSE, TRACKING
from monitor.airings.verdicts.publisher import VerdictPublisher
from monitor.align import AirReader, Aligner, ChannelBuffer, Reference, SeedHit, find_past_seeds
from monitor.span import Span
from monitor.symbols import WHOLE_FRAME
from monitor.times import StreamTime

_END_OF_TIME = StreamTime(np.inf)
_MAX_FIT_COUNT, _MIN_RATE_CHANGE = 6, 0.001


def open_past_candidate(
    clip: Reference,
    seed: SeedHit,
    air: AirReader,
    now: StreamTime = _END_OF_TIME,
    heard: Match | None = None,
) -> Candidate | None:
    """`heard` is a match of the clip's sound on the same air."""
    if not (candidate := open_candidate(clip, seed, air, StreamTime(-np.inf))):
        return None
    candidate.set_look_back(True)
    # One fit changes the rate only slightly. Live, there is one each second.
    for _ in range(_MAX_FIT_COUNT):
        rate = candidate.match.time_map.rate
        candidate.fit_match(now, final=True)
        if abs(candidate.match.time_map.rate - rate) < _MIN_RATE_CHANGE:
            break
    if heard := heard or _follow_sound(candidate, air):
        candidate.match = _merge_matches(candidate.match, heard, air)
    is_credible = candidate.match.evidence_seconds >= TRACKING.min_rival_evidence_seconds
    return candidate if is_credible else None


def _follow_sound(candidate: Candidate, air: AirReader) -> Match | None:
    """Where pictures are sparse, return the match as its sound times it."""
    match = candidate.match
    if not isinstance(candidate, PictureCandidate) or not match.evidence_seconds:
        return None
    times = air.read_pictures(match.start, match.end, WHOLE_FRAME, 1000).times
    if len(times) * 2 * SPARSE.min_distance_seconds > match.info.body_seconds:
        return None
    sound = compare_soundtrack(match.clip.fingerprint, match.time_map, air)
    if not sound or not sound.lip_sync_seconds:
        return None
    origin = match.time_map.origin + sound.lip_sync_seconds
    return replace(match, time_map=replace(match.time_map, origin=origin))


def _merge_matches(seen: Match, heard: Match, air: AirReader) -> Match:
    """A few pictures give a rough time map. The sound's is exact, unless it is out of sync."""
    timed = replace(seen, time_map=heard.time_map)
    samples = read_samples(timed, air, _END_OF_TIME, 1000, margin_seconds=0)
    own, other = (score_samples(each, samples).scores for each in (seen, timed))
    is_compared = own >= PICTURE.strong_score
    if not is_compared.any():
        return seen
    is_in_sync = (own - other)[is_compared].mean() <= SPARSE.max_score_loss
    evidence_seconds = max(seen.evidence_seconds, heard.evidence_seconds)
    return replace(timed if is_in_sync else seen, evidence_seconds=evidence_seconds)


def adopt_past_view(candidate: Candidate, seed: SeedHit) -> bool:
    """Return whether `seed` shows the candidate's airing resized."""
    if not (isinstance(candidate, PictureCandidate) and candidate.adopt_view(seed)):
        return False
    candidate.fit_match(_END_OF_TIME, final=True)
    return True


def find_past_candidates(
    clip: Reference, buffer: ChannelBuffer, aligner: Aligner, now: StreamTime
) -> list[Candidate]:
    """Search the minutes that are in memory, which include airings still in progress."""
    found: list[Candidate] = []

    def is_known(time: StreamTime) -> bool:
        return any(start <= time <= end for start, end in map(get_explained_span, found))

    for seed in find_past_seeds(clip, buffer, aligner, is_known):
        found += filter(None, [open_past_candidate(clip, seed, buffer, now)])
    return found


def get_explained_span(candidate: Candidate) -> Span:
    """Further seeds of the same clip in this span would find the same airing."""
    return Span(candidate.match.first_time - EDGE_SECONDS, candidate.match.last_time + 0.1)


def resolve_past_comparisons(
    comparisons: Iterable[Comparison], round_to_frame: Callable[[StreamTime], StreamTime]
) -> list[Verdict]:
    verdicts = []
    for group in _group_overlapping(comparisons):
        ids = {each.match.clip.digest: each.match.clip.id for each in group}
        publisher = VerdictPublisher(ids.get, round_to_frame)
        publisher.add_comparisons(group)
        findings = publisher.publish_verdicts([], _END_OF_TIME)
        verdicts += [each for each in findings if isinstance(each, Verdict)]
    verdicts.sort(key=lambda verdict: (verdict.start, verdict.clip))
    return [replace(verdict, serial=serial) for serial, verdict in enumerate(verdicts, 1)]


def _group_overlapping(comparisons: Iterable[Comparison]) -> Iterator[list[Comparison]]:
    """Resolution is quadratic, so it runs on each cluster of air alone."""
    group: list[Comparison] = []
    end = -np.inf
    for comparison in sorted(comparisons, key=lambda each: each.match.start):
        if group and comparison.match.start > end + TRACKING.timeout_seconds:
            yield group
            group = []
        group.append(comparison)
        end = max(end, comparison.match.end)
    yield group

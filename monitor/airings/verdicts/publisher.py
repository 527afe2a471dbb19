"""Gives each detection a serial, and closes it with exactly one verdict or retraction."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count, islice

from monitor.airings.findings import Detection, Finding, Retraction, Verdict
from monitor.airings.match import Comparison, Match
from monitor.airings.verdicts.hypotheses import Hypothesis, build_hypotheses
from monitor.airings.verdicts.overlap_resolver import (
    Acceptance,
    AcceptedMatch,
    are_related,
    find_holders,
    resolve_overlaps,
)
from monitor.span import SHARED_EDGE_SECONDS
from monitor.times import StreamTime


class VerdictPublisher:
    def __init__(
        self,
        get_clip_id: Callable[[str], str | None],
        round_to_frame: Callable[[StreamTime], StreamTime],
    ):
        self._get_clip_id, self._round_to_frame = get_clip_id, round_to_frame
        self._serials = count(1)
        self._open_serials: dict[object, int] = {}
        """By candidate id."""
        self._comparisons: list[Comparison] = []
        self._hypotheses: list[Hypothesis] = []
        self._accepted_serials: dict[AcceptedMatch, int] = {}
        self.max_rejected_confidence = 0.0

    @property
    def _ended(self) -> list[Match]:
        return [comparison.match for comparison in self._comparisons]

    def is_announced(self, match: Match) -> bool:
        return match.candidate_id in self._open_serials

    def is_pending(self, digest: str) -> bool:
        return any(match.clip.digest == digest for match in self._ended)

    def list_complete_ends(self, digest: str) -> list[StreamTime]:
        recent = islice(reversed(self._accepted_serials), 8)
        ends = [StreamTime(a.span.end) for a in recent if a.complete and a.digest == digest]
        return ends + [
            h.end for h in self._hypotheses if h.complete and h.match.clip.digest == digest
        ]

    def announce_match(self, match: Match, tracked: Iterable[Match]) -> list[Finding]:
        """A detection, unless the same air has one already."""
        others = (*tracked, *self._ended)
        if (
            self.is_announced(match)
            or any(self.is_announced(other) and are_related(match, other) for other in others)
            or find_holders(self._accepted_serials, match, match.matched_span)
        ):
            return []
        serial = self._open_serials[match.candidate_id] = next(self._serials)
        start, end = map(self._round_to_frame, (match.start, match.end))
        return [Detection(serial, match.clip.id, start, end)]

    def add_comparisons(self, comparisons: list[Comparison]) -> None:
        if comparisons:
            self._comparisons += comparisons
            self._hypotheses = build_hypotheses(self._comparisons)

    def publish_verdicts(self, tracked: Sequence[Match], now: StreamTime) -> list[Finding]:
        if not self._comparisons:
            return []
        # A clip that left the watchlist keeps only the airings that were already announced.
        eligible = (
            each
            for each in self._hypotheses
            if self._get_clip_id(each.match.clip.digest)
            or any(map(self.is_announced, each.matches))
        )
        resolution = resolve_overlaps(eligible, self._accepted_serials, tracked, now)
        findings = [
            f for each in resolution.acceptances for f in self._publish_verdict(each, tracked)
        ]
        for hypothesis in resolution.rejected:
            self.max_rejected_confidence = max(self.max_rejected_confidence, hypothesis.confidence)
        self._hypotheses = resolution.pending
        undecided = [match for hypothesis in resolution.pending for match in hypothesis.matches]
        for match in self._ended:
            if self.is_announced(match) and match not in undecided:
                findings += self._transfer_or_retract(match, (*undecided, *tracked))
        self._comparisons = [each for each in self._comparisons if each.match in undecided]
        return findings

    def evict_before(self, time: StreamTime) -> None:
        while (oldest := next(iter(self._accepted_serials), None)) and oldest.span.end < time:
            del self._accepted_serials[oldest]

    def _publish_verdict(self, acceptance: Acceptance, tracked: Sequence[Match]) -> list[Finding]:
        hypothesis, match = acceptance.hypothesis, acceptance.hypothesis.match
        clip_id = self._get_clip_id(match.clip.digest) or match.clip.id
        start, end = map(self._round_to_frame, (hypothesis.start, hypothesis.end))
        related = (other for other in (*self._ended, *tracked) if are_related(match, other))
        findings: list[Finding] = []
        for other in (*hypothesis.matches, *related):
            if self.is_announced(other) and other.first_time < end - SHARED_EDGE_SECONDS / 2:
                serial = self._open_serials.pop(other.candidate_id)
                break
        else:
            serial = next(self._serials)
            if not match.look_back:
                findings.append(Detection(serial, clip_id, start, end))
        self._accepted_serials[acceptance.accepted] = serial
        verdict = Verdict(
            serial,
            clip_id,
            start,
            end,
            hypothesis.complete,
            round(hypothesis.coverage, 3),
            round(hypothesis.confidence, 3),
            hypothesis.differences,
            match.look_back,
            tuple(map(self._accepted_serials.pop, acceptance.replaced)),
            match.clip.digest,
            max(each.covered for each in hypothesis.comparisons),
            tuple(sorted({each.match.clip.id for each in acceptance.alternatives})),
            hypothesis.comparisons[0].compared,
            lip_sync_seconds=hypothesis.comparisons[0].lip_sync_seconds,
        )
        return [*findings, verdict]

    def _transfer_or_retract(self, rejected: Match, undecided: Iterable[Match]) -> list[Finding]:
        serial = self._open_serials.pop(rejected.candidate_id)
        for other in undecided:
            if not self.is_announced(other) and are_related(rejected, other):
                self._open_serials[other.candidate_id] = serial
                return []
        return [Retraction(serial, rejected.clip.id)]

"""Matches a window against the entries: a whole one is sighted, and a part may split it."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

from monitor.archive import clip_spans, merge_spans, subtract_spans
from monitor.discovery.alignment import Alignment
from monitor.discovery.editor import EntryRow, SightingRow
from monitor.discovery.junctions import is_junction, is_standard_length
from monitor.discovery.key_index import KeyIndex
from monitor.discovery.parameters import CATALOGUE, SEEDING
from monitor.discovery.seeds import FailureBudget, find_seeds
from monitor.discovery.window import Window, contains_span, covers_times, is_same_span, shift_span
from monitor.span import Span

_TOLERANCE_SECONDS = CATALOGUE.edge_tolerance_seconds


@dataclass(frozen=True, eq=False)
class EntryMatch:
    """Its spans are in the time of the new air."""

    entry: EntryRow
    alignment: Alignment

    @cached_property
    def target(self) -> Span:
        return shift_span(self.entry.span, self.alignment.shift)

    @cached_property
    def parts(self) -> list[Span]:
        parts = clip_spans(self.alignment.exact_spans, self.target)
        return [part for part in parts if part.seconds > _TOLERANCE_SECONDS]

    @cached_property
    def seen(self) -> Span:
        """The target, less the edges that are not stored."""
        known = subtract_spans([self.target], self.alignment.unknown_spans) or [self.target]
        return Span(known[0].start, known[-1].end)

    @cached_property
    def is_whole(self) -> bool:
        excused = self.alignment.unknown_spans + self.alignment.old_blank_spans
        missing = subtract_spans([self.target], merge_spans(self.parts + excused))
        tolerance = self.alignment.edge_tolerance_seconds
        return (
            _sum_seconds(self.parts) >= self.target.seconds / 2
            and _sum_seconds(missing) <= 2 * tolerance
            and all(each.seconds <= tolerance for each in missing)
        )

    @property
    def coverage(self) -> float:
        """Counts the pictures that agree under different sound too."""
        spans = merge_spans(self.parts + clip_spans(self.alignment.picture_spans, self.target))
        return _sum_seconds(spans) / self.target.seconds


class EntryMatcher:
    def __init__(self, window: Window, index: KeyIndex) -> None:
        self._window, self._editor = window, window.editor
        self._partial: list[EntryMatch] = []
        self._index = index

    def match_entries(self) -> bool:
        """Add the exact sightings. Return True if an entry changed, which voids the matches."""
        window, whole, self._partial = self._window, [], []
        matches, unfinished = self._find_matches()
        unfinished += ((m.entry.id, m.target) for m in matches if window.may_continue(m.target.end))
        waiting = {entry_id for entry_id, _ in unfinished}
        for match in matches:
            if match.is_whole and not window.may_continue(match.target.end):
                whole.append(match)
            elif match.entry.id in waiting:
                start = match.parts[0].start if match.parts else match.target.start
                window.open_spans.append(Span(start, window.span.end))
            else:
                self._partial.append(match)
        # A longer entry that starts alike may yet be the one on air.
        for match in sorted(whole, key=lambda each: -each.target.seconds):
            if any(contains_span(target, match.target) for _, target in unfinished):
                window.open_spans.append(match.target)
            elif self._add_exact_sighting(match):
                return True
        by_entry = defaultdict[str, list[EntryMatch]](list)
        for match in self._partial:
            by_entry[match.entry.id].append(match)
        return any(map(self._split_entry, by_entry.values()))

    def finish_partial_matches(self) -> None:
        """Link each entry to what aired with a part of it. If nothing did, it may be that entry."""
        window, editor = self._window, self._editor
        for match in sorted(self._partial, key=lambda each: -each.coverage):
            spans = match.parts or clip_spans(match.alignment.picture_spans, match.target)
            span = Span(spans[0].start, spans[-1].end)
            if editor.get_entry(match.entry.id).is_retired:
                continue
            if others := _list_rivals(window, span):
                if match.coverage * match.target.seconds >= CATALOGUE.min_seconds:
                    for other in others:
                        editor.link_entries(other.entry, match.entry.id)
            elif match.coverage >= CATALOGUE.min_inexact_coverage:
                if window.is_waiting(span):
                    window.open_spans.append(span)
                elif not any(map(span.is_same_air, window.registered)):
                    details = match.alignment.shift, match.alignment.measure_similarity(span)
                    editor.add_sighting(
                        match.entry.id, window.channel, span, *details, is_exact=False
                    )

    def _find_matches(self) -> tuple[list[EntryMatch], list[tuple[str, Span]]]:
        """Also return the entries that are still on air, each with its expected span."""
        window, matches, unfinished = self._window, list[EntryMatch](), list[tuple[str, Span]]()
        budget = FailureBudget(window.span.seconds)
        sightings = self._editor.list_sightings(window.channel, window.span)
        for seed in find_seeds(window.keys, self._index.find_hits(window.keys.values)):
            if not budget.allows_seed(seed):
                continue
            entries = self._editor.list_exemplar_entries(seed.source)
            ids = {entry.id for entry in entries}
            explained = [each.span for each in sightings if each.entry in ids]
            explained += [each.target for each in matches if each.is_whole and each.entry.id in ids]
            if not entries or covers_times(explained + window.registered, seed.times):
                continue
            targets = [(entry.id, shift_span(entry.span, seed.shift)) for entry in entries]
            is_on_air = all(window.may_continue(target.end) for _, target in targets)
            if is_on_air and window.postpone_seed(seed):
                unfinished += targets
                continue
            read_old = partial(window.air.read_exemplar, seed.source)
            alignment = window.align_seed(seed, read_old, seed.source)
            found = [EntryMatch(entry, alignment) for entry in entries]
            matches += (each for each in found if each.parts or each.coverage > 0.5)
            if (
                not any(each.is_whole or each.parts for each in found)
                or len(matches) > SEEDING.max_partial_count
            ):
                budget.record_failure(seed)
        return matches, unfinished

    def _add_exact_sighting(self, match: EntryMatch) -> bool:
        """Return True if the entry turns out to be a duplicate, and is merged."""
        window, editor, shift = self._window, self._editor, match.alignment.shift
        entry, rivals = editor.get_entry(match.entry.id), _list_rivals(window, match.seen)
        if entry.is_retired or any(map(match.seen.is_same_air, window.registered)):
            return False
        for rival in rivals:
            other = editor.get_entry(rival.entry)
            if other.id == entry.id:
                # The rest of an airing may be in a recording that is imported later.
                if (
                    len(rivals) == 1
                    and match.seen.seconds > rival.span.seconds + _TOLERANCE_SECONDS
                ):
                    editor.move_sighting(rival.id, match.seen)
                return False
            if rival.is_exact and is_same_span(shift_span(other.span, rival.shift), match.target):
                removed, kept = sorted((entry, other), key=lambda e: (e.is_named, e.sighting_count))
                if not removed.is_named:
                    offset = shift - rival.shift
                    editor.merge_entries(removed, kept, offset if kept is other else -offset)
                return not removed.is_named
            editor.link_entries(entry.id, other.id)
            if rival.is_exact and not contains_span(match.target, rival.span):
                return False
        for rival in rivals:
            editor.delete_sighting(rival, entry.id)
        similarity = match.alignment.measure_similarity(match.seen)
        editor.add_sighting(entry.id, window.channel, match.seen, shift, similarity)
        # A match that runs on into a common neighbour says nothing about that edge.
        spans = [each for each in match.alignment.exact_spans if each.is_same_air(match.target)]
        if spans and match.seen == match.target:
            start, end = spans[0].start - shift, spans[-1].end - shift
            start = start if start > entry.start - _TOLERANCE_SECONDS else entry.start
            end = end if end < entry.end + _TOLERANCE_SECONDS else entry.end
            editor.record_edges(entry, Span(start, end))
        return False

    def _split_entry(self, matches: list[EntryMatch]) -> bool:
        """Split the entry if a part of it aired alone, and not as a piece of an edit."""
        window, entry = self._window, self._editor.get_entry(matches[0].entry.id)
        parts = [(part, match) for match in matches for part in match.parts]
        parts.sort(key=lambda each: each[0])
        if entry.is_named or entry.is_retired or entry.span != matches[0].entry.span:
            return False
        edited = set()
        for (first, earlier), (second, later) in pairwise(parts):
            skipped_seconds = earlier.alignment.shift - later.alignment.shift
            gap_seconds = second.start - first.end
            if min(skipped_seconds, gap_seconds) > -_TOLERANCE_SECONDS:
                edited |= {first, second}
        for part, match in parts:
            is_new = part.start > window.span.start - _TOLERANCE_SECONDS and part not in edited
            is_alone = all(is_same_span(each.span, part) for each in _list_rivals(window, part))
            if is_new and is_alone and (cuts := self._find_cuts(entry, match, part)):
                self._editor.split_entry(entry, cuts)
                return True
        return False

    def _find_cuts(self, entry: EntryRow, match: EntryMatch, part: Span) -> list[float]:
        alignment, own = match.alignment, shift_span(part, -match.alignment.shift)
        beyond = {
            own.start: Span(part.start - CATALOGUE.min_seconds, part.start),
            own.end: Span(part.end, part.end + CATALOGUE.min_seconds),
        }
        margin = CATALOGUE.min_seconds
        cuts = [edge for edge in own if entry.start + margin < edge < entry.end - margin]
        if part.seconds < CATALOGUE.min_ad_seconds or not cuts:
            return []
        # One truncated airing must not shorten an ad that has often aired whole.
        is_settled = entry.is_established and is_standard_length(entry.span.seconds)
        if is_settled and not is_standard_length(part.seconds):
            return []
        tracks = self._window.air.read_exemplar(entry.exemplar, entry.span)
        is_valid = all(
            is_junction(tracks, entry.span, cut) and alignment.is_unrelated(beyond[cut])
            for cut in cuts
        )
        return cuts if is_valid else []


def _list_rivals(window: Window, span: Span) -> list[SightingRow]:
    sightings = window.editor.list_sightings(window.channel, span)
    return [each for each in sightings if each.span.is_same_air(span)]


def _sum_seconds(spans: list[Span]) -> float:
    return sum(span.seconds for span in spans)

"""Matches a window against other air, and makes an entry of what no entry explains."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from monitor.archive import clip_spans, merge_spans, subtract_spans
from monitor.discovery.alignment import Alignment
from monitor.discovery.editor import SightingRow
from monitor.discovery.junctions import is_discontinuous, is_junction
from monitor.discovery.key_index import Hits, KeyIndex
from monitor.discovery.keys import compute_keys
from monitor.discovery.parameters import CATALOGUE, SCHEDULE, SEEDING
from monitor.discovery.seeds import FailureBudget, Seed, find_seeds
from monitor.discovery.window import Window, contains_span, covers_times, shift_span
from monitor.span import Span
from monitor.symbols import STEP_SECONDS

_MIN_EXACT_SHARE = 0.6
"""Of a match of pictures. If the sound agrees for less, the pictures alone give the edges."""
_MAX_PROGRAMME_GAP_SECONDS = 15.0


@dataclass(frozen=True, slots=True)
class AirMatch:
    """`span` of the window's channel also aired on `channel`, `alignment.shift` earlier."""

    span: Span
    channel: str
    alignment: Alignment
    is_exact: bool


@dataclass(frozen=True, slots=True)
class _Side:
    """One of a match's two occurrences. Its own time is the window's plus `offset`."""

    channel: str
    offset: float
    sightings: list[SightingRow]

    def to_window_time(self, span: Span) -> Span:
        return shift_span(span, -self.offset)


class AirMatcher:
    def __init__(
        self,
        window: Window,
        air_index: KeyIndex,
        entry_index: KeyIndex,
        is_pending_end: Callable[[str, float], bool],
    ) -> None:
        self._window, self._editor, self._entry_index = window, window.editor, entry_index
        self._is_pending_end = is_pending_end
        self._seeds = list(find_seeds(window.keys, self._find_hits(air_index)))

    def match_air(self) -> bool:
        """Return True as soon as an entry is created: the rest of the window may contain it."""
        matches = sorted(self._find_matches(), key=lambda each: each.span.end)
        while matches:
            group = [each for each in matches if each.span.is_same_air(matches[0].span)]
            matches = [each for each in matches[1:] if each not in group]
            is_waiting = any(self._window.is_waiting(each.span) for each in group)
            if is_waiting and all(each.span.seconds < SCHEDULE.max_open_seconds for each in group):
                self._window.open_spans += (each.span for each in group)
                continue
            group.sort(key=lambda each: (not each.is_exact, -each.span.seconds))
            if any(map(self._apply_match, group)):
                return True
        return False

    def _find_hits(self, index: KeyIndex) -> Hits:
        """Omit each key's own posting, and later air of the channel, which will find this air."""
        window = self._window
        hits = index.find_hits(window.keys.values)
        shifts = (window.keys.steps[hits.query_indices] - hits.steps) * STEP_SECONDS
        is_own = hits.sources == window.air.get_channel_number(window.channel)
        is_own &= (shifts < CATALOGUE.min_seconds) & (
            hits.steps * STEP_SECONDS < window.pending_end
        )
        return Hits(*(column[~is_own] for column in hits))

    def _find_matches(self) -> list[AirMatch]:
        window, matches = self._window, list[AirMatch]()
        budget = FailureBudget(window.span.seconds)
        aligned: list[AirMatch] = []
        for seed in self._seeds:
            if not budget.allows_seed(seed):
                continue
            channel = window.air.get_channel(seed.source)
            if not channel or _is_redundant(seed, channel, aligned):
                continue
            if self._follow_programme(seed, channel) or self._is_explained(seed, channel):
                continue
            if window.postpone_seed(seed):
                continue
            alignment = window.align_seed(seed, partial(window.air.read_tracks, channel), channel)
            aligned += (found := list(self._list_matches(alignment, channel)))
            for match in found:
                if self._may_continue(match):
                    window.open_spans.append(match.span)
                elif match.span.seconds >= CATALOGUE.min_seconds:
                    matches.append(match)
            if not found:
                budget.record_failure(seed)
        return matches

    def _is_explained(self, seed: Seed, channel: str) -> bool:
        window = self._window
        if covers_times(window.registered, seed.times):
            return True
        return all(
            covers_times(
                [side.to_window_time(each.span) for each in side.sightings if each.is_exact]
                + window.registered,
                seed.times,
            )
            for side in self._load_sides(seed.span, channel, seed.shift)
        )

    def _follow_programme(self, seed: Seed, channel: str) -> bool:
        """Return True if the seed is within two airings of a programme, and needs no alignment."""
        new, old = self._load_programme_sides(seed.span, channel, seed.shift)
        programmes = _pair_programmes(new, old)
        if programmes and seed.is_sound and self._is_growing(seed.span.end, channel, seed.shift):
            self._extend_programme(programmes, seed.span)
            return True
        # Within both, only a known ad's seed can add something: a sighting in the other airing.
        own, other = (
            {
                e.entry
                for e in side.sightings
                if contains_span(side.to_window_time(e.span), seed.span)
            }
            for side in (new, old)
        )
        # Sound that repeats within the programme also gives a seed on the window's own channel.
        is_duplicate = seed.is_sound and channel != self._window.channel
        if not own & other or not (programmes or is_duplicate):
            return False
        ads = self._editor.list_sightings(self._window.channel, seed.span)
        return not any(contains_span(each.span, seed.span) for each in ads)

    def _list_matches(self, alignment: Alignment, channel: str) -> Iterator[AirMatch]:
        loose = [
            span
            for span in alignment.picture_spans
            if sum(each.seconds for each in clip_spans(alignment.exact_spans, span))
            < _MIN_EXACT_SHARE * span.seconds
        ]
        exact = [span for span in alignment.exact_spans if not any(map(span.is_same_air, loose))]
        for span in loose + exact:
            # An interval that overlaps its own match is one sequence, aired back to back.
            is_periodic = channel == self._window.channel and 0 < alignment.shift < span.seconds
            end = span.start + alignment.shift if is_periodic else span.end
            yield AirMatch(Span(span.start, end), channel, alignment, span in exact)

    def _may_continue(self, match: AirMatch) -> bool:
        other = match.channel, match.alignment.shift
        return (
            self._is_growing(match.span.end, *other)
            and match.span.seconds < SCHEDULE.max_open_seconds
            and not _pair_programmes(*self._load_programme_sides(match.span, *other))
        )

    def _is_growing(self, end: float, channel: str, shift: float) -> bool:
        """Whether a match that ends at `end` has reached the newest air of either channel."""
        return self._window.may_continue(end) or (
            not self._window.is_final and self._is_pending_end(channel, end - shift)
        )

    def _load_sides(self, span: Span, channel: str, shift: float) -> list[_Side]:
        return [
            _Side(name, offset, self._editor.list_sightings(name, shift_span(span, offset)))
            for name, offset in ((self._window.channel, 0.0), (channel, -shift))
        ]

    def _apply_match(self, match: AirMatch) -> bool:
        """Return True if an entry was created."""
        window, shift = self._window, match.alignment.shift
        has_picture = match.alignment.new.has_picture
        earlier = window.list_registered(match.channel, shift_span(match.span, -shift), has_picture)
        registered = window.registered + [shift_span(span, shift) for span in earlier]
        for span in subtract_spans([match.span], merge_spans(registered)):
            sides = self._load_sides(span, match.channel, shift)
            explained = []
            for side, other in (sides, sides[::-1]):
                for sighting in side.sightings:
                    if not self._is_fragment(match, span, side, sighting):
                        explained.append(side.to_window_time(sighting.span))
                        self._copy_sighting(match, span, sighting, side, other)
            for piece in subtract_spans([span], merge_spans(explained)):
                if piece.seconds >= CATALOGUE.min_seconds and self._add_piece(match, piece):
                    return True
        return False

    def _is_fragment(self, match: AirMatch, span: Span, side: _Side, sighting: SightingRow) -> bool:
        """Whether the sighting must give way to an entry for all of `span`."""
        entry, inner = self._editor.get_entry(sighting.entry), side.to_window_time(sighting.span)
        if entry.is_named or not match.is_exact or not contains_span(span, inner):
            return False
        if not sighting.is_exact:
            return True
        tolerance = match.alignment.edge_tolerance_seconds
        edges = [edge for edge in inner if span.start + tolerance < edge < span.end - tolerance]
        is_short = entry.span.seconds < CATALOGUE.min_ad_seconds
        if not edges or span.seconds > CATALOGUE.max_ad_seconds:
            return False
        if is_short and not entry.is_established:
            return True
        is_separate = all(is_junction(match.alignment.new, span, edge) for edge in edges)
        return not is_separate and (is_short or not entry.is_established)

    def _copy_sighting(
        self, match: AirMatch, span: Span, sighting: SightingRow, side: _Side, other: _Side
    ) -> None:
        """What is sighted in one occurrence also aired in the other."""
        offset = other.offset - side.offset
        copy = shift_span(sighting.span, offset)
        if not match.is_exact or not contains_span(span, side.to_window_time(sighting.span)):
            return
        rivals = self._editor.list_sightings(other.channel, copy)
        if not any(copy.is_same_air(each.span) for each in rivals):
            details = sighting.shift + offset, match.alignment.measure_similarity(span)
            self._editor.add_sighting(
                sighting.entry, other.channel, copy, *details, is_exact=sighting.is_exact
            )

    def _add_piece(self, match: AirMatch, piece: Span) -> bool:
        sides = self._load_programme_sides(piece, match.channel, match.alignment.shift)
        if programmes := _pair_programmes(*sides):
            self._extend_programme(programmes, piece)
        elif piece.seconds > CATALOGUE.max_ad_seconds:
            self._add_programme(match, piece)
        elif self._is_item(match, piece):
            self._add_ad(match, piece)
            return True
        return False

    def _is_item(self, match: AirMatch, piece: Span) -> bool:
        """Reject what is unfinished, blank, seen in too few pictures or only similar to itself."""
        alignment, shift = match.alignment, match.alignment.shift
        if self._window.may_continue(piece.end):
            self._window.open_spans.append(piece)
            return False
        if piece != match.span and not alignment.is_repeat(piece, is_exact=match.is_exact):
            return False
        # Under other sound, footage is used again far more often than an ad is dubbed.
        if not match.is_exact and (
            piece.seconds < CATALOGUE.min_dubbed_seconds
            or not all(is_discontinuous(alignment.new, edge) for edge in piece)
        ):
            return False
        first, stop = alignment.new.picture_times.searchsorted(piece)
        if not alignment.is_shift_exact and stop - first < CATALOGUE.min_picture_count:
            return False
        if match.channel != self._window.channel:
            return True
        if alignment.new.has_picture:
            # A slow shot resembles itself a few seconds later, with no cut in between.
            is_adjacent = abs(shift) < piece.seconds + CATALOGUE.min_seconds
            is_adjacent &= not alignment.is_shift_exact
            between = piece.start if shift > 0 else piece.end
            return not is_adjacent or is_discontinuous(alignment.new, between)
        return abs(shift) >= CATALOGUE.song_seconds or all(
            is_discontinuous(alignment.new, edge) or is_discontinuous(alignment.old, edge - shift)
            for edge in piece
        )

    def _add_ad(self, match: AirMatch, piece: Span) -> None:
        window, editor, shift = self._window, self._editor, match.alignment.shift
        margin = CATALOGUE.exemplar_margin_seconds
        context = Span(piece.start - margin, piece.end + margin)
        exemplar = window.air.store_exemplar(window.channel, context)
        tracks = window.air.read_exemplar(exemplar, piece)
        self._entry_index.add_keys([(exemplar, compute_keys(tracks, is_query=False))])
        entry_id = editor.create_entry(piece, exemplar, tracks)
        similarity = match.alignment.measure_similarity(piece)
        for side in reversed(sides := self._load_sides(piece, match.channel, shift)):
            span = shift_span(piece, side.offset)
            for fragment in editor.list_sightings(side.channel, span):
                if fragment.span.is_same_air(span) and contains_span(span, fragment.span):
                    editor.link_entries(entry_id, fragment.entry)
                    editor.delete_sighting(fragment, entry_id)
            is_exact = match.is_exact or side is sides[0]
            editor.add_sighting(
                entry_id, side.channel, span, side.offset, similarity, is_exact=is_exact
            )

    def _load_programme_sides(self, piece: Span, channel: str, shift: float) -> list[_Side]:
        near = Span(piece.start - _MAX_PROGRAMME_GAP_SECONDS, piece.end)
        list_sightings = partial(self._editor.list_sightings, kind="programme")
        return [
            _Side(name, offset, list_sightings(name, shift_span(near, offset)))
            for name, offset in ((self._window.channel, 0.0), (channel, -shift))
        ]

    def _extend_programme(self, programmes: list[tuple[_Side, SightingRow]], piece: Span) -> None:
        for side, sighting in programmes:
            self._editor.extend_programme(side.channel, sighting, shift_span(piece, side.offset))

    def _add_programme(self, match: AirMatch, piece: Span) -> None:
        sides = self._load_programme_sides(piece, match.channel, match.alignment.shift)
        known = [
            (sighting.entry, sighting.shift - side.offset, side)
            for side in sides
            for sighting in side.sightings
            if side.to_window_time(sighting.span).is_same_air(piece)
        ]
        if len({id(side) for _, _, side in known}) == len(sides):
            return
        entry_id, shift, sighted = known[0] if known else (None, 0.0, None)
        entry_id = entry_id or self._editor.create_entry(piece, None, match.alignment.new)
        similarity = match.alignment.measure_similarity(piece)
        for side in (each for each in reversed(sides) if each is not sighted):
            span = shift_span(piece, side.offset)
            self._editor.add_sighting(
                entry_id, side.channel, span, shift + side.offset, similarity, kind="programme"
            )


def _pair_programmes(new: _Side, old: _Side) -> list[tuple[_Side, SightingRow]]:
    """Return a sighting from each side, if two are of one programme at the sides' offset."""
    for own in new.sightings:
        for other in old.sightings:
            error = own.shift - other.shift + old.offset
            if own.entry == other.entry and abs(error) < CATALOGUE.edge_tolerance_seconds:
                return [(new, own), (old, other)]
    return []


def _is_redundant(seed: Seed, channel: str, matches: list[AirMatch]) -> bool:
    """Whether enough matches cover the seed, or it pairs two similar moments of one of them."""
    covering = [each for each in matches if covers_times([each.span], seed.times)]
    return len(covering) >= SEEDING.max_match_count or any(
        each.channel == channel
        and abs(each.alignment.shift - seed.shift)
        < each.span.seconds - max(seed.span.seconds, CATALOGUE.edge_tolerance_seconds)
        for each in covering
    )

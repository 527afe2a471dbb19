"""One channel's pipeline: features, buffer, seeds, candidates, verdicts. No I/O and no clock."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle

import numpy as np

from monitor.airings.candidates.candidate import Candidate
from monitor.airings.candidates.look_back import find_past_candidates
from monitor.airings.candidates.selection import SeedFilter
from monitor.airings.candidates.tracker import CandidateTracker
from monitor.airings.decode_planning import DecodeHints, build_idle_plan, extend_plan
from monitor.airings.findings import Finding
from monitor.airings.match import Comparison, Match
from monitor.airings.parameters import DECODE, EDGE_SECONDS, PICTURE
from monitor.airings.verdicts.publisher import VerdictPublisher
from monitor.align import (
    PITCHES,
    BlobStore,
    Catalogue,
    ChannelBuffer,
    FrameFeatures,
    FreezeDetector,
    IndexKind,
    Reference,
    SeedHit,
    create_aligner,
    find_picture_seeds,
    find_sound_seeds,
    store_in_memory,
)
from monitor.media import DecodePlan, Media, Picture, Sound
from monitor.symbols import SILENT_DB, STEP_SECONDS, Bytes, SoundFeatureExtractor, unpack_levels_db
from monitor.times import StreamTime

_NEVER = StreamTime(-np.inf)


class Engine:
    def __init__(
        self,
        catalogue: Catalogue,
        buffer_seconds: float = 21600.0,
        live: bool = True,
        store_blob: BlobStore = store_in_memory,
    ):
        self._live, self._catalogue = live, catalogue
        self._aligner = create_aligner(catalogue.alphabet)
        self._sound_extractors = defaultdict[int, SoundFeatureExtractor](SoundFeatureExtractor)
        self._unsearched_steps = Counter[int]()
        self._other_pitches = defaultdict[int, Iterator[float]](partial(cycle, PITCHES[1:]))
        self._freeze_detector = FreezeDetector()
        self.buffer = ChannelBuffer(catalogue.alphabet, buffer_seconds, store_blob)
        self._seed_filter = SeedFilter()
        self.publisher = VerdictPublisher(self._get_clip_id, self._round_to_frame)
        self._tracker = CandidateTracker(self.buffer, self._freeze_detector, self.publisher)
        self._unsearched: deque[str] = deque()
        self._past_comparisons: list[Comparison] = []
        self._hints = DecodeHints()
        self._now = self._sound_end = self._view_search_time = self._seed_search_time = _NEVER
        self._is_flushed, self._is_radio = True, False
        self.plan = self._idle_plan = DecodePlan(0.0)
        self.set_catalogue(catalogue)

    @property
    def has_pending_search(self) -> bool:
        return bool(self._unsearched)

    def process_media(self, item: Media) -> list[Finding]:
        """Pictures may come late, as `plan` requests them. A gap precedes what follows it."""
        self._is_flushed = False
        if isinstance(item, Picture):
            return self._process_picture(item)
        if isinstance(item, Sound):
            blocks = self._sound_extractors[item.track].process_sound(item)
            return [each for block in blocks for each in self._process_sound(item.track, *block)]
        self.buffer.add_gap(item)
        return []

    def flush_results(self) -> list[Finding]:
        """Decide everything, as the input has ended or is down. More media may follow."""
        findings, self._is_flushed = [], True
        for language, extractor in self._sound_extractors.items():
            for block in extractor.flush_blocks():
                findings += self._process_sound(language, *block)
        self.publisher.add_comparisons(self._tracker.flush_results())
        return findings + self._publish_verdicts()

    def set_catalogue(self, catalogue: Catalogue) -> list[Finding]:
        """Airings in progress continue, and new clips are queued for `search_next_clip`."""
        if self._now > _NEVER:
            known = self._catalogue.clip_indices
            self._unsearched += [each for each in catalogue.clip_indices if each not in known]
        self._catalogue, clips = catalogue, list(catalogue.iter_clip_infos())
        if not self._aligner.needs_every_frame:
            self._idle_plan = build_idle_plan(clips, live=self._live)
        self.buffer.extend_retention(max((clip.seconds for clip in clips), default=0) * 1.1 + 30)
        self._update_plan()
        return []

    def search_next_clip(self) -> list[Finding]:
        """Search the buffer for one new clip. Verdicts wait until the queue is empty."""
        digest = self._unsearched.popleft() if self._unsearched else ""
        if digest in self._catalogue.clip_indices:
            clip = self._get_reference(digest)
            for candidate in find_past_candidates(clip, self.buffer, self._aligner, self._now):
                if self._is_flushed or self._tracker.poll_end(candidate, self._now):
                    self._past_comparisons.append(candidate.compare_air())
                else:
                    candidate.set_look_back(False)
                    self._tracker.candidates.append(candidate)
        if self._unsearched:
            return []
        self.publisher.add_comparisons(self._past_comparisons)
        self._past_comparisons = []
        return self._publish_verdicts()

    def _process_picture(self, picture: Picture) -> list[Finding]:
        time, is_late = picture.time, picture.time <= self.buffer.picture_span.end
        with_views = _is_due(time, self._view_search_time) and not self._list_explaining_matches()
        self._view_search_time = time if with_views else self._view_search_time
        features = self._aligner.extract_features(picture, with_views=with_views)
        if gap := self._freeze_detector.process_picture(picture, features.descriptors[0]):
            self.buffer.add_gap(gap)
        self.buffer.add_picture(picture, features)
        self.buffer.evict_expired(time)
        tracked = self._tracker.picture_candidates
        for candidate in tracked:
            candidate.score_picture(time)
        if _is_due(time, self._seed_search_time) or not self._list_explaining_matches():
            self._track_picture_seeds(features)
        self._tracker.sample_detail(picture)
        if is_late:
            return self._advance([each for each in tracked if not each.is_confirmed], self._now)
        self._now = time
        if self._live:
            self._hints.process_picture(time, has_contrast=bool(len(features.strong_rows)))
        return self._advance(self._tracker.picture_candidates, time)

    def _list_explaining_matches(self) -> list[Match]:
        tracked, min_score = self._tracker.picture_candidates, PICTURE.explained_score
        return [each.match for each in tracked if each.is_confirmed and each.score >= min_score]

    def _track_picture_seeds(self, features: FrameFeatures) -> None:
        self._seed_search_time, tracked = features.time, self._tracker.picture_candidates
        seeds = find_picture_seeds(self._catalogue, self.buffer, features)
        for seed in self._seed_filter.select_seeds(seeds, tracked, self._catalogue):
            if not self._tracker.track_seed(self._get_reference(seed.digest), seed):
                self._seed_filter.reject_seed(seed)

    def _process_sound(self, language: int, first_step: int, rows: Bytes) -> list[Finding]:
        self.buffer.add_sound(language, first_step, rows)
        now = StreamTime((first_step + len(rows) - 1) * STEP_SECONDS)
        self._sound_end = max(self._sound_end, now)
        has_started = now > self.buffer.sounds[language].times[0] + 2
        self._is_radio = is_radio = has_started and not self.buffer.has_picture_at(now)
        if is_radio:
            self._now = self._sound_end
        elif self._idle_plan.spacing_seconds > DECODE.tracking_spacing_seconds:
            self._collect_hints(language, rows, now)
        self._unsearched_steps[language] += len(rows)
        if self._unsearched_steps[language] >= DECODE.min_search_steps or self._is_flushed:
            return self._search_sound(language, now, is_radio=is_radio)
        self._update_plan()
        return []

    def _search_sound(self, language: int, now: StreamTime, *, is_radio: bool) -> list[Finding]:
        self.buffer.evict_expired(now)
        row_count = self._unsearched_steps.pop(language)
        # Live, the other pitches are tried in rotation: a tune lasts for several blocks.
        pitches = (1.0, next(self._other_pitches[language])) if self._live else PITCHES
        kinds: list[IndexKind] = ["jingle", "soundtrack"] if is_radio else ["jingle"]
        for kind in kinds:
            for pitch in pitches:
                for seed in self._find_sound_seeds(kind, language, row_count, pitch):
                    self._tracker.track_seed(self._get_reference(seed.digest), seed)
        due = [each for each in self._tracker.candidates if each.match.language == language]
        pictured = self._tracker.picture_candidates
        if is_radio:  # Without pictures to advance them, picture candidates would never end.
            return self._advance([*due, *pictured], now)
        # A verdict that waits for sound must not also wait for the next key frame.
        ended = [each for each in pictured if each.match.padded_end + EDGE_SECONDS < self._now]
        return self._advance(due, now) + (self._advance(ended, self._now) if ended else [])

    def _find_sound_seeds(
        self, kind: IndexKind, language: int, row_count: int, pitch: float
    ) -> list[SeedHit]:
        if not self._catalogue.indexes[kind]:
            return []
        return find_sound_seeds(self._catalogue, kind, self.buffer, language, row_count, pitch)

    def _collect_hints(self, language: int, rows: Bytes, now: StreamTime) -> None:
        if self._live and language == 0:
            self._hints.process_levels(now, unpack_levels_db(rows) > SILENT_DB)
        if not self._hints.covers_time(now):
            tracked = {each.digest for each in self._tracker.candidates}
            for seed in self._find_sound_seeds("soundtrack", language, len(rows), 1.0):
                if seed.digest not in tracked:
                    self._hints.process_seed(self._get_reference(seed.digest), seed, self.buffer)

    def _advance(self, due: Sequence[Candidate], now: StreamTime) -> list[Finding]:
        self.publisher.add_comparisons(self._tracker.advance_candidates(due, now, self._sound_end))
        findings: list[Finding] = []
        for each in due:
            is_on_air = each.is_confirmed and each.match.last_time > now - 1
            if is_on_air and each in self._tracker.candidates:
                findings += self.publisher.announce_match(each.match, self._tracker.matches)
        return findings + self._publish_verdicts()

    def _publish_verdicts(self) -> list[Finding]:
        findings = self.publisher.publish_verdicts(self._tracker.matches, self._now)
        self.publisher.evict_before(self.buffer.oldest_time)
        self._update_plan()
        return findings

    def _update_plan(self) -> None:
        tracked, explaining = self._tracker.picture_candidates, self._list_explaining_matches()
        ranges = [r for each in tracked for r in each.get_decode_ranges()]
        ranges += self._hints.list_ranges(self._now, explaining)
        needs_prompt_sound = self._live and (
            self._is_radio
            or bool(self._catalogue.indexes["jingle"])
            or any(each.is_confirmed and each.match.end < self._now + 0.5 for each in tracked)
        )
        plan = extend_plan(
            self._idle_plan,
            ranges,
            needs_prompt_sound=needs_prompt_sound,
            is_explained=bool(explaining),
        )
        if plan != self.plan:  # The decoder detects a change of plan by identity.
            self.plan = plan

    def _get_reference(self, digest: str) -> Reference:
        return self._catalogue.get_reference(self._catalogue.clip_indices[digest])

    def _get_clip_id(self, digest: str) -> str | None:
        return self._catalogue.get_clip_id(digest)

    def _round_to_frame(self, time: StreamTime) -> StreamTime:
        period, times = self.buffer.frame_seconds, self.buffer.pictures.times
        if period and self.buffer.has_picture_at(time):
            frame_time = StreamTime(times[max(int(times.searchsorted(time)) - 1, 0)])
            time = frame_time + round((time - frame_time) / period) * period
        return StreamTime(round(time, 3))


def _is_due(time: StreamTime, previous_time: StreamTime) -> bool:
    return abs(time - previous_time) >= DECODE.view_search_interval_seconds

"""Lint a watchlist for clips that overlap, are padded or have little contrast."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from monitor.airings import ClipOverlap, compare_clips, find_related_clips
from monitor.align import Catalogue, TimeMap
from monitor.errors import UserError
from monitor.symbols import STEP_SECONDS, ClipInfo, Fingerprint
from monitor.times import StreamTime
from monitor.watchlist.manifest import Manifest, open_catalogue

_MIN_PADDING_SECONDS = 1.0
_MIN_FAMILY_SIZE = 6
_MAX_REMOVED_CLIP_COUNT = 200
_MIN_SHARED_SECONDS, _MIN_SHARED_FRACTION = 3.0, 0.4


@dataclass(frozen=True, slots=True)
class LintMessage:
    kind: Literal["duplicate", "contained", "versions", "padding", "plain", "tracks"]
    clips: tuple[str, ...]
    message: str
    serious: bool = False
    """Airings may be missed, or credited to the wrong clip."""


class Linter:
    """Caches each comparison, so that an edit costs only the comparisons of its new clips."""

    def __init__(self) -> None:
        self._manifest: Manifest | None = None
        self._removed: dict[str, Fingerprint] = {}
        """Recently removed clips, since a new clip may be a re-encode of one."""
        self._compared: set[str] = set()
        self._pairs: dict[tuple[str, str], tuple[ClipOverlap, ClipOverlap]] = {}
        self._relations: list[tuple[str, str, bool]] = []

    def lint_watchlist(self, manifest: Manifest) -> list[LintMessage]:
        ids = defaultdict(list)
        for clip_id, clip in manifest.clips.items():
            ids[clip.digest].append(clip_id)
        self._retain_removed_clips(ids.keys())
        self._manifest, catalogue = manifest, open_catalogue(manifest, self._removed)
        self._compare_new_clips(catalogue)
        messages = [_describe_duplicates(same) for same in ids.values() if len(same) > 1]
        self._relations, versions = [], {}
        for pair, overlaps in self._pairs.items():
            short, long = (ids.get(digest, [digest])[0] for digest in pair)
            info = catalogue.get_clip_info(catalogue.clip_indices[pair[0]])
            for message in _lint_pair(short, long, *overlaps, info):
                self._relations.append((*pair, message.kind == "duplicate"))
                if not all(digest in ids for digest in pair):
                    continue
                if message.kind == "versions" and not message.serious:
                    versions[pair] = message
                else:
                    messages.append(message)
        for family in _find_families(versions):
            messages.append(_describe_family(sorted(ids[digest][0] for digest in family)))
            versions = {pair: each for pair, each in versions.items() if pair[0] not in family}
            known = {frozenset(relation[:2]) for relation in self._relations}
            pairs = combinations(sorted(family), 2)
            self._relations += ((*pair, False) for pair in pairs if frozenset(pair) not in known)
        messages += versions.values()
        for clip_id, clip in manifest.clips.items():
            messages += _lint_clip(clip_id, clip.info)
        return sorted(messages, key=lambda each: (not each.serious, each.clips))

    def list_relations(self) -> list[tuple[str, str, bool]]:
        """Return the last lint's related digests, and whether each pair is a duplicate."""
        return self._relations

    def _retain_removed_clips(self, digests: Collection[str]) -> None:
        previous = self._manifest.clips.values() if self._manifest else ()
        removed = [clip.digest for clip in previous if clip.digest not in digests]
        if removed and self._manifest:
            with suppress(OSError, UserError, ValueError):  # The cache may have been deleted.
                catalogue = open_catalogue(self._manifest)
                for digest in removed[-_MAX_REMOVED_CLIP_COUNT:]:
                    reference = catalogue.get_reference(catalogue.clip_indices[digest])
                    self._removed[digest] = deepcopy(reference.fingerprint)
        kept = [item for item in self._removed.items() if item[0] not in digests]
        self._removed = dict(kept[-_MAX_REMOVED_CLIP_COUNT:])

    def _compare_new_clips(self, catalogue: Catalogue) -> None:
        self._compared &= catalogue.clip_indices.keys()
        self._pairs = {key: pair for key, pair in self._pairs.items() if self._compared >= {*key}}
        for digest, index in catalogue.clip_indices.items():
            if digest not in self._compared:
                for other_index, time_maps in find_related_clips(catalogue, index).items():
                    self._compare_pair(catalogue, index, other_index, time_maps)
                self._compared.add(digest)

    def _compare_pair(
        self, catalogue: Catalogue, index: int, other_index: int, time_maps: list[TimeMap]
    ) -> None:
        short, long = catalogue.get_reference(other_index), catalogue.get_reference(index)
        inverse = [TimeMap(StreamTime(-time_map.origin)) for time_map in time_maps]
        short_key, long_key = ((c.fingerprint.info.body_seconds, c.id) for c in (short, long))
        if short_key > long_key:
            short, long, time_maps, inverse = long, short, inverse, time_maps
        if (short.digest, long.digest) not in self._pairs:
            self._pairs[short.digest, long.digest] = (
                compare_clips(short, long, time_maps),
                compare_clips(long, short, inverse),
            )


def _find_families(pairs: Iterable[tuple[str, str]]) -> list[set[str]]:
    """Return the connected groups of clips that are too large to describe pair by pair."""
    groups: dict[str, set[str]] = {}
    for pair in pairs:
        smaller, larger = sorted((groups.setdefault(each, {each}) for each in pair), key=len)
        if smaller is not larger:
            larger |= smaller
            groups |= dict.fromkeys(smaller, larger)
    distinct = {id(group): group for group in groups.values()}
    return [group for group in distinct.values() if len(group) >= _MIN_FAMILY_SIZE]


def _describe_family(ids: list[str]) -> LintMessage:
    message = (
        f"{len(ids)} clips are versions of one clip: {', '.join(ids)}. Register every other "
        "version that airs too."
    )
    return LintMessage("versions", tuple(ids), message)


def _describe_duplicates(ids: list[str]) -> LintMessage:
    message = (
        f"{' and '.join(ids)} are the same file. Every airing will be reported as {ids[0]}; "
        "keep one of them."
    )
    return LintMessage("duplicate", tuple(ids), message, serious=True)


def _lint_pair(
    short: str, long: str, in_long: ClipOverlap, in_short: ClipOverlap, info: ClipInfo
) -> Iterator[LintMessage]:
    pair, offset_seconds = (short, long), in_long.contained_at_seconds
    min_shared_seconds = max(_MIN_SHARED_SECONDS, _MIN_SHARED_FRACTION * info.body_seconds)
    if offset_seconds is not None and in_short.contained_at_seconds is not None:
        if in_long.has_subthreshold_difference or in_short.has_subthreshold_difference:
            message = (
                f"{short} and {long} differ too little to be told apart reliably. An airing of "
                "one may be credited to the other; register one of them, and count it for both."
            )
            yield LintMessage("versions", pair, message, serious=True)
        else:
            message = (
                f"{short} and {long} look and sound the same. Each airing will be credited to "
                "one or the other; keep one of them."
            )
            yield LintMessage("duplicate", pair, message, serious=True)
    elif offset_seconds is not None:
        message = (
            f"{short} is inside {long}, from {offset_seconds:.1f} s. When {long} airs whole, "
            f"only it is reported. If it is cut down to that part, {short} is reported instead; "
            f"remove {short} unless it airs on its own."
        )
        yield LintMessage("contained", pair, message)
    elif in_long.shared_seconds >= min_shared_seconds:
        message = (
            f"{short} and {long} are versions of one clip, and will be told apart ({short} "
            f"differs in {in_long.difference_text}). Register every other version that airs too."
        )
        yield LintMessage("versions", pair, message)


def _lint_clip(clip_id: str, info: ClipInfo) -> Iterator[LintMessage]:
    start, end = info.body[0] * STEP_SECONDS, info.body[1] * STEP_SECONDS
    if max(start, info.seconds - end) >= _MIN_PADDING_SECONDS:
        message = (
            f"{clip_id} is trimmed to {start:.2f} to {end:.2f} s of {info.seconds:.2f} s. The rest "
            "is bars, slate, countdown, black, silence or an end freeze, and counts only where it "
            "airs. If that is wrong, set 'in' and 'out'."
        )
        yield LintMessage("padding", (clip_id,), message)
    if info.tracks:
        tracks, alternatives = list(info.tracks), list(info.alternative_tracks)
        message = f"{clip_id} is compared by its sound tracks {tracks}."
        if alternatives:
            message += f" Tracks {alternatives} have other sound; set 'tracks' to those that air."
        yield LintMessage("tracks", (clip_id,), message, serious=bool(alternatives))
    seconds = info.distinctive_picture_seconds or info.distinctive_sound_seconds
    if info.has_picture and info.is_matched_by_sound:
        message = (
            f"{clip_id} has too plain a picture to recognise, so it will be found by its sound "
            "alone. A channel without sound will not report it."
        )
        yield LintMessage("plain", (clip_id,), message)
    elif seconds < (0.9 if info.has_picture else 1):
        content = "picture with enough contrast" if info.has_picture else "clear sound"
        message = (
            f"{clip_id} has only {seconds:.1f} s of {content}. Some airings may be missed; "
            "register a longer piece."
        )
        yield LintMessage("plain", (clip_id,), message, serious=True)

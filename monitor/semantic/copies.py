"""Finds copies of clips in video files, with the distances that `monitor match` reports."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from monitor.ingest import ColourPicture
from monitor.semantic import binary_codes
from monitor.semantic.binary_codes import QUERY_SPACING_SECONDS, Codes
from monitor.semantic.matching import References, find_matches
from monitor.semantic.shots import Shot
from monitor.semantic.signatures import Match, Method, Rgb, Signature
from monitor.semantic.strategy import MatchStrategy
from monitor.watchlist import Clip

THUMBNAIL_SIDE = 8

type IndexedClips = Mapping[str, tuple[Clip, Signature]]


class TagCopyFinder:
    """Reports the paper's mean SQFD. `limit` replaces the paper's."""

    def __init__(self, strategy: MatchStrategy, clips: IndexedClips, limit: float | None) -> None:
        method = strategy.method if limit is None else replace(strategy.method, limit=limit)
        self._strategy, self._references = strategy, _build_references(clips, method)

    def find_copies(self, query: Path) -> list[Match]:
        return find_matches(self._strategy.compute_query_signatures(query), self._references)


class CodeCopyFinder:
    """Reports the cosine distance at the exact frames. `limit` replaces the calibrated limits."""

    def __init__(self, strategy: MatchStrategy, clips: IndexedClips, limit: float | None) -> None:
        method = strategy.method if limit is None else _widen_limits(strategy.method, limit)
        self._strategy, self._references = strategy, _build_references(clips, method)
        self._clips, self._limit = clips, math.inf if limit is None else limit

    def find_copies(self, query: Path) -> Iterator[Match]:
        thumbnails: list[Rgb] = []

        def cut_query(pictures: Iterable[ColourPicture]) -> Iterator[Shot]:
            for shot in self._strategy.cut_query(pictures):
                thumbnails.append(_make_thumbnail(shot.key_frame))
                yield shot

        blocks = list(replace(self._strategy, cut_query=cut_query).compute_query_signatures(query))
        if not blocks:
            return
        codes = np.concatenate([block.rows for block in blocks])
        for match in find_matches(blocks, self._references):
            refined = min(match.distance, self._measure_exact_distance(match, thumbnails, codes))
            if (distance := binary_codes.convert_to_cosine_distance(refined)) < self._limit:
                yield replace(match, distance=distance)

    def _measure_exact_distance(self, match: Match, thumbnails: list[Rgb], codes: Codes) -> float:
        """The search pairs key frames up to 0.25 s apart. Pair each with its own frame instead."""
        nearest: dict[int, tuple[float, Rgb]] = {}
        clip, _ = self._clips[match.clip]
        for picture in replace(self._strategy, spacing_seconds=0).read_clip(clip):
            index = round((picture.time + match.start - match.clip_start) / QUERY_SPACING_SECONDS)
            if match.start <= index * QUERY_SPACING_SECONDS < match.end:
                error = cv2.norm(_make_thumbnail(picture.rgb), thumbnails[index])
                if index not in nearest or error < nearest[index][0]:
                    nearest[index] = error, picture.rgb
        clip_codes = self._strategy.describe_frames(rgb for _, rgb in nearest.values())
        distances = binary_codes.build_metric(clip_codes)(codes[list(nearest)]).diagonal()
        usable = self._strategy.method.mark_usable(clip_codes)
        return float(distances[usable].mean()) if usable.any() else math.inf


def _build_references(clips: IndexedClips, method: Method) -> References:
    return References({name: signature for name, (_, signature) in clips.items()}, method)


def _widen_limits(method: Method, cosine_limit: float) -> Method:
    """Never search with less than the calibrated limits: refinement lowers a distance later."""
    limit, calibrated = (
        binary_codes.convert_from_cosine_distance(cosine_limit),
        method.compute_limit,
    )
    return replace(
        method,
        limit=max(limit, method.limit),
        compute_limit=calibrated and (lambda rows: max(limit, calibrated(rows))),
    )


def _make_thumbnail(rgb: Rgb) -> Rgb:
    size = (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    return np.asarray(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), np.uint8)

"""Selects the models, and computes the tags and signatures of videos."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from monitor.config import DEFAULT_TAG_MODEL
from monitor.errors import UserError
from monitor.ingest import read_colour_pictures
from monitor.semantic import binary_codes
from monitor.semantic.binary_codes import CLIP_SPACING_SECONDS, QUERY_SPACING_SECONDS
from monitor.semantic.folksonomy import Folksonomy
from monitor.semantic.settings import IMAGE_MODEL, SIFT, SemanticSettings, require_neural_extra
from monitor.semantic.shots import Shot, find_shots
from monitor.semantic.signatures import (
    Floats,
    Method,
    ProgressTracker,
    Rgb,
    Rows,
    Signature,
    Tagger,
)
from monitor.semantic.strategy import MatchStrategy, sample_key_frames
from monitor.semantic.tags import FolksonomyTagger
from monitor.semantic.vocabulary import DEFAULT_VOCABULARY, read_vocabulary
from monitor.watchlist import Clip

if TYPE_CHECKING:
    from monitor.semantic.dinov2 import Dinov2Encoder
    from monitor.semantic.siglip import SiglipModel

PAPER_LIMIT = 0.4
TAG_THRESHOLD = 0.1
VOCABULARY_MATCH_THRESHOLD = 0.01  # As the paper found, wrong tags help to find copies.
# Without an explicit threshold, a folksonomy's tag needs this many of the nearest photos.
MIN_VOTE_COUNT = 5
# The sampling error of the folksonomy's mean reduces all distances by this ÷ the photo count.
AVERAGE_ERROR = 4.0
MAX_CLIP_TAGS = 5


class VideoSummary(NamedTuple):
    tags: dict[str, float]
    category: str | None


class SemanticSearch:
    """`by_codes` is the default strategy, and `by_tags` the paper's.

    Without a folksonomy they need different models, so each is loaded on its first use.
    `problems` has a message for each skipped photo and for a fallback to SIFT.
    """

    def __init__(self, settings: SemanticSettings, track: ProgressTracker) -> None:
        self._settings, self._track = settings, track
        self.problems: list[str] = []
        self.folksonomy = (
            self._open_folksonomy(settings.folksonomy) if settings.folksonomy else None
        )

    @cached_property
    def image_text_model(self) -> SiglipModel:
        from monitor.semantic.model_files import ModelFiles
        from monitor.semantic.siglip import SiglipModel

        name = self._settings.model or DEFAULT_TAG_MODEL
        return SiglipModel(ModelFiles(name, self._settings.cache))

    @cached_property
    def tagger(self) -> Tagger:
        return self.build_tagger(self._settings.tag_threshold)

    def build_tagger(self, threshold: float | None) -> Tagger:
        settings = self._settings
        min_vote_count = MIN_VOTE_COUNT if threshold is None else 1
        threshold = TAG_THRESHOLD if threshold is None else threshold
        if self.folksonomy:
            tags = [photo.tags for photo in self.folksonomy.photos]
            return FolksonomyTagger(tags, threshold, min_vote_count)
        from monitor.semantic.zero_shot import VocabularyTagger

        vocabulary = read_vocabulary(settings.vocabulary or DEFAULT_VOCABULARY)
        model = self.image_text_model
        cache = settings.cache / model.identity
        return VocabularyTagger(model, vocabulary, threshold, cache, self._track)

    @cached_property
    def by_tags(self) -> MatchStrategy:
        tagger = self.tagger
        describe: Callable[[Iterable[Rgb]], Rows]
        if self.folksonomy:
            cache, describe = self.folksonomy.cache, self.folksonomy.find_neighbours
        else:
            model = self.image_text_model
            cache = self._settings.cache / model.identity
            describe = partial(_encode_frames, model.encode_image, model.dimension_count)
            if self._settings.tag_threshold is None:
                tagger = self.build_tagger(VOCABULARY_MATCH_THRESHOLD)
        method = Method(tagger.build_metric, PAPER_LIMIT)
        return MatchStrategy(cache / "shots", find_shots, find_shots, 0, describe, method)

    @cached_property
    def by_codes(self) -> MatchStrategy:
        if folksonomy := self.folksonomy:
            shrink = 1 - AVERAGE_ERROR / len(folksonomy.photos)
            limits = folksonomy.encoder.limit * shrink, folksonomy.encoder.still_limit * shrink
            return _build_code_strategy(folksonomy.cache, folksonomy.compute_codes, limits)
        encoder = self._load_image_encoder()
        rotation = binary_codes.make_rotation(encoder.dimension_count)

        def compute_codes(frames: Iterable[Rgb]) -> Rows:
            vectors = _encode_frames(encoder.encode, encoder.dimension_count, frames)
            return binary_codes.compute_codes(vectors, rotation)

        cache = self._settings.cache / encoder.identity
        return _build_code_strategy(cache, compute_codes, encoder.plain_limits)

    def annotate_video(self, video: Path) -> Iterator[tuple[Shot, dict[str, float]]]:
        for shot in find_shots(read_colour_pictures(video)):
            [tags] = self.tagger.compute_tags(self.by_tags.describe_frames([shot.key_frame]))
            yield shot, tags

    def summarise_shots(self, shots: Signature) -> VideoSummary:
        """The tags with the most weight over the video's length, and its category."""
        totals: Counter[str] = Counter()
        lengths = np.diff(shots.times, append=shots.end).tolist()
        for seconds, tags in zip(lengths, self.tagger.compute_tags(shots.rows), strict=True):
            totals.update({tag: weight * seconds for tag, weight in tags.items()})
        heaviest = totals.most_common(MAX_CLIP_TAGS)
        total = sum(weight for _, weight in heaviest)
        weights = {tag: round(weight / total, 4) for tag, weight in heaviest if weight}
        return VideoSummary(weights, self.tagger.compute_category(shots.rows))

    def tag_clip(self, clip: Clip) -> tuple[str, ...]:
        return tuple(self.summarise_shots(self.by_tags.load_clip_signature(clip)).tags)

    def _open_folksonomy(self, directory: Path) -> Folksonomy:
        settings, encoder = self._settings, None
        if settings.model != SIFT:
            try:
                encoder = self._load_image_encoder()
            except UserError as error:
                if settings.model:
                    raise
                self.problems.append(f"using SIFT, whose tags are less accurate: {error}")
        folksonomy = Folksonomy(directory, settings.cache, encoder, self._track)
        self.problems += (f"skipped {problem}" for problem in folksonomy.problems)
        return folksonomy

    def _load_image_encoder(self) -> Dinov2Encoder:
        require_neural_extra("A pretrained model")
        from monitor.semantic.dinov2 import Dinov2Encoder
        from monitor.semantic.model_files import ModelFiles

        return Dinov2Encoder(ModelFiles(self._settings.model or IMAGE_MODEL, self._settings.cache))


def _encode_frames(encode: Callable[[Rgb], Floats], width: int, frames: Iterable[Rgb]) -> Floats:
    return np.array([encode(rgb) for rgb in frames], np.float32).reshape(-1, width)


def _build_code_strategy(
    cache: Path, compute_codes: Callable[[Iterable[Rgb]], Rows], limits: tuple[float, float]
) -> MatchStrategy:
    return MatchStrategy(
        cache / "traits",
        partial(sample_key_frames, CLIP_SPACING_SECONDS),
        partial(sample_key_frames, QUERY_SPACING_SECONDS),
        CLIP_SPACING_SECONDS,
        compute_codes,
        binary_codes.build_method(*limits),
    )

"""Tags and categories from the similarity of a picture to each term of a vocabulary."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from monitor.semantic import sqfd
from monitor.semantic.cache import Arrays, load_or_compute
from monitor.semantic.siglip import SiglipModel
from monitor.semantic.signatures import Floats, Metric, ProgressTracker
from monitor.semantic.vocabulary import Vocabulary

TAG_PROMPT, CATEGORY_PROMPT = "a photo of {}", "an advertisement for {}"
# A term's relevance is its softmax share among this many best terms, at this temperature.
CANDIDATE_COUNT, TEMPERATURE = 10, 3.0
# Each candidate counts as at least this, so a term below it has a relevance under 0.1.
MIN_LOGIT = -10.5


class VocabularyTagger:
    """A shot is a row that `model.encode_image` returned."""

    def __init__(
        self,
        model: SiglipModel,
        vocabulary: Vocabulary,
        threshold: float,
        cache: Path,
        track: ProgressTracker,
    ) -> None:
        self._model, self._threshold, self._cache, self._track = model, threshold, cache, track
        self._terms = list(vocabulary)
        self._categories = {term: name for term, name in vocabulary.items() if name}
        self._term_vectors = self._load_text_vectors(TAG_PROMPT, self._terms)

    def compute_tags(self, embeddings: Floats) -> list[dict[str, float]]:
        return sqfd.list_tags(self._compute_signatures(embeddings), self._terms)

    def compute_category(self, embeddings: Floats) -> str | None:
        """The heaviest category. Shots weigh equally, because a product may appear briefly."""
        if not self._categories:
            return None
        logits = self._compute_logits(embeddings, self._category_vectors)
        supported = logits[logits.max(axis=1) > MIN_LOGIT]
        if not len(supported):
            return None
        names, indices = np.unique(list(self._categories.values()), return_inverse=True)
        return str(names[np.bincount(indices, softmax(supported, axis=1).sum(axis=0)).argmax()])

    def build_metric(self, references: Floats) -> Metric:
        """The ground similarity is the terms' correlation in the model, not co-occurrence."""
        vectors = self._term_vectors
        centred = vectors - vectors.sum(axis=0) / (len(vectors) + 1)  # Nonzero for one term too.
        centred /= np.linalg.norm(centred, axis=1, keepdims=True)
        return sqfd.build_metric(self._compute_signatures, centred @ centred.T, references)

    @cached_property
    def _category_vectors(self) -> Floats:
        return self._load_text_vectors(CATEGORY_PROMPT, list(self._categories))

    def _compute_logits(self, embeddings: Floats, text_vectors: Floats) -> Floats:
        logits = self._model.compute_logits(embeddings @ text_vectors.T)
        return np.where(embeddings.any(axis=1, keepdims=True), logits, -np.inf)

    def _compute_signatures(self, embeddings: Floats) -> csr_array:
        logits = self._compute_logits(embeddings, self._term_vectors).astype(np.float64)
        odds = np.exp((logits - MIN_LOGIT) / TEMPERATURE)
        best = np.sort(odds, axis=1)[:, -CANDIDATE_COUNT:]
        totals = CANDIDATE_COUNT + np.maximum(best - 1, 0).sum(axis=1, keepdims=True)
        relevance = np.where(odds >= best[:, :1], odds / totals, 0)
        return sqfd.normalise_relevance(csr_array(relevance), self._threshold)

    def _load_text_vectors(self, prompt: str, terms: Sequence[str]) -> Floats:
        texts = [prompt.format(term) for term in terms]

        def encode_texts() -> Arrays:
            tracked = self._track(texts, "Encoding the vocabulary")
            return {"vectors": np.array([self._model.encode_text(text) for text in tracked])}

        key = hashlib.sha256("\n".join(texts).encode()).hexdigest()[:32]
        return load_or_compute(self._cache / f"terms-{key}.npz", encode_texts)["vectors"]

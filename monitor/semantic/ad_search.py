"""Ranks the catalogue and the watchlist by their similarity to a phrase."""

import heapq
import math
from collections.abc import Mapping
from itertools import batched
from pathlib import Path

import numpy as np

from monitor.catalogue import AdCatalogue, EntryFilter
from monitor.semantic.ad_embeddings import Embedding, parse_embeddings
from monitor.semantic.ad_store import AdHit, AdSearchResult, open_clip_store
from monitor.semantic.siglip import SiglipModel
from monitor.semantic.signatures import Floats
from monitor.semantic.zero_shot import TAG_PROMPT, TEMPERATURE

MIN_HIT_LOGIT = -7.5


def rank_ads(
    state_dir: Path, digests: Mapping[str, str], model: SiglipModel, words: str, limit: int
) -> AdSearchResult:
    query = model.encode_text(TAG_PROMPT.format(words))
    with AdCatalogue(state_dir) as catalogue, open_clip_store(state_dir) as store:
        stored = catalogue.list_embeddings()
        entries = parse_embeddings(model, stored)
        clips = parse_embeddings(model, store.list_embeddings())
        scores = _score_ads(model, entries, query)
        hits = [
            AdHit("catalogue", each.id, scores[each.id], (*each.tags,), each.suggested_category)
            for each in catalogue.list_entries(EntryFilter(ids=scores.keys()))
        ]
        scores = _score_ads(model, clips, query)
        hits += (
            AdHit("watchlist", clip_id, scores[digest], *store.read_tags(digest))
            for clip_id, digest in digests.items()
            if digest in scores
        )
        stale_filter = EntryFilter(ids=dict(stored).keys() - entries.keys())
        pending_count = len(catalogue.list_unannotated(-1)) + catalogue.count_entries(stale_filter)
    pending_count += sum(digest not in clips for digest in digests.values())
    return AdSearchResult(heapq.nlargest(limit, hits, key=lambda hit: hit.score), pending_count)


def _score_ads(model: SiglipModel, ads: Mapping[str, Embedding], query: Floats) -> dict[str, float]:
    """Each matching ad's score by its best shot: 0 at `MIN_HIT_LOGIT`, and rising toward 1."""
    scores = {}
    for keys in batched((key for key in ads if len(ads[key])), 32, strict=False):
        shots = np.concatenate([ads[key] for key in keys], dtype=np.float32)
        logits = model.compute_logits(shots @ query / np.sqrt(np.vecdot(shots, shots)))
        offsets = np.cumsum([0, *(len(ads[key]) for key in keys[:-1])])
        for key, logit in zip(keys, np.maximum.reduceat(logits, offsets).tolist(), strict=True):
            if logit > MIN_HIT_LOGIT:
                scores[key] = round(1 - math.exp((MIN_HIT_LOGIT - logit) / TEMPERATURE), 3)
    return scores

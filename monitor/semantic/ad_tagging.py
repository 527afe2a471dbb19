"""Tags each discovered ad and each registered clip once, and suggests labels."""

from collections.abc import Iterable, Mapping
from itertools import batched
from pathlib import Path

import numpy as np

from monitor.catalogue import AdCatalogue, Entry, EntryFilter
from monitor.errors import UserError
from monitor.semantic.ad_embeddings import (
    Embedding,
    normalise_vectors,
    parse_embeddings,
    serialize_embedding,
)
from monitor.semantic.ad_store import ClipTagStore, open_clip_store
from monitor.semantic.folksonomy import read_photo
from monitor.semantic.search import SemanticSearch
from monitor.semantic.shots import Shot
from monitor.semantic.signatures import Floats, ProgressTracker, Signature
from monitor.watchlist import Clip, Registry

# Added to a cosine. Style and colour otherwise outweigh the product between different ads.
SAME_CATEGORY_BONUS = 0.1


def tag_pending_ads(
    state_dir: Path, clips: Registry, search: SemanticSearch, track: ProgressTracker
) -> list[str]:
    """Each result is stored at once, so an interrupted run resumes. Return the warnings."""
    model, warnings = search.image_text_model, []
    with AdCatalogue(state_dir, writable=True) as catalogue, open_clip_store(state_dir) as store:

        def tag_entries(entries: Iterable[Entry]) -> None:
            for entry in entries:
                shots = _read_entry_shots(entry, search)
                tags, category = search.summarise_shots(shots)
                embedding = serialize_embedding(model, shots.rows)
                catalogue.annotate_entry(
                    entry.id, tags=tags, category=category, labels={}, embedding=embedding
                )

        stored = catalogue.list_embeddings()
        stale_ids = dict(stored).keys() - parse_embeddings(model, stored).keys()
        stale_entries = catalogue.list_entries(EntryFilter(ids=stale_ids))
        tag_entries(track(catalogue.list_unannotated(-1) + stale_entries, "Tagging the catalogue"))
        tagged = parse_embeddings(model, store.list_embeddings())
        pending = {digest: clip for clip, digest in clips.values() if digest not in tagged}
        for digest, clip in track(list(pending.items()), "Tagging the watchlist"):
            try:
                shots = search.by_tags.compute_clip_signature(clip)
            except UserError as error:
                warnings.append(f"not tagged: {error}")
                continue
            tags, category = search.summarise_shots(shots)
            store.write_clip(digest, tuple(tags), category, serialize_embedding(model, shots.rows))
            tag_entries(catalogue.list_unannotated(-1))  # A long watchlist must not delay them.
        _suggest_labels(catalogue, store, clips, search)
    return warnings


def _read_entry_shots(entry: Entry, search: SemanticSearch) -> Signature:
    """The shots of the playable copy, or else the entry's one picture."""
    strategy = search.by_tags
    if copy := entry.copy:
        try:
            clip = Clip(entry.id, copy.path, trim_in=copy.start, trim_out=copy.end)
            return strategy.compute_clip_signature(clip)
        except UserError:
            pass  # The quota can evict the copy at any time.
    pixels = read_photo(entry.picture) if entry.picture else "no picture"
    return strategy.compute_signature([] if isinstance(pixels, str) else [Shot(0, 1, pixels)])


def _suggest_labels(
    catalogue: AdCatalogue, store: ClipTagStore, clips: Registry, search: SemanticSearch
) -> None:
    """Give each entry the current labels of the clip most similar to it in mean embedding."""
    model = search.image_text_model
    clip_means = _compute_means(parse_embeddings(model, store.list_embeddings()))
    entry_means = _compute_means(parse_embeddings(model, catalogue.list_embeddings()))
    candidates = [each for each in clips.values() if each.digest in clip_means]
    matrix = np.array([clip_means[each.digest] for each in candidates])
    categories = np.array([store.read_tags(each.digest)[1] or "" for each in candidates])
    entries = catalogue.list_entries(EntryFilter(ids=entry_means.keys()))
    for batch in batched(entries, 256, strict=False):
        suggestions: list[Mapping[str, str]] = [{}] * len(batch)
        if candidates:
            similarity = np.array([entry_means[entry.id] for entry in batch]) @ matrix.T
            for row, entry in zip(similarity, batch, strict=True):
                if entry.suggested_category:
                    row += SAME_CATEGORY_BONUS * (categories == entry.suggested_category)
            suggestions = [candidates[index].clip.labels for index in similarity.argmax(axis=1)]
        for entry, labels in zip(batch, suggestions, strict=True):
            # An entry without tags may await tagging after a split, which a write would cancel.
            if entry.tags and labels != entry.suggested_labels:
                category = entry.suggested_category
                catalogue.annotate_entry(
                    entry.id, tags=entry.tags, category=category, labels=labels
                )


def _compute_means(embeddings: Mapping[str, Embedding]) -> dict[str, Floats]:
    return {
        key: normalise_vectors(normalise_vectors(shots).sum(axis=0))
        for key, shots in embeddings.items()
        if len(shots)
    }

"""Measure tag precision on held-out photos, and the categories of the corpus's product ads."""

from collections.abc import Callable, Set
from pathlib import Path

import numpy as np

from benchmarks.markdown import print_table
from benchmarks.semantic_footage import load_semantic_search, parse_arguments
from monitor.semantic.cache import load_or_compute
from monitor.semantic.folksonomy import NEIGHBOUR_COUNT, read_photo
from monitor.semantic.loader import skip_progress
from monitor.semantic.photos import list_photos
from monitor.semantic.search import MIN_VOTE_COUNT, TAG_THRESHOLD, SemanticSearch
from monitor.semantic.tags import FolksonomyTagger
from monitor.semantic.zero_shot import VocabularyTagger
from monitor.watchlist import Clip

HELD_OUT_EVERY = 9
CATEGORY_LABELS = Path(__file__).with_name("semantic_categories.tsv")

type TaggedPhotos = list[tuple[dict[str, float], Set[str]]]  # Our tags, and the expected ones.


def prepare_photo_tagger(search: SemanticSearch, corpus: Path) -> Callable[..., TaggedPhotos]:
    """Return a function that tags the held-out photos at a threshold, with the photos' terms."""
    folksonomy = search.folksonomy
    photos = folksonomy.photos if folksonomy else list_photos(corpus / "folksonomy")
    tags = np.array([photo.tags for photo in photos])
    held_out = np.arange(len(photos)) % HELD_OUT_EVERY == 0
    if folksonomy:
        similarity = folksonomy.embeddings[held_out] @ folksonomy.embeddings[~held_out].T
        rows = np.argpartition(-similarity, NEIGHBOUR_COUNT)[:, :NEIGHBOUR_COUNT]
    else:
        frames = (read_photo(photo.file) for photo in photos[::HELD_OUT_EVERY])
        describe, cache = search.by_tags.describe_frames, search.by_tags.cache
        rows = load_or_compute(cache / "photos.npz", lambda: {"rows": describe(frames)})["rows"]

    def tag_photos(threshold: float, min_vote_count: int = 1) -> TaggedPhotos:
        if folksonomy:
            tagger = FolksonomyTagger(tags[~held_out], threshold, min_vote_count)
        else:
            terms = dict.fromkeys(sorted(set().union(*tags)))
            model = search.image_text_model
            tagger = VocabularyTagger(model, terms, threshold, cache, skip_progress)
        return list(zip(tagger.compute_tags(rows), tags[held_out], strict=True))

    return tag_photos


def measure_precision(photos: TaggedPhotos) -> dict[str, float]:
    """`Precision` is the mean over the photos that get any tag, as in the paper."""
    given = np.array([len(tags) for tags, _ in photos])
    correct = np.array([len(expected & tags.keys()) for tags, expected in photos])
    return {
        "Precision": float(np.mean(correct[given > 0] / given[given > 0])) if given.any() else 0.0,
        "Pooled precision": correct.sum() / max(1, given.sum()),
        "Tags a photo": given.mean(),
        "Untagged": np.mean(given == 0),
    }


def print_categories(search: SemanticSearch, corpus: Path) -> None:
    lines = CATEGORY_LABELS.read_text().splitlines()
    labels = dict(line.split("\t") for line in lines if not line.startswith("#"))
    errors = []
    for name, expected in labels.items():
        shots = search.by_tags.load_clip_signature(Clip(name, corpus / "spots" / f"{name}.mp4"))
        if (category := search.summarise_shots(shots).category) != expected:
            errors.append({"Ad": name, "Expected": expected, "Category": category})
    print(f"\n{len(labels) - len(errors)} of {len(labels)} categories are right\n")
    print_table(errors)


def main() -> None:
    arguments = parse_arguments(__doc__).parse_args()
    corpus, work, rows = arguments.corpus, arguments.work, []
    for source in arguments.sources:
        tag_photos = prepare_photo_tagger(load_semantic_search(corpus, work, source), corpus)
        for vote_count in (1,) if source == "default" else (1, MIN_VOTE_COUNT):
            figures = measure_precision(tag_photos(TAG_THRESHOLD, vote_count))
            rounded = {name: round(float(value), 3) for name, value in figures.items()}
            rows.append({"Source": source, "Votes": vote_count} | rounded)
    print_table(rows)
    if "default" in arguments.sources:
        print_categories(load_semantic_search(corpus, work, "default"), corpus)


if __name__ == "__main__":
    main()

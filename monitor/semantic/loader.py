"""Imports the modules that need an optional dependency, after checking that it is installed."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from monitor.semantic.ad_store import AdSearchResult
from monitor.semantic.settings import SemanticSettings, require_extra
from monitor.semantic.signatures import ProgressTracker
from monitor.watchlist import Registry, get_user_cache_directory

if TYPE_CHECKING:
    from monitor.semantic.search import SemanticSearch


def skip_progress[T](items: Sequence[T], description: str) -> Sequence[T]:
    return items


def get_semantic_cache() -> Path:
    return get_user_cache_directory() / "semantic"


def open_semantic_search(
    settings: SemanticSettings, track: ProgressTracker = skip_progress
) -> SemanticSearch:
    """Index the folksonomy, if there is one and the cache does not have it already."""
    require_extra(settings.folksonomy, settings.model)
    import cv2

    from monitor.semantic.search import SemanticSearch

    cv2.setNumThreads(0)  # Thread overhead exceeds the gain on pictures this small.
    return SemanticSearch(settings, track)


def tag_ads(
    state_dir: Path, clips: Registry, model: str, track: ProgressTracker = skip_progress
) -> list[str]:
    """Tag the catalogue's entries and the `clips` that have no tags. Return the warnings."""
    search = open_semantic_search(SemanticSettings(get_semantic_cache(), model=model), track)
    from monitor.semantic.ad_tagging import tag_pending_ads

    return tag_pending_ads(state_dir, clips, search, track)


def find_ads(
    state_dir: Path, digests: dict[str, str], model: str, words: str, limit: int
) -> AdSearchResult:
    """Search the tagged entries and clips. `digests` has each clip's digest by its id."""
    search = _open_resident_search(SemanticSettings(get_semantic_cache(), model=model))
    from monitor.semantic.ad_search import rank_ads

    return rank_ads(state_dir, digests, search.image_text_model, words, limit)


_open_resident_search = cache(open_semantic_search)  # Keeps the text encoder between queries.

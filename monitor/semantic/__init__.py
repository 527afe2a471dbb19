"""Video tagging and content-based copy detection. Optional dependencies load on first use."""

from monitor.semantic.ad_store import AdHit, AdSearchResult, get_store_path, validate_query
from monitor.semantic.loader import find_ads, get_semantic_cache, open_semantic_search, tag_ads
from monitor.semantic.matching import References, find_matches
from monitor.semantic.messages import ClipTags, ErrorReport, SimilarityHit
from monitor.semantic.settings import SemanticSettings, require_extra, require_neural_extra
from monitor.semantic.sidecar import Sidecar

__all__ = [
    "AdHit",
    "AdSearchResult",
    "ClipTags",
    "ErrorReport",
    "References",
    "SemanticSettings",
    "Sidecar",
    "SimilarityHit",
    "find_ads",
    "find_matches",
    "get_semantic_cache",
    "get_store_path",
    "open_semantic_search",
    "require_extra",
    "require_neural_extra",
    "tag_ads",
    "validate_query",
]

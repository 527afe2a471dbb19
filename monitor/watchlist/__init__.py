"""The registered clips: listing, fingerprinting, caching and linting."""

from monitor.watchlist.alphabets import DEFAULT_ALPHABET, read_alphabet
from monitor.watchlist.clips import Clip, ClipError
from monitor.watchlist.detail_file import read_detail_still, record_detail
from monitor.watchlist.digests import compute_file_digest
from monitor.watchlist.fingerprint_cache import FingerprintCache, get_user_cache_directory
from monitor.watchlist.lint import Linter, LintMessage
from monitor.watchlist.listing import (
    Listing,
    list_clips,
    list_directory_clips,
    list_entries,
    list_media_files,
)
from monitor.watchlist.manifest import IndexedClip, Manifest, open_catalogue
from monitor.watchlist.registry import Registry, build_registry, read_registry, write_registry
from monitor.watchlist.segments import write_atomically
from monitor.watchlist.stored_masters import (
    get_masters_directory,
    has_stored_master,
    remove_master,
    store_master,
)

__all__ = [
    "DEFAULT_ALPHABET",
    "Clip",
    "ClipError",
    "FingerprintCache",
    "IndexedClip",
    "LintMessage",
    "Linter",
    "Listing",
    "Manifest",
    "Registry",
    "build_registry",
    "compute_file_digest",
    "get_masters_directory",
    "get_user_cache_directory",
    "has_stored_master",
    "list_clips",
    "list_directory_clips",
    "list_entries",
    "list_media_files",
    "open_catalogue",
    "read_alphabet",
    "read_detail_still",
    "read_registry",
    "record_detail",
    "remove_master",
    "store_master",
    "write_atomically",
    "write_registry",
]

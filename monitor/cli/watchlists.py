"""The watchlist of a command that reads recordings. It is slow to import."""

from pathlib import Path

from monitor import watchlist
from monitor.cli.options import DEFAULT_CONFIG
from monitor.cli.progress import print_warning, show_progress
from monitor.config import Config, load_config
from monitor.errors import UserError
from monitor.watchlist import Clip, ClipError, FingerprintCache, Manifest


def load_watchlist(config: Path | None, clips: Path | None) -> Manifest:
    """Index the directory `clips`, or the watchlist of `config`. Warn of each unusable clip."""
    if config and clips:
        raise UserError("give either --config or --clips, not both")
    if clips:
        settings, (entries, errors) = None, watchlist.list_directory_clips(clips)
    else:
        settings = load_config(config or DEFAULT_CONFIG, credentials=False)
        entries, errors = watchlist.list_clips(settings.watchlist, settings.state_dir)
    manifest, errors = index_clips(entries, errors, settings)
    for error in errors:
        print_warning(f"skipped {error}")
    if not manifest.clips:
        print_warning("there is no usable clip to look for")
    return manifest


def index_clips(
    clips: list[Clip], errors: list[ClipError], settings: Config | None
) -> tuple[Manifest, list[ClipError]]:
    """With `settings`, ids go to the same files as in its daemon."""
    registry = watchlist.read_registry(settings.state_dir) if settings else {}
    alphabet = settings.alphabet if settings else None
    with show_progress("Reading clips") as show:
        fractions = (done / len(clips) for done in range(1, len(clips) + 1))
        cache = FingerprintCache(watchlist.get_user_cache_directory(), alphabet)
        manifest, index_errors = cache.index_clips(
            clips, lambda: show(next(fractions, 1.0)), registry
        )
    return manifest, [*errors, *index_errors]

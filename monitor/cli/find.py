"""`monitor find`"""

from dataclasses import asdict
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, ConfigFile
from monitor.cli.progress import print_warning, track_progress
from monitor.errors import UserError
from monitor.tables import Format, write_rows

COLUMNS = ("source", "id", "score", "category", "tags")


def find(
    words: Annotated[list[str], typer.Argument(metavar="WORDS...")],
    config: ConfigFile = DEFAULT_CONFIG,
    limit: Annotated[int, typer.Option(ge=1, metavar="N", description="The most rows.")] = 50,
    format: Format = Format.TABLE,
) -> None:
    """Search the catalogue and the watchlist by what their pictures show."""
    from monitor import semantic
    from monitor.cli.watchlists import load_watchlist
    from monitor.config import load_config
    from monitor.watchlist import build_registry

    query = " ".join(words)
    semantic.validate_query(query)
    semantic.require_neural_extra("Search in words")
    settings = load_config(config, credentials=False)
    if not (model := settings.tag_model):
        raise UserError(f"{config}: search in words is disabled by 'tag_model: off'")
    manifest = load_watchlist(config, None)
    clips = build_registry(each for each in manifest.clips.values() if each.has_picture)
    digests = {clip.id: digest for clip, digest in clips.values()}
    result = semantic.find_ads(settings.state_dir, digests, model, query, limit)
    if result.pending_count:
        for warning in semantic.tag_ads(settings.state_dir, clips, model, track_progress):
            print_warning(warning)
        result = semantic.find_ads(settings.state_dir, digests, model, query, limit)
    write_rows(map(asdict, result.hits), COLUMNS, format)

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import semantic_options
from monitor.cli.progress import print_warning, track_progress
from monitor.cli.semantic_options import FolksonomyDirectory, Model, TagThreshold, VocabularyFile
from monitor.errors import UserError
from monitor.tables import Format, Row

COLUMNS = ("query", "clip", "start", "end", "clip_start", "distance")


def match(
    queries: Annotated[list[Path], typer.Argument(metavar="QUERY...")],
    clips: Annotated[Path, typer.Option(metavar="DIR", description="The videos to look for.")],
    folksonomy: FolksonomyDirectory = None,
    format: Format = Format.TABLE,
    model: Model = None,
    limit: Annotated[
        float | None, typer.Option(ge=0, le=1, description="Replace the calibrated distance limit.")
    ] = None,
    by_tags: Annotated[
        bool, typer.Option("--by-tags", description="Compare shots by tags, as the paper does.")
    ] = False,
    tag_threshold: TagThreshold = None,
    vocabulary: VocabularyFile = None,
) -> None:
    """Find copies of clips by what they show, even mirrored, rotated or zoomed."""
    from monitor.semantic import SemanticSettings, get_semantic_cache
    from monitor.watchlist import list_directory_clips

    if tag_threshold is not None and not by_tags:
        raise UserError("--tag-threshold has no effect without --by-tags")
    if vocabulary and not by_tags:
        raise UserError("--vocabulary has no effect without --by-tags")
    settings = SemanticSettings(get_semantic_cache(), folksonomy, model, vocabulary, tag_threshold)
    listed, problems = list_directory_clips(clips)
    search = semantic_options.load_semantic_search(queries, settings)
    from monitor.semantic.copies import CodeCopyFinder, TagCopyFinder

    strategy = search.by_tags if by_tags else search.by_codes
    for problem in problems:
        print_warning(f"skipped {problem}")
    indexed = {}
    for clip in track_progress(listed, "Reading the clips"):
        try:
            if clip.id in indexed:
                raise UserError(f"{clip.file}: another file already has the id {clip.id!r}")
            indexed[clip.id] = clip, strategy.index_clip(clip)
        except UserError as error:
            print_warning(f"skipped {error}")
    if not indexed:
        raise UserError(f"{clips}: it holds no video that can be matched")
    finder = (TagCopyFinder if by_tags else CodeCopyFinder)(strategy, indexed, limit)

    def list_copies(query: Path) -> Iterator[Row]:
        for copy in finder.find_copies(query):
            figures = {name: round(getattr(copy, name), 3) for name in COLUMNS[2:]}
            yield {"query": str(query), "clip": copy.clip, **figures}

    raise typer.Exit(semantic_options.write_video_rows(queries, list_copies, COLUMNS, format))

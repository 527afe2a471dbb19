from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import semantic_options
from monitor.cli.progress import print_warning
from monitor.cli.semantic_options import FolksonomyDirectory, Model, TagThreshold, VocabularyFile
from monitor.errors import UserError
from monitor.tables import Format, Row, validate_output


def annotate(
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...")],
    vocabulary: VocabularyFile = None,
    folksonomy: FolksonomyDirectory = None,
    summary: Annotated[
        bool, typer.Option("--summary", description="One row for each video, with its category.")
    ] = False,
    format: Format = Format.TABLE,
    sheet: Annotated[
        Path | None,
        typer.Option(metavar="FILE", description="Also write a contact sheet, as .jpg or .png."),
    ] = None,
    tag_threshold: TagThreshold = None,
    model: Model = None,
) -> None:
    """Cut videos into shots, and tag each shot with what it shows."""
    from monitor.semantic import SemanticSettings, get_semantic_cache, require_extra
    from monitor.watchlist import Clip

    if summary and sheet:
        raise UserError("give either --summary or --sheet, not both")
    settings = SemanticSettings(get_semantic_cache(), folksonomy, model, vocabulary, tag_threshold)
    require_extra(folksonomy, model)
    from monitor.semantic.contact_sheet import ContactSheet

    validate_output(sheet, videos)
    contact_sheet = sheet and ContactSheet(sheet)
    search = semantic_options.load_semantic_search(videos, settings)
    by_tags = search.by_tags  # Loads the model, whose errors must not repeat for each video.

    def summarise_video(video: Path) -> Iterator[Row]:
        tags, category = search.summarise_shots(by_tags.compute_clip_signature(Clip("", video)))
        yield {"video": str(video), "category": category, "tags": tags}

    def list_shots(video: Path) -> Iterator[Row]:
        for shot, tags in search.annotate_video(video):
            if contact_sheet:
                contact_sheet.add_shot(video, shot, tags)
            start, end = round(shot.start, 3), round(shot.end, 3)
            weights = {tag: round(weight, 4) for tag, weight in tags.items()}
            yield {"video": str(video), "start": start, "end": end, "tags": weights}

    columns = ("video", "category", "tags") if summary else ("video", "start", "end", "tags")
    build_rows = summarise_video if summary else list_shots
    status = semantic_options.write_video_rows(videos, build_rows, columns, format)
    if contact_sheet:
        contact_sheet.write_file()
        if contact_sheet.omitted_count:
            print_warning(f"{sheet} is full: {contact_sheet.omitted_count:,} shots are omitted")
    raise typer.Exit(status)

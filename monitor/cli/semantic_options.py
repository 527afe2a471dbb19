"""Options and batch handling that `annotate` and `match` share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.progress import print_warning, track_progress
from monitor.errors import UserError
from monitor.tables import Format, Row, write_rows

if TYPE_CHECKING:
    from monitor.semantic import SemanticSettings
    from monitor.semantic.search import SemanticSearch

_FOLKSONOMY_HELP = "Take tags from tagged photos: images/ with tags.tsv, or MIRFLICKR."
_VOCABULARY_HELP = "Replace the built-in vocabulary. One term a line."
_MODEL_HELP = (
    "A hub name or a directory: SigLIP for a vocabulary's tags, otherwise DINOv2. "
    "With a folksonomy, 'sift' needs no download."
)
_THRESHOLD_HELP = "Keep tags more relevant than this, such as 0.1. Higher is surer."

FolksonomyDirectory = Annotated[
    Path | None, typer.Option(metavar="DIR", description=_FOLKSONOMY_HELP)
]
VocabularyFile = Annotated[Path | None, typer.Option(metavar="FILE", description=_VOCABULARY_HELP)]
Model = Annotated[str | None, typer.Option(metavar="NAME|DIR", description=_MODEL_HELP)]
TagThreshold = Annotated[float | None, typer.Option(ge=0, le=1, description=_THRESHOLD_HELP)]


def load_semantic_search(videos: Sequence[Path], settings: SemanticSettings) -> SemanticSearch:
    from monitor.semantic import open_semantic_search

    for video in videos:  # Checked first, because indexing takes minutes.
        if not video.exists():
            raise UserError(f"{video}: no such file")
    search = open_semantic_search(settings, track_progress)
    for problem in search.problems:
        print_warning(problem)
    return search


def write_video_rows(
    videos: Sequence[Path],
    build_rows: Callable[[Path], Iterable[Row]],
    columns: Sequence[str],
    format: Format,
) -> int:
    """Write each video's rows, continuing after a `UserError`. Return the exit status."""
    status = 0

    def iterate_rows() -> Iterator[Row]:
        nonlocal status
        for video in videos:
            try:
                yield from build_rows(video)
            except UserError as error:
                print_warning(error)
                status = 2

    write_rows(iterate_rows(), columns, format)
    return status

"""`monitor search`"""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, ConfigFile
from monitor.cli.progress import print_warning, show_progress
from monitor.cli.report_options import (
    End,
    Output,
    OutputFormat,
    Start,
    Timezone,
    parse_calendars,
    translate_option_errors,
)
from monitor.cli.scan import RayAddress, open_executor
from monitor.errors import UserError
from monitor.tables import Format, resolve_format, validate_output, write_rows

if TYPE_CHECKING:
    from monitor.config import Config
    from monitor.span import Span
    from monitor.watchlist import Manifest

_TABLE_COLUMNS = ("channel", "clip", "started_at", "ended_at", "complete", "coverage", "confidence")
_EXTRA_COLUMNS = ("start", "end", "differences", "compared", "alternatives", "id")


def search(
    clips: Annotated[
        list[Path], typer.Argument(metavar="CLIP...", description="Media files or directories.")
    ],
    config: ConfigFile = DEFAULT_CONFIG,
    channel: Annotated[
        list[str] | None, typer.Option(metavar="ID", description="By default, every channel.")
    ] = None,
    start: Start = None,
    end: End = None,
    timezone: Timezone = None,
    format: OutputFormat = None,
    output: Output = None,
    ray: RayAddress = None,
) -> None:
    """Find clips in the archive, without registering them."""
    from monitor.archive import Archive, search_channels
    from monitor.config import load_config

    settings = load_config(config, credentials=False)
    validate_output(output, [config, *clips], settings.state_dir)
    format, archive = resolve_format(format, output), Archive.from_config(settings)
    if not (known := archive.list_channels()):
        raise UserError(f"{settings.state_dir}: the archive is empty; `run` or `import` fills it")
    if unknown := sorted({*(channel or ())} - {*known}):
        raise UserError(f"--channel: the archive has no {unknown[0]!r}; it has {', '.join(known)}")
    spans = {name: parse_span(settings, name, start, end, timezone) for name in channel or known}
    manifest, has_errors = _index_clips(clips, settings)
    with open_executor(ray) as executor, show_progress("Searching") as show:
        results = search_channels(archive, spans, manifest, executor, show)
    for name, (_, result) in results.items():
        for clip_id, blind in result.blind.items():
            seconds = round(sum(span.seconds for span in blind))
            print_warning(f"{name}: {seconds} s have too few pictures to rule out {clip_id}")
        if not (searched := result.searched):
            print_warning(f"{name}: the archive has no air in this period")
        elif lost_seconds := round(
            searched[-1].end - searched[0].start - sum(s.seconds for s in searched)
        ):
            print_warning(f"{name}: {lost_seconds} s within the archive were not searched")
    rows = (each.model_dump(mode="json") for airings, _ in results.values() for each in airings)
    extra = () if format is Format.TABLE else _EXTRA_COLUMNS
    write_rows(rows, (*_TABLE_COLUMNS, *extra), format, output)
    if has_errors:
        raise typer.Exit(2)


def parse_span(
    settings: Config, channel: str, start: str | None, end: str | None, timezone: str | None
) -> Span:
    from monitor.archive import ALL_TIME
    from monitor.span import Span

    calendar = parse_calendars(settings, timezone, None).get_calendar(channel)
    with translate_option_errors("--from, --to"):
        first, last = (calendar.parse_span(t, time.time()) if t else ALL_TIME for t in (start, end))
        if first.start >= last.end:
            raise ValueError("the period must end after it starts")
    return Span(first.start, last.end)


def _index_clips(paths: list[Path], settings: Config) -> tuple[Manifest, bool]:
    from monitor import watchlist
    from monitor.cli.watchlists import index_clips
    from monitor.config import derive_clip_id
    from monitor.scanning import remove_duplicates

    clips: dict[str, watchlist.Clip] = {}
    listed = (watchlist.list_media_files(path) if path.is_dir() else [path] for path in paths)
    for file in remove_duplicates(file for files in listed for file in files):
        if (clip_id := derive_clip_id(file)) in clips:
            raise UserError(f"{file}: it would have the same id as {clips[clip_id].file}")
        clips[clip_id] = watchlist.Clip(clip_id, file)
    manifest, errors = index_clips(list(clips.values()), [], None)
    for error in errors:
        print_warning(f"skipped {error}")
    if not manifest.clips:
        raise UserError("there is no usable clip to look for")
    return manifest, bool(errors)

"""`monitor scan`"""

from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import monitor
from monitor.cli.options import DEFAULT_CONFIG, ClipsDirectory, OptionalConfigFile, Program
from monitor.cli.progress import print_warning, show_progress
from monitor.cli.report_options import Output, OutputFormat
from monitor.errors import UserError
from monitor.extras import require_extra
from monitor.tables import Format, resolve_format, validate_output, write_rows

if TYPE_CHECKING:
    from monitor.scanning import ChunkExecutor

_TABLE_COLUMNS = ("recording", "clip", "start", "end", "complete", "coverage", "confidence")
_EXTRA_COLUMNS = (
    "started_at",
    "ended_at",
    "differences",
    "labels",
    "channel",
    "id",
    "covered",
    "alternatives",
    "compared",
    "loudness_lufs",
    "programme_loudness_lufs",
)
_YEARS = range(1900, 3000)
_RECORDED_AT = "When the first picture aired: 2026-03-01T20:00:00Z."
_RAY = "Spread the work over this Ray cluster."

RayAddress = Annotated[str | None, typer.Option(metavar="ADDRESS", description=_RAY)]
Recordings = Annotated[
    list[Path], typer.Argument(metavar="RECORDING...", description="Media files.")
]


def scan(
    recordings: Recordings,
    config: OptionalConfigFile = None,
    clips: ClipsDirectory = None,
    format: OutputFormat = None,
    output: Output = None,
    program: Program = None,
    recorded_at: Annotated[
        str | None, typer.Option(metavar="TIME", description=_RECORDED_AT)
    ] = None,
    ray: RayAddress = None,
) -> None:
    """Find the registered clips in recordings."""
    from monitor.cli.watchlists import load_watchlist
    from monitor.config import load_config
    from monitor.scanning import remove_duplicates

    recordings = remove_duplicates(recordings)
    if recorded_at and len(recordings) > 1:
        raise UserError("--recorded-at: it can apply to only one recording")
    start_time = parse_recorded_at(recorded_at) if recorded_at else None
    if not any(path.exists() for path in recordings):
        raise UserError(f"{recordings[0]}: no such file")
    manifest, format = load_watchlist(config, clips), resolve_format(format, output)
    config = None if clips else config or DEFAULT_CONFIG
    inputs = [config, *recordings, *(each.clip.file for each in manifest.clips.values())]
    validate_output(output, inputs, config and load_config(config, credentials=False).state_dir)
    errors: list[UserError] = []

    def report_error(error: UserError) -> None:
        print_warning(error)
        errors.append(error)

    with open_executor(ray) as pool, show_progress("Scanning") as show:
        airings = monitor.scan(
            *recordings,
            clips=manifest,
            program=program,
            recorded_at=start_time,
            executor=pool,
            on_progress=show,
            on_error=report_error,
        )
        rows = (airing.model_dump(mode="json") for airing in airings)
        first = list(islice(rows, 1))
        # With no readable recording, even a header row would pass for "nothing aired".
        if len(errors) < len(recordings):
            extra = (
                _EXTRA_COLUMNS[: bool(recorded_at)] if format is Format.TABLE else _EXTRA_COLUMNS
            )
            write_rows(chain(first, rows), (*_TABLE_COLUMNS, *extra), format, output)
    if errors:
        raise typer.Exit(2)


def open_executor(ray: str | None) -> AbstractContextManager[ChunkExecutor | None]:
    if not ray:
        return nullcontext()
    require_extra("fleet", "ray", purpose="--ray")
    from monitor.fleet import open_scan_pool

    return open_scan_pool(ray)


def parse_recorded_at(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        time = datetime.min
    if time.year not in _YEARS:
        raise UserError("--recorded-at: expected a time such as 2026-03-01T20:00:00Z")
    if time.tzinfo is None:
        raise UserError("--recorded-at: the time needs a zone; add Z for UTC, or such as +01:00")
    return time

"""`monitor import`"""

import math
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, ConfigFile, Program
from monitor.cli.progress import print_warning, show_progress
from monitor.cli.report_options import Timezone, translate_option_errors
from monitor.cli.scan import RayAddress, Recordings, open_executor, parse_recorded_at
from monitor.errors import UserError

_LIVE_SECONDS = 300.0
_RECORDED_AT = "When the first file's first picture aired. The files follow each other."
_TIME_IN_NAME = "Where each file's name has its start, as in %Y%m%d-%H%M%S."


def import_recordings(
    recordings: Recordings,
    channel: Annotated[str, typer.Option(metavar="ID", description="It need not be configured.")],
    config: ConfigFile = DEFAULT_CONFIG,
    recorded_at: Annotated[
        str | None, typer.Option(metavar="TIME", description=_RECORDED_AT)
    ] = None,
    time_in_name: Annotated[
        str | None, typer.Option(metavar="PATTERN", description=_TIME_IN_NAME)
    ] = None,
    timezone: Timezone = None,
    program: Program = None,
    ray: RayAddress = None,
) -> None:
    """Add recordings to a channel's archive and to the event log."""
    from monitor import scanning
    from monitor.archive import Archive
    from monitor.breaks.publishing import publish_breaks
    from monitor.cli.watchlists import load_watchlist
    from monitor.config import derive_clip_id, load_config
    from monitor.outputs import EventLog
    from monitor.zones import parse_zone

    if bool(recorded_at) == bool(time_in_name):
        raise UserError("give either --recorded-at or --time-in-name")
    if derive_clip_id(Path(f"{channel}.id")) != channel.strip() or not channel.strip("."):
        raise UserError(f"--channel: {channel!r} is not a valid id")
    settings, paths = load_config(config, credentials=False), scanning.remove_duplicates(recordings)
    configured = next((each for each in settings.channels if each.id == channel), None)
    program = program or (configured.program if configured else None)
    with translate_option_errors("--timezone"):
        zone = parse_zone(timezone) if timezone else configured.timezone if configured else None
    if time_in_name and not zone and "%z" not in time_in_name:
        print_warning("the times in the names are read as UTC; --timezone gives another zone")
    start = parse_recorded_at(recorded_at).timestamp() if recorded_at else None
    timed = [] if start is None else scanning.chain_recordings(paths, start, program)
    manifest, archive = load_watchlist(config, None), Archive.from_config(settings)
    errors: list[UserError] = []
    with EventLog(settings.state_dir, exclusive=False) as log:
        importer = scanning.Importer(settings, channel, manifest, log)
        if time_in_name:
            known = importer.list_imported()
            timed, errors = scanning.place_recordings(
                paths, time_in_name, zone or UTC, known, program
            )
        with open_executor(ray) as executor, show_progress("Importing") as show:
            for (recording, span), status in importer.import_recordings(timed, executor, show):
                if isinstance(status, UserError):
                    errors.append(status)
                else:
                    name = scanning.format_path(recording.path)
                    print(f"{name}: {status}, {' to '.join(map(_format_time, span))}", flush=True)
        # The daemon decides when a break of a live channel can no longer grow.
        is_live = configured and not scanning.is_drop_directory(configured)
        publish_breaks(log, archive, channel, time.time() - _LIVE_SECONDS if is_live else math.inf)
        print(f"New airings: {importer.airing_count}")
    if any(each.span.start < time.time() - archive.retention_seconds for each in timed):
        print_warning("some of this air is older than `archive`, so the daemon will evict it")
    for error in errors:
        print_warning(error)
    if errors:
        raise typer.Exit(2)


def _format_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(round(seconds), UTC):%Y-%m-%dT%H:%M:%SZ}"

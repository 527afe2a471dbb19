"""`monitor backup`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, ConfigFile


def backup(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", description="Where to save the copy.")
    ],
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Save a consistent copy of the event log, the catalogue and uploads, in one file."""
    from monitor.catalogue import snapshot_catalogue
    from monitor.config import load_config
    from monitor.errors import UserError
    from monitor.outputs import back_up_log
    from monitor.reports import get_upload_directory
    from monitor.tables import validate_output, write_atomically
    from monitor.watchlist import get_masters_directory

    state_dir = load_config(config, credentials=False).state_dir
    validate_output(output, [config], state_dir)
    if output.exists() and not output.is_file():
        raise UserError(f"{output}: the output must be a regular file")
    uploads = {
        path.relative_to(state_dir): path
        for directory in (get_masters_directory(state_dir), get_upload_directory(state_dir, None))
        for path in directory.rglob("*")
        if path.is_file()
    }
    with (
        write_atomically(output) as temporary_path,
        snapshot_catalogue(state_dir, temporary_path.parent) as catalogue,
    ):
        extent = back_up_log(state_dir, temporary_path, catalogue | uploads)
    extras = ", with the catalogue" if catalogue else ""
    extras += f", with {len(uploads)} files of masters and plans" if uploads else ""
    print(f"Saved the event log, up to seq {extent.seq}{extras}, to {output}")

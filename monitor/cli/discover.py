"""`monitor discover`"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, ClipsDirectory, OptionalConfigFile, Program
from monitor.cli.progress import print_warning, show_progress
from monitor.cli.report_options import Output, OutputFormat
from monitor.errors import UserError
from monitor.tables import resolve_format, translate_write_errors, validate_output, write_rows

if TYPE_CHECKING:
    from monitor.cli.repeat_sources import Json, RepeatRow
    from monitor.config import Config


def discover(
    recordings: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[RECORDING]...", description="With none, list the catalogue."),
    ] = None,
    config: OptionalConfigFile = None,
    clips: ClipsDirectory = None,
    format: OutputFormat = None,
    output: Output = None,
    program: Program = None,
    save: Annotated[
        Path | None,
        typer.Option(metavar="DIR", description="Save each repeat as a clip in DIR."),
    ] = None,
    name: Annotated[
        list[str] | None,
        typer.Option(metavar="ID=CLIP", description="Register an entry as the clip CLIP."),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="ID", description="Hide an entry.")
    ] = None,
    unignore: Annotated[
        list[str] | None, typer.Option(metavar="ID", description="Show a hidden entry again.")
    ] = None,
    show_all: Annotated[
        bool, typer.Option("--all", description="List named and ignored entries too.")
    ] = False,
) -> None:
    """Find what repeats and is not registered, such as a rival's ads."""
    from monitor.catalogue import EntryFilter
    from monitor.cli.repeat_sources import list_catalogue_entries, list_recording_repeats
    from monitor.config import load_config

    has_edits = name or ignore or unignore
    if not recordings and (clips or program):
        raise UserError("--clips and --program need a recording")
    if recordings and (has_edits or show_all):
        raise UserError(
            "--name, --ignore, --unignore and --all are for the catalogue: give no file"
        )
    config = config if recordings else config or DEFAULT_CONFIG
    settings = config and load_config(config, credentials=False)
    if config and settings and has_edits:
        _edit_entries(config, settings, name or [], ignore or [], unignore or [])
        return
    inputs, state_dir = [config, *(recordings or ())], settings.state_dir if settings else None
    format, columns = resolve_format(format, output), ["kind", "seconds", "count", "where"]
    if recordings:
        from monitor.cli.watchlists import index_clips, load_watchlist

        is_registered = config or clips
        manifest = load_watchlist(config, clips) if is_registered else index_clips([], [], None)[0]
        inputs += [indexed.clip.file for indexed in manifest.clips.values()]
    if save:
        with translate_write_errors(save):
            save.mkdir(parents=True, exist_ok=True)
        validate_output(save, state_dir=state_dir)
    validate_output(output, inputs, state_dir)
    rows: Iterable[RepeatRow]
    if settings and not recordings:
        if not settings.discovery:
            print_warning("`discovery` is off, so the catalogue is not kept up to date")
        selection = EntryFilter(states=("new", "named", "ignored") if show_all else ("new",))
        rows = list_catalogue_entries(settings.state_dir, selection)
        columns = ["id", *(["state", "clip"] if show_all else []), *columns]
    else:
        with show_progress("Searching") as show:
            rows = list_recording_repeats(recordings or [], manifest, program, show)
    errors: list[UserError] = []
    fields = _save_repeats(rows, save, program, errors) if save else (row.fields for row in rows)
    # The columns that are new go last, so that a released program finds the others in place.
    columns.sort(key=lambda column: column not in ("seconds", "count", "where"))
    write_rows(fields, [*columns[:3], *(["file"] if save else []), *columns[3:]], format, output)
    for error in errors:
        print_warning(error)
    if errors:
        raise typer.Exit(2)


def _save_repeats(
    rows: Iterable[RepeatRow], directory: Path, program: int | None, errors: list[UserError]
) -> Iterator[Json]:
    from monitor.cli.repeat_sources import save_repeat

    for number, row in enumerate(rows, 1):
        try:
            row.fields["file"] = str(save_repeat(row, directory, program))
        except UserError as error:
            errors.append(UserError(f"cannot cut repeat {number}: {error}"))
        yield row.fields


def _edit_entries(
    config: Path, settings: Config, names: list[str], ignored: list[str], unignored: list[str]
) -> None:
    from monitor.catalogue import AdCatalogue

    pairs = [text.partition("=")[::2] for text in names]
    if invalid := [text for text in names if "=" not in text]:
        raise UserError(f"--name: expected ID=CLIP, got {invalid[0]!r}")
    with AdCatalogue(settings.state_dir) as catalogue:
        for entry_id in (*(entry_id for entry_id, _ in pairs), *ignored, *unignored):
            catalogue.get_entry(entry_id)
    with AdCatalogue(settings.state_dir, writable=True) as catalogue:
        for entry_id in (*ignored, *unignored):
            catalogue.ignore_entry(entry_id, is_ignored := entry_id not in unignored)
            print(f"{entry_id}: {'ignored' if is_ignored else 'listed again'}")
    for entry_id, clip in pairs:
        _name_entry(config, settings, entry_id, clip)


def _name_entry(config: Path, settings: Config, entry_id: str, clip: str) -> None:
    """Do the work of discovery's next round and of look-back, as no daemon may be running."""
    from monitor.archive import Archive
    from monitor.catalogue import AdCatalogue
    from monitor.cli.watchlists import load_watchlist
    from monitor.discovery import open_updater, search_named_clip
    from monitor.outputs import EventLog
    from monitor.watchlist import has_stored_master, list_clips

    with AdCatalogue(settings.state_dir, writable=True) as catalogue:
        if any(each.id == clip for each in list_clips(settings.watchlist)[0]):
            raise UserError(f"the clip id {clip!r} is already in use")
        catalogue.name_entry(entry_id, clip)
        entry = catalogue.get_entry(entry_id)
        with (
            EventLog(settings.state_dir, exclusive=False) as log,
            open_updater(settings, log) as updater,
        ):
            updater.register_names()
            if entry.clip and has_stored_master(settings.state_dir, entry.clip):
                manifest = load_watchlist(config, None)
                search_named_clip(Archive.from_config(settings), manifest, entry.clip, log)
                updater.register_names()
        airing_count = entry.sighting_count - catalogue.count_sightings(entry=entry.id)
    summary = f"{airing_count} of its {entry.sighting_count} sightings are now airings"
    print(f"{entry.id}: registered as {entry.clip}; {summary}")

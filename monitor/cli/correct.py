"""`monitor correct`."""

import getpass
import os
from datetime import UTC, datetime
from typing import Annotated

from typer import Argument, Option

from monitor.cli.options import DEFAULT_CONFIG, ConfigFile
from monitor.errors import UserError

MAX_AIRING_SECONDS = 86_400


def correct(
    reason: Annotated[str, Option(metavar="TEXT", description="Why. Clients may see it.")],
    airing: Annotated[str | None, Argument(metavar="[AIRING]", description="Its id.")] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    reject: Annotated[bool, Option("--reject", description="It did not air.")] = False,
    clip: Annotated[str | None, Option(metavar="ID", description="It was this clip.")] = None,
    complete: Annotated[bool, Option("--complete", description="It aired whole.")] = False,
    incomplete: Annotated[bool, Option("--incomplete", description="It did not.")] = False,
    undo: Annotated[bool, Option("--undo", description="Undo its latest correction.")] = False,
    add: Annotated[bool, Option("--add", description="Add a missed airing of --clip.")] = False,
    channel: Annotated[str | None, Option(metavar="ID", description="For --add.")] = None,
    at: Annotated[str | None, Option(metavar="TIME", description="For --add: its start.")] = None,
    seconds: Annotated[
        float | None,
        Option(metavar="N", description="For --add: its length, by default the clip's."),
    ] = None,
    author: Annotated[
        str | None, Option(metavar="NAME", description="By default, the login name.")
    ] = None,
) -> None:
    """Correct a verdict, with or without a running daemon. Prints the event that records it."""
    from monitor.config import load_config
    from monitor.events import Correction, CorrectionAction
    from monitor.outputs import EventLog, add_airing, correct_airing, open_log_reader, validate_text

    flags: dict[CorrectionAction, bool] = {
        "reject": reject,
        "undo": undo,
        "add": add,
        "clip": bool(clip),
    }
    flags |= {"complete": complete, "incomplete": incomplete}
    actions = [action for action, is_set in flags.items() if is_set]
    if not actions or (complete and incomplete) or ((reject or undo) and len(actions) > 1):
        raise UserError("give one of --reject, --clip, --complete, --incomplete, --undo or --add")
    correction = Correction(
        action=actions[0],
        reason=validate_text("--reason", reason),
        author=validate_text("--author", author or os.getenv("SUDO_USER") or getpass.getuser()),
    )
    settings = load_config(config, credentials=False)
    with open_log_reader(settings.state_dir) as db:
        channels = {name for (name,) in db.execute("SELECT DISTINCT channel FROM watched")}
    if add:
        if airing or not (channel and clip and at):
            raise UserError("--add takes --channel, --clip and --at, and no AIRING")
        if channel not in channels | {each.id for each in settings.channels}:
            raise UserError(f"--channel: there is no channel {channel!r}")
        if seconds is not None and not 0 < seconds <= MAX_AIRING_SECONDS:
            raise UserError(f"--seconds must be above 0 and at most {MAX_AIRING_SECONDS}")
        started_at = _parse_past_time(at)
        with EventLog(settings.state_dir, exclusive=False) as log:
            event = add_airing(log, correction, channel, clip, started_at, seconds, not incomplete)
    else:
        if not airing or channel or at or seconds is not None:
            raise UserError("give the id of an AIRING; --channel, --at and --seconds need --add")
        is_complete = complete if complete or incomplete else None
        with EventLog(settings.state_dir, exclusive=False) as log:
            event = correct_airing(log, airing, correction, clip, is_complete)
    print(event.model_dump_json())


def _parse_past_time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        time = None
    if not (time and time.tzinfo):
        raise UserError("--at: expected a time with its offset, such as 2027-03-01T19:58:16+01:00")
    if not datetime.fromtimestamp(0, UTC) < time < datetime.now(UTC):
        raise UserError(f"--at: {text} must be in the past, and after 1970")
    return time

"""`monitor tail`."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, ConfigFile
from monitor.errors import UserError


def tail(
    config: ConfigFile = DEFAULT_CONFIG,
    after: Annotated[
        int | None, typer.Option(metavar="SEQ", ge=0, description="Start after this event.")
    ] = None,
    new: Annotated[bool, typer.Option("--new", description="Skip stored events.")] = False,
    append: Annotated[
        Path | None, typer.Option(metavar="FILE", description="Append here, resuming from it.")
    ] = None,
) -> None:
    """Print the stored events as JSON lines, then each new one. Misses none."""
    import json
    import signal
    import sys

    from monitor.config import load_config
    from monitor.logs import configure_logging
    from monitor.outputs import JsonlWriter, Subscriber

    if new and after is not None:
        raise UserError("give --new or --after, not both")
    configure_logging()
    settings = load_config(config, credentials=False).zeromq
    if settings.client_keys and not settings.secret_key:
        raise UserError(f"{config}: the feed is encrypted; set the variable in 'secret_key'")
    start = None if new else after or 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        writer = stack.enter_context(JsonlWriter(append)) if append else None
        position = (writer and writer.position) or (start, None)
        subscriber = stack.enter_context(Subscriber(settings, *position))
        while True:
            events = subscriber.receive_events(timeout_seconds=1)
            if writer:
                writer.write_events(events, subscriber.log)
            else:
                sys.stdout.writelines(f"{json.dumps(event)}\n" for event in events)
                sys.stdout.flush()

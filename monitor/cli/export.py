"""`monitor export`"""

import time
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from monitor.cli.options import DEFAULT_CONFIG, ConfigFile
from monitor.cli.progress import print_warning
from monitor.cli.report_options import Timezone
from monitor.cli.search import parse_span
from monitor.errors import UserError
from monitor.tables import validate_output, write_atomically

_TIMEOUT_SECONDS = 600.0


def export(
    channel: Annotated[str, typer.Option(metavar="ID", description="A channel that is running.")],
    start: Annotated[str, typer.Option("--from", metavar="WHEN", description="A date and time.")],
    end: Annotated[str, typer.Option("--to", metavar="WHEN", description="A date and time.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", description="An .mp4 file.")
    ],
    config: ConfigFile = DEFAULT_CONFIG,
    timezone: Timezone = None,
) -> None:
    """Cut a period out of the running daemon's spool, without re-encoding."""
    import httpx2 as httpx

    from monitor.config import load_config

    settings = load_config(config)
    validate_output(output, [config], settings.state_dir)
    span = parse_span(settings, channel, start, end, timezone)
    if span.end > time.time():
        print_warning("--to is in the future, so the file will end early")
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.http.host, settings.http.host)
    path = f"/api/channels/{quote(channel, safe='')}/export"
    url = httpx.URL(scheme="http", host=host, port=settings.http.port, path=path)
    headers = {"Authorization": f"Bearer {settings.http_token}"} if settings.http_token else {}
    query = {"from": span.start, "to": span.end}
    try:
        with httpx.stream(
            "GET", url, params=query, headers=headers, timeout=_TIMEOUT_SECONDS, trust_env=False
        ) as response:
            if not response.is_success:
                raise UserError(f"cannot export: {response.read().decode(errors='replace')}")
            with write_atomically(output) as draft, draft.open("wb") as file:
                file.writelines(response.iter_bytes())
    except httpx.TransportError as error:
        raise UserError(
            f"cannot reach the daemon at {settings.http}, which holds the spool: {error}"
        ) from error

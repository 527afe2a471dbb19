"""`monitor check`"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import DEFAULT_CONFIG, ConfigFile
from monitor.errors import UserError
from monitor.extras import require_extra

if TYPE_CHECKING:
    from monitor.config import Channel


def check(
    config: ConfigFile = DEFAULT_CONFIG,
    sources: Annotated[
        bool, typer.Option(description="Open each source and list what it carries.")
    ] = True,
) -> None:
    """Validate the file and the clips, lint the watchlist, and list what each source carries."""
    from monitor import semantic
    from monitor.cli.watchlists import index_clips
    from monitor.config import load_config
    from monitor.watchlist import Linter, list_entries

    settings = load_config(config)
    if settings.folksonomy:
        semantic.require_extra(settings.folksonomy, settings.semantic_model)
        if not settings.folksonomy.is_dir():
            raise UserError(f"{config}: folksonomy: {settings.folksonomy}: no such directory")
    if settings.ray:
        require_extra("fleet", "ray", purpose="'ray'")
    listing = list_entries(settings.watchlist, settings.state_dir)
    for skipped in listing.skipped:
        print(f"note: skipped: {skipped}")
    manifest, errors = index_clips(listing.clips, listing.errors, settings)
    if not manifest.clips:
        print("warning: the watchlist is empty, so no airing will be reported")
    for lint in Linter().lint_watchlist(manifest):
        print(f"{'warning' if lint.serious else 'note'}: {lint.kind}: {lint.message}")
    if errors:
        raise UserError("\nmonitor: ".join(map(str, errors)))
    if sources:
        _print_sources(settings.channels)
    print(f"{config} is valid. Channels: {len(settings.channels)}. Clips: {len(manifest.clips)}.")


def _print_sources(channels: Sequence[Channel]) -> None:
    """A source that is down is not an error: the daemon reconnects."""
    from concurrent.futures import ThreadPoolExecutor

    from monitor.ingest import Source, probe_source

    sources = [Source.from_channel(channel) for channel in channels]
    with ThreadPoolExecutor(32) as pool:
        probes = {source: pool.submit(probe_source, source) for source in set(sources)}
        for channel, source in zip(channels, sources, strict=True):
            try:
                programmes = probes[source].result()
            except UserError as error:
                print(f"warning: channel {channel.id}: {error}")
                continue
            print(f"channel {channel.id} carries:", *programmes, sep="\n  ")
            if channel.program and all(each.number != channel.program for each in programmes):
                print(f"warning: channel {channel.id}: there is no program {channel.program}")

"""`monitor run`."""

import signal
from contextlib import AbstractContextManager, closing
from typing import TYPE_CHECKING

from monitor.cli.options import DEFAULT_CONFIG, ConfigFile

if TYPE_CHECKING:
    from monitor.config import Config
    from monitor.daemon import Placement


def run(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Watch the channels and publish what airs, until stopped. Edits apply as they are saved."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Until there is something to reload.
    from monitor.daemon.supervisor.service import run_daemon
    from monitor.logs import configure_logging

    configure_logging()
    run_daemon(config, _open_placement)


def _open_placement(config: Config) -> AbstractContextManager[Placement]:
    if config.ray:
        from monitor.fleet import open_cluster_placement

        return open_cluster_placement(config.ray)
    from monitor.daemon import LocalPlacement

    return closing(LocalPlacement(config.state_dir))

"""`monitor demo`."""

import typer


def demo() -> None:
    """Play a made-up broadcast into the real daemon, and show what a subscriber receives."""
    import logging
    import signal
    import tempfile
    from pathlib import Path

    from rich.console import Console

    from monitor.demo import run_demo
    from monitor.logs import configure_logging

    configure_logging(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Stops the child daemon too.
    with tempfile.TemporaryDirectory(prefix="monitor-demo-") as directory:
        if not run_demo(Path(directory), Console(highlight=False)):
            raise typer.Exit(1)

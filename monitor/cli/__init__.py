"""The `monitor` command. Each command imports its work when it runs, so `--help` is quick."""

import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from monitor.errors import UserError

COMMANDS = (
    *("demo", "run", "check", "tail", "scan", "import", "search", "export", "evaluate", "train"),
    *("report", "reconcile", "proof", "discover", "annotate", "match", "find"),
    *("correct", "backup"),
)


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print("monitor", version("broadcast-monitor"))
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, description="Print the version.")


def _accept_global_options(version: Annotated[bool, _VERSION] = False) -> None:
    pass


def main() -> None:
    # OpenBLAS reads this when numpy is imported. Its threads spin between our small products.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    app = typer.Typer(
        description="Watch live TV and radio, and say when a registered ad or jingle airs.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(_accept_global_options)
    for name in COMMANDS:
        module = "import_recordings" if name == "import" else name  # `import` is a keyword.
        app.command(name)(getattr(import_module(f"monitor.cli.{module}"), module))
    try:
        app(prog_name="monitor")
    except UserError as error:
        print(f"monitor: {error}", file=sys.stderr)
        sys.exit(2)

"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("monitor.yaml")

_CONFIG = typer.Option("--config", "-c", metavar="FILE", description="The configuration file.")

# typer does not resolve `type` statements, so these aliases are assignments.
ConfigFile = Annotated[Path, _CONFIG]
OptionalConfigFile = Annotated[Path | None, _CONFIG]
ClipsDirectory = Annotated[
    Path | None,
    typer.Option("--clips", metavar="DIR", description="Register each media file in DIR."),
]
Program = Annotated[
    int | None,
    typer.Option("--program", metavar="N", ge=1, description="The programme of a multiplex."),
]

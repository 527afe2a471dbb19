"""`monitor train`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from monitor.cli.progress import track_progress
from monitor.tables import validate_output, write_atomically


def train(
    footage: Annotated[
        list[Path],
        typer.Argument(
            metavar="FOOTAGE...", description="Recordings, or directories of them. Ten minutes do."
        ),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", description="Where to save the alphabet."),
    ] = Path("alphabet.npz"),
    method: Annotated[
        Literal["default", "paper-4", "paper-16"],
        typer.Option(description="The others are the aligner paper's, for comparison."),
    ] = "default",
) -> None:
    """Fit an alphabet to your own footage. The one that ships suits ordinary television."""
    from monitor.scanning import sample_recording
    from monitor.symbols.training import AlphabetTrainer
    from monitor.watchlist import DEFAULT_ALPHABET, list_media_files, read_alphabet

    files = [f for path in footage for f in (list_media_files(path) if path.is_dir() else [path])]
    validate_output(output, files)
    trainer = AlphabetTrainer(method)
    for file in track_progress(files, "Reading footage"):
        trainer.add_footage(sample_recording(file, spacing=1.0))
    alphabet = trainer.fit_alphabet(fallback=read_alphabet(DEFAULT_ALPHABET).sound)
    with write_atomically(output) as temporary_path:
        temporary_path.write_bytes(alphabet.to_bytes())
    print(f"Saved. To use it, put this in monitor.yaml:\nalphabet: {output.absolute()}")

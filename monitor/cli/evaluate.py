"""`monitor evaluate`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from monitor.cli.options import ClipsDirectory, OptionalConfigFile, Program
from monitor.errors import UserError
from monitor.extras import require_extra
from monitor.tables import Format, validate_output, write_rows


def evaluate(
    recording: Annotated[Path, typer.Argument(description="A recording of your own feed.")],
    truth: Annotated[
        Path,
        typer.Option(metavar="FILE", description="CSV or XLSX of what aired: clip, start and end."),
    ],
    config: OptionalConfigFile = None,
    clips: ClipsDirectory = None,
    program: Program = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", description="Plot precision and recall: PNG, SVG or PDF."),
    ] = None,
    format: Annotated[Literal["table", "jsonl"], typer.Option(description="The format.")] = "table",
) -> None:
    """Measure accuracy on a recording whose airings you know."""
    from monitor import reports
    from monitor.cli.watchlists import load_watchlist
    from monitor.scanning import measure_duration, scan

    if plot:
        require_extra("reports", "matplotlib", purpose="--plot")
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise UserError(f"{plot}: unknown suffix {plot.suffix!r}; use .png, .svg or .pdf")
        validate_output(plot, [recording, truth, config])
    seconds = measure_duration(recording, program)
    manifest = load_watchlist(config, clips)
    expected = reports.read_truth(truth, manifest.clips, seconds)
    result = reports.evaluate_airings(
        expected, list(scan(recording, clips=manifest, program=program))
    )
    scores = result.compute_scores(sum(clip.seconds for clip in manifest.clips.values()), seconds)
    if format == "jsonl":
        write_rows([{**scores, "mistakes": result.list_mistakes()}], (), Format.JSONL)
    else:
        write_rows([{"measure": k, "value": v} for k, v in scores.items()], ("measure", "value"))
        if mistakes := result.list_mistakes():
            print()
            write_rows(mistakes, reports.MISTAKE_COLUMNS)
    if plot:
        reports.save_plot(result, recording.name, plot)

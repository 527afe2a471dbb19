"""Reports and proofs as files. The `monitor` commands of the same names write them."""

import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response

from monitor.reports import PlanFile
from monitor.tables import translate_write_errors
from monitor.web.commands import CommandRunner, Options
from monitor.web.query import Query

FORMATS = ("csv", "xlsx", "jsonl")
_MAX_STEM_LENGTH = 80


class Downloads:
    def __init__(self, commands: CommandRunner, find_plan: Callable[[Query], PlanFile]) -> None:
        self._commands, self._find_plan = commands, find_plan

    def get_report(self, query: Query) -> Response:
        lists = {name: query.get_list(name) for name in ("channel", "clip", "label", "by")}
        options = {**lists, **parse_period_options(query), "breaks": query.get_flag("breaks")}
        prefix = "breaks" if options["breaks"] else "report"
        stem = _build_stem(prefix, query, "by", "label", "channel", "clip", "from", "to")
        return self._download_rows("report", options, query, stem)

    def get_proof(self, query: Query) -> Response:
        if not (labels := query.get_list("label")):
            raise HTTPException(400, "label: a proof needs one, to leave other clients out")
        options = {"label": labels, **parse_period_options(query)}
        return self._download_proof(
            options, query, _build_stem("proof", query, "label", "from", "to")
        )

    def get_plan_report(self, query: Query) -> Response:
        plan = self._find_plan(query)
        options = {**_parse_plan_options(query, plan), "by": query.get_choice("by", ["order"], "")}
        stem = _build_stem(f"{plan.path.stem}-checked", query, "label", "by")
        return self._download_rows("reconcile", options, query, stem, [plan.path])

    def get_plan_proof(self, query: Query) -> Response:
        plan = self._find_plan(query)
        stem = _build_stem(f"{plan.path.stem}-proof", query, "label")
        return self._download_proof(_parse_plan_options(query, plan), query, stem, [plan.path])

    def _download_rows(
        self, command: str, options: Options, query: Query, stem: str, inputs: Iterable[Path] = ()
    ) -> Response:
        name = f"rows.{query.get_choice('format', FORMATS, 'csv')}"
        query.reject_unread()

        def write_file(directory: Path) -> Path:
            self._commands.run_command(command, options, directory / name, inputs)
            return directory / name

        return build_download(write_file, stem)

    def _download_proof(
        self, options: Options, query: Query, stem: str, inputs: Iterable[Path] = ()
    ) -> Response:
        query.reject_unread()
        return build_download(partial(self._write_proof_archive, options, inputs), stem)

    def _write_proof_archive(self, options: Options, inputs: Iterable[Path], parent: Path) -> Path:
        messages = self._commands.run_command("proof", options, proof := parent / "proof", inputs)
        if not (files := sorted(path for path in proof.rglob("*") if path.is_file())):
            raise HTTPException(507, "; ".join(messages))
        with translate_write_errors(parent), ZipFile(parent / "proof.zip", "w") as archive:
            for file in files:
                archive.write(file, file.relative_to(proof))
                file.unlink()
        return parent / "proof.zip"


def parse_period_options(query: Query) -> Options:
    """The console's days run from midnight in the viewer's zone, whatever a channel's own are."""
    query.get_window()
    edges = {name: query.get_text(name).strip() for name in ("from", "to")}
    return {**edges, "timezone": query.get_text("timezone") or "UTC", "day-start": "00:00"}


def _parse_plan_options(query: Query, plan: PlanFile) -> Options:
    return {"label": query.get_list("label"), "date-order": plan.date_order}


def _build_stem(prefix: str, query: Query, *names: str) -> str:
    values = (value for name in names for value in query.get_list(name))
    return re.sub(r"\W+", "-", "-".join([prefix, *values]))[:_MAX_STEM_LENGTH].strip("-")


def build_download(write_file: Callable[[Path], Path], stem: str) -> Response:
    """`write_file` gets a directory that is deleted once the response is sent."""
    with ExitStack() as stack:
        file = write_file(Path(stack.enter_context(TemporaryDirectory(prefix="monitor-"))))
        cleanup = BackgroundTask(stack.pop_all().close)
    return FileResponse(file, filename=stem + file.suffix, background=cleanup)

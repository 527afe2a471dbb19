"""Search of the archive with an uploaded clip."""

import json
import secrets
from collections import deque
from itertools import islice
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.responses import Response

from monitor.errors import UserError
from monitor.tables import write_rows
from monitor.web.commands import CommandRunner
from monitor.web.downloads import FORMATS, build_download, parse_period_options
from monitor.web.query import Json, Query
from monitor.web.uploads import stage_upload

MAX_AIRING_COUNT = 10_000
_KEPT_SEARCH_COUNT = 8
_COLUMNS = (
    *("channel", "clip", "started_at", "ended_at", "complete", "coverage", "confidence"),
    *("differences", "compared"),
)


class SearchViews:
    def __init__(self, commands: CommandRunner) -> None:
        self._commands = commands
        self._searches = deque[Json](maxlen=_KEPT_SEARCH_COUNT)

    def run_search(self, query: Query) -> Json:
        upload, channels = query.get_file("file"), query.get_list("channel")
        options = {**parse_period_options(query), "channel": channels, "day-start": None}
        query.reject_unread()
        with stage_upload(upload) as file:
            output = file.with_name(f"{file.name}.jsonl")
            warnings = self._commands.run_command("search", options, output, [file])
            with output.open() as lines:
                rows = map(json.loads, islice(lines, MAX_AIRING_COUNT + 1))
                airings = [{name: row[name] for name in _COLUMNS} for row in rows]
        if len(airings) > MAX_AIRING_COUNT:
            raise UserError(f"over {MAX_AIRING_COUNT:,} airings; choose a channel or a period")
        airings.sort(key=lambda airing: airing["started_at"], reverse=True)
        id = secrets.token_hex(8)
        search: Json = {"id": id, "url": f"/search/{id}", "file": file.name, "channels": channels}
        search |= {"from": options["from"], "to": options["to"], "warnings": warnings}
        search |= {"airings": airings, "total": len(airings)}
        self._searches.append(search)
        return search

    def get_search(self, query: Query) -> Json:
        search = self._find_search(query)
        airings, page = query.paginate(search["airings"], 50)
        return search | page | {"airings": airings}

    def get_report(self, query: Query) -> Response:
        search, suffix = self._find_search(query), query.get_choice("format", FORMATS, "csv")
        query.reject_unread()

        def write_file(directory: Path) -> Path:
            write_rows(search["airings"], _COLUMNS, output=(path := directory / f"rows.{suffix}"))
            return path

        return build_download(write_file, f"search-{Path(search['file']).stem}")

    def _find_search(self, query: Query) -> Json:
        for search in list(self._searches):
            if search["id"] == query.get_text("id"):
                return search
        raise HTTPException(404, f"only the latest {_KEPT_SEARCH_COUNT} searches are kept")

"""The watched plans, and what each has delivered so far."""

import json
import time
from functools import partial
from pathlib import Path
from urllib.parse import quote

from starlette.exceptions import HTTPException

from monitor import reports
from monitor.errors import UserError
from monitor.reports import PlanFile
from monitor.tables import translate_write_errors
from monitor.web.daemon_api import DaemonApi
from monitor.web.filters import Filters, parse_clips
from monitor.web.plan_check import (
    CheckedPlan,
    Selection,
    check_plan,
    check_plan_in_process,
    describe_faults,
)
from monitor.web.query import Json, Query, format_utc
from monitor.web.result_cache import ResultCache
from monitor.web.uploads import stage_upload

VERDICTS = ("aired", "short", "not-aired", "partial", "wrong-version", "pending", "not-monitored")
MAX_THREAD_PLAN_BYTES = 100_000
"""About 1,500 rows. A larger plan is checked in a child process."""


class PlanViews:
    def __init__(self, daemon: DaemonApi, state_dir: Path, filters: Filters) -> None:
        self._daemon, self._state_dir, self._filters = daemon, state_dir, filters
        self._thread_results = ResultCache[CheckedPlan]()
        self._process_results = ResultCache[CheckedPlan](time.monotonic)

    def list_plans(self, query: Query) -> Json:
        matches_search = query.get_search()
        plans = [
            _describe_file(each) for each in self._list_files() if matches_search(each.path.name)
        ]
        plans.sort(key=lambda plan: plan["modified_at"], reverse=True)
        shown, page = query.paginate(plans, 50)
        return {**page, "plans": shown}

    def get_plan(self, query: Query) -> Json:
        plan = _describe_file(file := self.find_plan(query))
        with reports.open_event_log_reader(self._state_dir) as reader:
            clips = parse_clips(query, reader)
        selection = Selection(query.get_window(), self._filters.parse_channel(query), clips)
        verdict = query.get_choice("verdict", VERDICTS, "")
        is_large = file.path.stat().st_size > MAX_THREAD_PLAN_BYTES
        cache = self._process_results if is_large else self._thread_results
        function = check_plan_in_process if is_large else check_plan
        check = partial(function, self._daemon.get_config(), file, selection)
        key = file, plan["modified_at"], selection
        if not (result := cache.get_result(key, check, query.timeout_seconds)):
            return plan | {"checked_at": None}
        rows, page = query.paginate([row for v, row in result.rows if verdict in ("", v)], 50)
        return plan | result.summary | page | {"rows": list(map(json.loads, rows))}

    def upload_plan(self, query: Query) -> Json:
        upload, is_replacing = query.get_file("file"), query.get_flag("replace")
        date_order = query.get_choice("date_order", reports.DATE_ORDERS, "") or None
        query.reject_unread()
        with stage_upload(upload, self._state_dir) as path:
            if not reports.is_plan_name(path.name):
                raise UserError(f"file: expected a name in {', '.join(reports.PLAN_SUFFIXES)}")
            earlier = [each for each in self._list_files() if each.path.name == path.name]
            if not all(each.is_uploaded for each in earlier):
                raise HTTPException(409, f"file: plans.folder has a plan named {path.name!r}")
            if earlier and not is_replacing:
                raise HTTPException(409, f"replace: a plan named {path.name!r} exists")
            options = PlanFile(path, date_order).build_options(self._daemon.get_config())
            if not (plan := reports.read_plan(path, options)).bookings:
                raise UserError(f"{path}: the plan has no rows")
            directory = reports.get_upload_directory(self._state_dir, date_order)
            directory.mkdir(parents=True, exist_ok=True)
            file = PlanFile(path.move_into(directory), date_order, is_uploaded=True)
            for each in set(earlier) - {file}:
                each.path.unlink()
        return _describe_file(file) | describe_faults(plan, path) | {"total": len(plan.bookings)}

    def remove_plan(self, query: Query) -> Json:
        file = self.find_plan(query)
        query.reject_unread()
        if not file.is_uploaded:
            raise HTTPException(
                409, "only an uploaded plan can be removed; this is in plans.folder"
            )
        with translate_write_errors(file.path):
            file.path.unlink()
        return {"url": "/plans"}

    def find_plan(self, query: Query) -> PlanFile:
        for file in self._list_files():
            if file.path.name == query.get_text("name"):
                return file
        raise HTTPException(404, "there is no such plan")

    def _list_files(self) -> list[PlanFile]:
        try:
            return [
                f for f in reports.list_plan_files(self._daemon.get_config()) if f.path.is_file()
            ]
        except OSError as error:
            raise HTTPException(503, f"{error.filename}: {error.strerror}") from error


def _describe_file(file: PlanFile) -> Json:
    return {
        "name": file.path.name,
        "url": f"/plans/{quote(file.path.name, safe='')}",
        "modified_at": format_utc(file.path.stat().st_mtime),
        "uploaded": file.is_uploaded,
    }

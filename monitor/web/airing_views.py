"""The JSON API's responses about airings, which the pages also render."""

import json
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from math import inf
from pathlib import Path
from urllib.parse import quote

from starlette.exceptions import HTTPException

from monitor.errors import UserError
from monitor.events import Correction
from monitor.logs import redact_secrets
from monitor.outputs import EventLog, correct_airing, validate_text
from monitor.reports import AiringRow, open_event_log_reader
from monitor.span import Span
from monitor.symbols import STEP_SECONDS
from monitor.web.comparison import build_time_map
from monitor.web.daemon_api import DaemonApi
from monitor.web.filters import Filters, parse_clips
from monitor.web.query import Json, Query, format_utc
from monitor.web.watchlist_views import describe_clip

_ACTIONS = ("reject", "clip", "complete", "incomplete", "undo")
_HALF_MILLISECOND = 0.0005  # Cursors are exact to the millisecond, but not as floats.


class AiringViews:
    def __init__(self, daemon: DaemonApi, state_dir: Path, filters: Filters) -> None:
        self._daemon, self._state_dir, self._filters = daemon, state_dir, filters

    def list_latest(self, count: int) -> list[Json]:
        with open_event_log_reader(self._state_dir) as reader:
            rows = reader.query_airings(Span(-inf, inf), latest_first=True)
            return [each.to_record(format_utc) for each in _take_page(rows, count)]

    def list_airings(self, query: Query) -> Json:
        period, before, after = query.get_window(), *map(query.get_period, ("before", "after"))
        window = Span(
            max(period.start, after.end + _HALF_MILLISECOND if after else -inf),
            min(period.end, before.start - _HALF_MILLISECOND if before else inf),
        )
        with open_event_log_reader(self._state_dir) as reader:
            channel, clips = self._filters.parse_channel(query), parse_clips(query, reader)
            select = partial(reader.query_airings, channel=channel, clips=clips)
            page = _take_page(select(window, latest_first=not after), query.get_limit(50))
            page.sort(key=lambda airing: airing.started_at, reverse=True)
            cursors: Json = {"earlier": None, "later": None}
            if page:
                oldest, newest = page[-1].started_at, page[0].started_at
                if any(select(Span(period.start, oldest), latest_first=True)):
                    cursors["earlier"] = format_utc(oldest)
                if any(select(Span(newest + _HALF_MILLISECOND, period.end))):
                    cursors["later"] = format_utc(newest)
            total = reader.count_airings(period, channel=channel, clips=clips)
        return {"airings": [each.to_record(format_utc) for each in page], "total": total, **cursors}

    def get_airing(self, query: Query) -> Json:
        with open_event_log_reader(self._state_dir) as reader:
            if not (event := reader.get_airing_event(query.get_text("id"))):
                raise HTTPException(404, "the event log holds no such airing")
            registrations = reader.registrations.get(event["clip"])
            corrections = reader.list_corrections(event["id"])
        try:
            evidence: Json = {"lead_seconds": self._daemon.find_evidence(event["id"]).lead_seconds}
        except UserError as error:
            cause = (event["evidence"] or {}).get("unavailable") or str(error)
            evidence = {"unavailable": redact_secrets(cause)}
        master, seconds, body = None, None, None
        if indexed := self._daemon.get_watchlist().clips.get(event["clip"]):
            stored_at = datetime.fromisoformat(event["time"]).timestamp()
            since = bool(registrations and registrations[-1].registered_at > stored_at)
            master = describe_clip(indexed) | {"registered_since": since}
            first, stop = indexed.info.body
            seconds, body = indexed.seconds, Span(STEP_SECONDS * first, STEP_SECONDS * stop)
        keys = ("from", "to", "aired_from", "aired_to")
        time_map = [
            {key: round(time, 3) for key, time in zip(keys, clip + aired, strict=True)}
            for clip, aired in build_time_map(event, seconds, body)
        ]
        return {
            "airing": event,
            "master": master,
            "evidence": evidence,
            "first_aired": time_map[0]["from"] if time_map else 0.0,
            "time_map": time_map,
            "corrections": [each | {"time": format_utc(each["time"])} for each in corrections],
        }

    def add_correction(self, query: Query) -> Json:
        action, clip = query.get_choice("action", _ACTIONS), query.get_text("clip").strip()
        texts = {name: validate_text(name, query.get_text(name)) for name in ("reason", "author")}
        query.reject_unread()
        if bool(clip) != (action == "clip"):
            raise UserError("clip: give one with the action 'clip', and with no other")
        correction = Correction.model_validate({"action": action, **texts})
        is_complete = {"complete": True, "incomplete": False}.get(action)
        with EventLog(self._state_dir, exclusive=False) as log:
            event = correct_airing(log, query.get_text("id"), correction, clip, is_complete)
        url = f"/airings/{quote(event.id, safe='')}"
        return {"event": json.loads(event.model_dump_json()), "url": url}


def _take_page(airings: Iterable[AiringRow], size: int) -> list[AiringRow]:
    """Equal start times stay on one page, even past `size`, because a cursor is a time."""
    page: list[AiringRow] = []
    for airing in airings:
        if len(page) >= size and airing.started_at != page[-1].started_at:
            break
        page.append(airing)
    return page

"""The JSON API's responses about channels, which the pages also render."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from math import inf
from pathlib import Path

from starlette.exceptions import HTTPException

from monitor.logs import redact_secrets
from monitor.reports import open_event_log_reader
from monitor.span import Span
from monitor.web.daemon_api import ChannelStatus, DaemonApi
from monitor.web.query import MAX_PAGE_SIZE, Json, Query, format_span, format_utc
from monitor.web.timeline import build_lane, choose_default_hours

_LOG_DELAY_SECONDS = 5.0  # Coverage reaches the log this late, which is not a blind spot.
_STARTUP_SECONDS = 30.0  # Nor is the time that a new daemon takes to open its first source.


class ChannelViews:
    def __init__(self, daemon: DaemonApi, state_dir: Path) -> None:
        self._daemon = daemon
        self._state_dir = state_dir
        self._started_at = time.time()

    def list_channels(self, query: Query) -> Json:
        return self._select_channels(query, self._daemon.list_channels(), MAX_PAGE_SIZE)

    def _select_channels(self, query: Query, statuses: Sequence[ChannelStatus], size: int) -> Json:
        matches_search = query.get_search()
        matching = [each for each in statuses if matches_search(each.id)]
        shown, page = query.paginate(
            sorted(matching, key=lambda each: each.state in ("up", "recorded")), size
        )
        channels = []
        for each in shown:
            reason = each.reason and redact_secrets(each.reason)
            lag_seconds = round(each.lag_seconds, 3)
            channels.append(asdict(each) | {"lag_seconds": lag_seconds, "reason": reason})
        return {**page, "states": Counter(each.state for each in statuses), "channels": channels}

    def get_overview(self, query: Query) -> Json:
        return self._build_timeline(query, self._daemon.list_channels(), 12)

    def get_timeline(self, query: Query) -> Json:
        """A logger's channel has no worker. A search also finds one that is only in the log."""
        statuses = list(self._daemon.list_channels())
        ids = {channel.id for channel in self._daemon.get_config().channels}
        if query.get_text("q"):
            with open_event_log_reader(self._state_dir) as reader:
                ids.update(reader.list_channels())
        statuses += (ChannelStatus(id, "recorded") for id in sorted(ids - {s.id for s in statuses}))
        return self._build_timeline(query, statuses, 20)

    def _build_timeline(self, query: Query, statuses: Sequence[ChannelStatus], size: int) -> Json:
        now, until = time.time(), query.get_period("to")
        end = until.end if until else now
        channels = self._select_channels(query, statuses, size)
        with open_event_log_reader(self._state_dir) as reader:
            since = min(reader.get_extent().start or inf, self._started_at + _STARTUP_SECONDS, now)
            hours = query.get_number("hours", choose_default_hours(end - since), 0.01, 24)
            window = Span(end - 3600 * hours, end)
            past = Span(max(window.start, since), min(end, now - _LOG_DELAY_SECONDS))
            lanes = [build_lane(reader, each["id"], window, past) for each in channels["channels"]]
        times = {"from": window.start, "to": end, "now": now, "monitored_since": since}
        formatted = {name: format_utc(value) for name, value in times.items()}
        return {**channels, "hours": hours, **formatted, "lanes": lanes}

    def list_repeats(self, query: Query) -> Json:
        channel = query.get_text("channel")
        if all(each.id != channel for each in self._daemon.list_channels()):
            raise HTTPException(404, f"there is no channel {channel!r}")
        repeats = []
        for found in sorted(self._daemon.find_repeats(channel), key=len, reverse=True):
            occurrences = [
                {"start": round(each.start, 3), "end": round(each.end, 3)}
                | format_span(each.started_at, each.started_at + (each.end - each.start))
                for each in found
            ]
            seconds = round(found[0].end - found[0].start, 3)
            repeats.append({"channel": channel, "seconds": seconds, "occurrences": occurrences})
        return {"repeats": repeats}

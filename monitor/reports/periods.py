"""Hours, days, weeks and months in each channel's time zone and broadcast day."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo

from monitor.config import Config
from monitor.sheets import NameResolver
from monitor.span import Span

PERIOD_UNITS = ("hour", "day", "week", "month")


@dataclass(frozen=True, slots=True)
class Calendar:
    zone: tzinfo = UTC
    day_start: timedelta = timedelta(0)
    """Where the broadcast day starts at 06:00, what airs at 01:30 belongs to the day before."""

    def to_datetime(self, time: float) -> datetime:
        return datetime.fromtimestamp(time, self.zone)

    def get_broadcast_date(self, time: float) -> date:
        return (self.to_datetime(time) - self.day_start).date()

    def get_day_span(self, first: date, day_count: int = 1) -> Span:
        # Sums of aware datetimes are on the wall clock, so a day may have 23 or 25 hours.
        start = datetime(first.year, first.month, first.day, tzinfo=self.zone) + self.day_start
        return Span(start.timestamp(), (start + timedelta(days=day_count)).timestamp())

    def get_period(self, unit: str, time: float) -> tuple[str, Span]:
        """Return the name and span of the hour, day, week or month that contains `time`."""
        if unit == "hour":
            hour = self.to_datetime(time).replace(minute=0, second=0, microsecond=0)
            end = max(hour.timestamp() + 3600, time + 60)  # Some zones shift by half an hour.
            return hour.isoformat(timespec="minutes"), Span(hour.timestamp(), end)
        day = self.get_broadcast_date(time)
        if unit == "week":
            return f"{day:%G-W%V}", self.get_day_span(day - timedelta(days=day.weekday()), 7)
        if unit == "month":
            first = day.replace(day=1)
            following = (first + timedelta(days=31)).replace(day=1)
            return f"{day:%Y-%m}", self.get_day_span(first, (following - first).days)
        return day.isoformat(), self.get_day_span(day)

    def list_periods(self, unit: str, window: Span) -> list[tuple[str, Span]]:
        """Return the periods that overlap `window`, clipped to it."""
        periods, time = [], window.start
        while time < window.end:
            name, span = self.get_period(unit, time)
            periods.append((name, Span(time, min(span.end, window.end))))
            time = span.end
        return periods

    def parse_span(self, text: str, now: float) -> Span:
        """Parse a date as a whole day, or a timestamp as an instant. Raises ValueError."""
        if text in ("today", "yesterday"):
            return self.get_day_span(self.get_broadcast_date(now) - timedelta(text == "yesterday"))
        try:
            timestamp = datetime.fromisoformat(text)
        except ValueError:
            timestamp = datetime.min
        if not 1970 <= timestamp.year < 2200:
            raise ValueError(
                f"cannot read {text!r}; write 2026-03-14, 2026-03-14T20:15, today or yesterday"
            )
        if len(text) <= len("2026-03-14"):
            return self.get_day_span(timestamp.date())
        time = timestamp.replace(tzinfo=timestamp.tzinfo or self.zone).timestamp()
        return Span(time, time)


class ChannelCalendars:
    def __init__(self, calendars: Mapping[str, Calendar], default: Calendar) -> None:
        self._calendars, self.default = calendars, default
        self._resolver = NameResolver({channel: channel for channel in calendars})

    @classmethod
    def from_config(
        cls, config: Config, zone: tzinfo | None = None, day_start: timedelta | None = None
    ) -> ChannelCalendars:
        """`zone` and `day_start` override the settings of every channel."""
        calendars = {
            channel.id: Calendar(
                zone or channel.timezone or UTC,
                (channel.day_start or timedelta(0)) if day_start is None else day_start,
            )
            for channel in config.channels
        }
        return cls(calendars, Calendar(zone or UTC, day_start or timedelta(0)))

    def get_calendar(self, channel: str) -> Calendar:
        return self._calendars.get(self._resolver.resolve_name(channel), self.default)

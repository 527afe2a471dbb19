"""Turns the engine's findings into events, in the same way for `scan` and `run`."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import overload

from monitor.airings import Detection, Finding, Retraction, Verdict
from monitor.events import Airing, Detected, Difference, Region, Retracted
from monitor.loudness import LoudnessSeries
from monitor.span import Span
from monitor.times import StreamTime, UnixTime


def add_loudness(verdict: Verdict, series: LoudnessSeries, ads: Iterable[Span]) -> Verdict:
    """`ads` are the channel's airings, which do not count as programme."""
    return replace(
        verdict,
        loudness_lufs=series.measure_span(Span(verdict.start, verdict.end)),
        programme_loudness_lufs=series.measure_programme(verdict.start, ads),
    )


@dataclass(frozen=True, slots=True)
class EventBuilder:
    """Serves one engine, and turns its serials into globally unique ids."""

    channel: str
    to_unix_time: Callable[[StreamTime], UnixTime] | None = None
    """None if the UTC of the stream is unknown."""
    run_id: str = field(default_factory=lambda: secrets.token_hex(6))

    @overload
    def build_event(self, finding: Verdict, labels: Mapping[str, str]) -> Airing: ...

    @overload
    def build_event(
        self, finding: Finding, labels: Mapping[str, str]
    ) -> Detected | Airing | Retracted: ...

    def build_event(
        self, finding: Finding, labels: Mapping[str, str]
    ) -> Detected | Airing | Retracted:
        subject = {
            "id": self._format_id(finding.serial),
            "channel": self.channel,
            "clip": finding.clip,
            "labels": labels,
        }
        if isinstance(finding, Retraction):
            return Retracted(**subject)
        end = finding.expected_end if isinstance(finding, Detection) else finding.end
        started_at, ended_at = self._to_datetimes(finding.start, end)
        if isinstance(finding, Detection):
            return Detected(**subject, started_at=started_at, expected_end_at=ended_at)
        return Airing(
            **subject,
            start=round(finding.start, 3),
            end=round(finding.end, 3),
            started_at=started_at,
            ended_at=ended_at,
            complete=finding.complete,
            coverage=round(finding.coverage, 3),
            confidence=round(finding.confidence, 3),
            differences=[
                Difference(
                    kind=each.kind,
                    start=each.start,
                    end=each.end,
                    region=each.region and Region(**each.region._asdict()),
                )
                for each in finding.differences
            ],
            digest=finding.digest,
            covered=round(finding.covered, 3),
            alternatives=finding.alternatives,
            compared=finding.compared,
            lip_sync_seconds=finding.lip_sync_seconds,
            loudness_lufs=finding.loudness_lufs,
            programme_loudness_lufs=finding.programme_loudness_lufs,
            look_back=finding.look_back,
            replaces=[self._format_id(serial) for serial in finding.replaces],
        )

    def _format_id(self, serial: int) -> str:
        return f"{self.run_id}-{serial}"

    def _to_datetimes(self, start: StreamTime, end: StreamTime) -> list[datetime] | list[None]:
        """Only `start` is mapped, so that a correction of the clock cannot stretch an airing."""
        if not self.to_unix_time:
            return [None, None]
        started_at = self.to_unix_time(start)
        return [datetime.fromtimestamp(started_at + each, UTC) for each in (0, end - start)]

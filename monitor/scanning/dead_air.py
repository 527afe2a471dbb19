"""Finds where a recording's picture or sound is dead, by the rules for live air."""

from collections.abc import Iterable
from typing import NamedTuple

from monitor.ingest import SignalDetector
from monitor.media import Gap, Media, Picture
from monitor.span import Span
from monitor.times import StreamTime

_MAX_SOUND_LAG_SECONDS = 10.0


class DeadAir(NamedTuple):
    lead: list[Span]
    """The picture is black or frozen, or radio is silent."""
    sound: list[Span]


class DeadAirTracker:
    def __init__(self, *, has_picture: bool, has_sound: bool) -> None:
        self._has_picture, self._has_sound = has_picture, has_sound
        self._detector: SignalDetector | None = None
        self._lead_ends: dict[StreamTime, StreamTime] = {}
        self._sound_ends: dict[StreamTime, StreamTime] = {}
        """The end of each fault so far, by its start."""

    def process_media(self, media: Iterable[Media]) -> list[Gap]:
        """Return the silence as gaps: the recorder may be at fault, so its sound is `unseen`."""
        gaps = []
        for item in media:
            if isinstance(item, Gap):
                continue
            self._detector = detector = self._detector or SignalDetector(item.time)
            if isinstance(item, Picture):
                detector.process_picture(item)
                state, since = detector.get_status(item.time, has_sound=False)
                if state != "up":
                    self._lead_ends[since] = item.time + item.duration
                # A track that sends no packets is silent too.
                heard_until = item.time - _MAX_SOUND_LAG_SECONDS
            else:
                if gap := detector.process_sound(item):
                    self._sound_ends[gap.start] = gap.end
                    gaps.append(gap)
                heard_until = item.end
            start = detector.get_silence_start(heard_until) if self._has_sound else None
            if start is not None and heard_until > self._sound_ends.get(start, start):
                self._sound_ends[start] = heard_until
                gaps.append(Gap(start, heard_until, is_sound_only=True))
        return gaps

    def list_spans(self) -> DeadAir:
        lead, sound = ([*map(Span._make, e.items())] for e in (self._lead_ends, self._sound_ends))
        return DeadAir(lead if self._has_picture else sound, sound)

"""Presents a DASH manifest (ISO/IEC 23009-1) as one media playlist for each track."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from urllib.parse import urljoin
from xml.etree.ElementTree import Element, ParseError, fromstring

from monitor.errors import UserError
from monitor.ingest.demux.demuxer import MAX_SOUND_TRACKS
from monitor.ingest.sources.http_client import Document
from monitor.ingest.sources.segmented.playlist import (
    MIN_HEIGHT,
    MediaPlaylist,
    MediaSegment,
    Resource,
    Selection,
    clamp_target,
    parse_unix_time,
)

_MAX_WINDOW_SECONDS = 600.0
_MAX_SEGMENT_COUNT = 100_000
_UNIT_SECONDS = (365 * 86_400, 30 * 86_400, 86_400, 3600, 60, 1)
_DURATION = re.compile(r"P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
_IDENTIFIER = re.compile(r"\$(\w*)(?:%0(\d\d?)d)?\$")

type _Track = tuple[Element, Element]
"""An AdaptationSet and its selected Representation."""


@dataclass(frozen=True)
class DashLink:
    url: str
    track_index: int

    def parse_playlist(self, document: Document, unix_time: float) -> MediaPlaylist:
        with _translate_parse_errors():
            root = fromstring(document.text)
            is_static = root.get("type") != "dynamic"
            epoch = None if is_static else parse_unix_time(root.attrib["availabilityStartTime"])
            window_start, window_end = 0.0, math.inf
            if epoch is not None:
                depth_seconds = _parse_duration(root.get("timeShiftBufferDepth"), math.inf)
                window_end = unix_time - epoch
                window_start = window_end - min(depth_seconds, _MAX_WINDOW_SECONDS)
            segments: list[MediaSegment] = []
            for period, start, end in _list_periods(root):
                for track in _select_tracks(period)[self.track_index :][:1]:
                    representation = _Representation(
                        [root, period, *track], document.url, start, epoch
                    )
                    segments += representation.list_segments(window_start, min(end, window_end))
            target_seconds = max((each.duration_seconds for each in segments), default=1)
            return MediaPlaylist(segments, clamp_target(target_seconds), is_static, is_static)


def select_dash_tracks(document: Document) -> Selection:
    with _translate_parse_errors():
        periods = fromstring(document.text).findall("{*}Period")
        track_count = max((len(_select_tracks(period)) for period in periods), default=0)
    if not track_count:
        raise UserError("the DASH manifest lists no picture or sound")
    links = [DashLink(document.url, index) for index in range(track_count)]
    return Selection([[link] for link in links], has_muxed_sound=False)


class _Representation:
    def __init__(
        self, path: Sequence[Element], url: str, period_start: float, epoch: float | None
    ) -> None:
        """`path` leads from the MPD element to the Representation, which inherits along it."""
        if any(each.find("{*}ContentProtection") is not None for each in path):
            raise UserError("the DASH stream is encrypted (ContentProtection)")
        self._period_start, self._epoch = period_start, epoch
        self._base_url = reduce(
            urljoin, (each.findtext("{*}BaseURL", "").strip() for each in path), url
        )
        self._identifiers = {
            "RepresentationID": path[-1].get("id"),
            "Bandwidth": path[-1].get("bandwidth"),
            "": "$",
        }
        tags = ("{*}SegmentTemplate", "{*}SegmentList")
        self._schemes = [found for each in path for tag in tags for found in each.findall(tag)]
        self._attributes = {name: value for each in self._schemes for name, value in each.items()}
        self._timescale = int(self._attributes.get("timescale", 1))
        self._first_tick = int(self._attributes.get("presentationTimeOffset", 0))

    def list_segments(self, start: float, end: float) -> Iterator[MediaSegment]:
        """`start` and `end` are seconds of the presentation."""
        if not self._schemes:
            # SegmentBase: one file holds the whole period.
            yield MediaSegment(
                int(1000 * self._period_start),
                -1,
                Resource(self._base_url, ""),
                1,
                None,
                True,
                None,
            )
            return
        init_section, listed = self._find_init_section(), self._find_inherited("{*}SegmentURL")
        first_number = int(self._attributes.get("startNumber", 1))
        for index, tick, tick_count in self._list_ticks(start, end):
            if "media" in self._attributes:
                uri = self._expand_template("media", Number=first_number + index, Time=tick)
                media = Resource(self._base_url, uri)
            elif index < len(listed):
                media = self._parse_resource(listed[index], "media", "mediaRange")
            else:
                return
            start_time, end_time = (
                (self._epoch or 0)
                + self._period_start
                + (each - self._first_tick) / self._timescale
                for each in (tick, tick + tick_count)
            )
            yield MediaSegment(
                round(1000 * start_time),
                round(1000 * end_time),
                media,
                tick_count / self._timescale,
                init_section,
                discontinuity=tick <= self._first_tick,
                unix_time=None if self._epoch is None else start_time,
            )

    def _list_ticks(self, start: float, end: float) -> Iterator[tuple[int, int, int]]:
        """Yield the index, start and duration of each segment, in units of the timescale."""
        start_tick, end_tick = (
            self._first_tick + (each - self._period_start) * self._timescale
            for each in (start, end)
        )
        runs = [each.attrib for each in self._find_inherited("{*}SegmentTimeline/{*}S")]
        runs = runs or [{"t": str(self._first_tick), "d": self._attributes["duration"], "r": "-1"}]
        index = tick = 0
        for run, following in zip(runs, [*runs[1:], {}], strict=True):
            tick, duration = int(run.get("t", tick)), int(run["d"])
            count = int(run.get("r", 0)) + 1
            if count <= 0:
                # A live segment exists only once it has ended. A period's last one may be short.
                exact_count = round((float(following.get("t", end_tick)) - tick) / duration, 3)
                count = max(0, math.ceil(exact_count) if self._epoch is None else int(exact_count))
            skipped_count = max(0, int((start_tick - tick) / duration))
            if count - skipped_count > _MAX_SEGMENT_COUNT:
                raise UserError(f"the DASH manifest lists more than {_MAX_SEGMENT_COUNT} segments")
            for offset in range(skipped_count, count):
                yield index + offset, tick + offset * duration, duration
            index, tick = index + count, tick + count * duration

    def _find_init_section(self) -> Resource | None:
        if "initialization" in self._attributes:
            return Resource(self._base_url, self._expand_template("initialization"))
        elements = self._find_inherited("{*}Initialization")
        return self._parse_resource(elements[0], "sourceURL", "range") if elements else None

    def _find_inherited(self, path: str) -> list[Element]:
        return next(filter(None, (each.findall(path) for each in reversed(self._schemes))), [])

    def _parse_resource(self, element: Element, uri_name: str, range_name: str) -> Resource:
        first, _, last = element.get(range_name, "").partition("-")
        byte_range = range(int(first), int(last) + 1) if last else None
        return Resource(self._base_url, element.get(uri_name, ""), byte_range)

    def _expand_template(self, name: str, **numbers: int) -> str:
        values = self._identifiers | numbers
        return _IDENTIFIER.sub(
            lambda match: str(values[match[1]]).zfill(int(match[2] or 0)), self._attributes[name]
        )


def _list_periods(root: Element) -> Iterator[tuple[Element, float, float]]:
    """Yield each Period with its start and end, in seconds of the presentation."""
    periods, end = root.findall("{*}Period"), 0.0
    boundaries = [
        *(each.get("start") for each in periods[1:]),
        root.get("mediaPresentationDuration"),
    ]
    for period, boundary in zip(periods, boundaries, strict=False):
        start = _parse_duration(period.get("start"), end)
        end = start + _parse_duration(period.get("duration"), math.inf)
        end = min(end, _parse_duration(boundary, math.inf))
        yield period, start, end


def _select_tracks(period: Element) -> list[_Track]:
    """Return the picture, if there is one, and then the lightest of each set of sound."""
    pictures: list[tuple[tuple[int, int], _Track]] = []
    sounds: dict[Element, _Track] = {}
    for group in period.iterfind("{*}AdaptationSet"):
        members = group.findall("{*}Representation")
        for member in sorted(members, key=lambda each: int(each.get("bandwidth", 0))):
            attributes = group.attrib | member.attrib
            kind = attributes.get("mimeType", attributes.get("contentType", ""))
            if kind.startswith("audio"):
                sounds.setdefault(group, (group, member))
            elif kind.startswith("video") and "maxPlayoutRate" not in attributes:
                height = int(attributes.get("height", MIN_HEIGHT))
                pictures.append(((max(0, MIN_HEIGHT - height), height), (group, member)))
    picture = [min(pictures, key=lambda each: each[0])[1]] if pictures else []
    return picture + list(sounds.values())[:MAX_SOUND_TRACKS]


def _parse_duration(text: str | None, default_seconds: float) -> float:
    if text is None:
        return default_seconds
    if not (match := _DURATION.fullmatch(text)):
        raise ValueError(f"{text!r} is not a duration")
    return sum(
        float(count) * unit for count, unit in zip(match.groups("0"), _UNIT_SECONDS, strict=True)
    )


@contextmanager
def _translate_parse_errors() -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UserError(f"the DASH manifest is malformed: {error} is missing") from error
    except (ParseError, ValueError, ArithmeticError) as error:
        raise UserError(f"the DASH manifest is malformed: {error}") from error

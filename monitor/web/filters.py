"""The filters by channel, clip and label. An unknown value must not look like an empty answer."""

from pathlib import Path

from starlette.exceptions import HTTPException

from monitor.errors import UserError
from monitor.reports import EventLogReader, LabelSelector, open_event_log_reader
from monitor.web.commands import strip_option_dashes
from monitor.web.daemon_api import DaemonApi
from monitor.web.query import Json, Query


class Filters:
    def __init__(self, daemon: DaemonApi, state_dir: Path) -> None:
        self._daemon, self._state_dir = daemon, state_dir

    def list_choices(self) -> Json:
        with open_event_log_reader(self._state_dir) as reader:
            labels = {pair for clip in reader.clips.values() for pair in clip.labels.items()}
            return {
                "channel": sorted(self._list_channel_ids(reader)),
                "clip": sorted(reader.clips),
                "label": sorted(map("=".join, labels)),
            }

    def list_grouping_choices(self) -> Json:
        with open_event_log_reader(self._state_dir) as reader:
            names = {f"label:{name}" for clip in reader.clips.values() for name in clip.labels}
            return {
                "channel": sorted(self._list_channel_ids(reader)),
                "by": ["clip", *sorted(names)],
            }

    def list_channel_choices(self) -> Json:
        with open_event_log_reader(self._state_dir) as reader:
            return {"channel": sorted(self._list_channel_ids(reader))}

    def parse_channel(self, query: Query) -> str | None:
        if channel := query.get_text("channel"):
            if channel not in self.list_channel_choices()["channel"]:
                raise HTTPException(400, f"channel: no channel {channel!r} was ever watched")
            return channel
        return None

    def _list_channel_ids(self, reader: EventLogReader) -> set[str]:
        return {*reader.list_channels(), *(each.id for each in self._daemon.list_channels())}


def parse_clips(query: Query, reader: EventLogReader) -> frozenset[str] | None:
    """Return the clips that `clip` and `label` select, or None if neither is given."""
    if (clip := query.get_text("clip")) and clip not in reader.clip_ids:
        raise HTTPException(400, f"clip: no clip {clip!r} was ever registered")
    if not (texts := query.get_list("label")):
        return frozenset([reader.clip_ids[clip]]) if clip else None
    try:
        clips = LabelSelector.parse(texts, reader).clips
    except UserError as error:
        raise HTTPException(400, strip_option_dashes(str(error))) from error
    return clips & {reader.clip_ids[clip]} if clip else clips

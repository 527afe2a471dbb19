"""Messages between the daemon and the semantic process."""

from typing import NamedTuple

from monitor.ingest import ColourPicture
from monitor.times import StreamTime
from monitor.watchlist import Clip


class SetClips(NamedTuple):
    clips: tuple[Clip, ...]
    live: bool


class ChannelFrame(NamedTuple):
    channel: str
    picture: ColourPicture | None  # None when the channel stops.


class ClipTags(NamedTuple):
    clip: str
    tags: tuple[str, ...]


class SimilarityHit(NamedTuple):
    """Content similar to `clip` aired. It never counts as an airing."""

    channel: str
    clip: str
    start: StreamTime
    end: StreamTime
    distance: float


class ErrorReport(NamedTuple):
    message: str


type Request = SetClips | ChannelFrame | None  # None: no frame is queued, so index the next clip.
type Result = ClipTags | SimilarityHit | ErrorReport

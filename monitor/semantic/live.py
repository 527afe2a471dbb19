"""The semantic process's request handler."""

from collections import deque
from collections.abc import Iterable

from monitor.errors import UserError
from monitor.ingest import ColourPicture
from monitor.semantic import messages
from monitor.semantic.binary_codes import QUERY_SPACING_SECONDS, convert_to_cosine_distance
from monitor.semantic.matching import Matcher, References
from monitor.semantic.messages import ClipTags, ErrorReport, Request, Result, SimilarityHit
from monitor.semantic.search import SemanticSearch
from monitor.semantic.signatures import Match, Signature
from monitor.semantic.strategy import KeyFrameSampler
from monitor.times import StreamTime
from monitor.watchlist import Clip

MAX_GAP_SECONDS = 3.0  # A longer gap between pictures ends the matches in progress.
REPLAY_FRAMES = 60  # Replayed after a watchlist change, so that a copy on air is not lost.

type _Version = tuple[object, ...]


class LiveMatcher:
    """Indexes one clip per request, so that a long watchlist does not block the channels."""

    def __init__(self, search: SemanticSearch) -> None:
        self._search = search
        self._results: list[Result] = [ErrorReport(text) for text in search.problems]
        self._backlog: deque[Clip] = deque()
        self._live = self.busy = False
        self._versions: dict[str, _Version] = {}
        self._signatures: dict[str, Signature] = {}
        self._references = References({}, search.by_codes.method)
        self._channels: dict[str, _ChannelMatcher] = {}

    def handle_request(self, request: Request) -> list[Result]:
        match request:
            case messages.SetClips(clips, live):
                self._set_clips(clips, live)
            case messages.ChannelFrame(channel, None):
                self._flush_channel(channel)
            case messages.ChannelFrame(channel, ColourPicture() as picture):
                self._process_frame(channel, picture)
            case None if self._backlog:
                self._index_clip(self._backlog.popleft())
            case None:
                self._rebuild_references()
        results, self._results = self._results, []
        return results

    def _set_clips(self, clips: Iterable[Clip], live: bool) -> None:
        ids = {clip.id for clip in clips}
        self._live, self.busy = live, True
        self._versions = {id: seen for id, seen in self._versions.items() if id in ids}
        self._signatures = {id: kept for id, kept in self._signatures.items() if id in ids}
        self._backlog = deque(c for c in clips if self._versions.get(c.id) != self._get_version(c))

    def _get_version(self, clip: Clip) -> _Version:
        try:
            changed = clip.file.stat().st_ctime_ns
        except OSError:
            changed = None
        return clip.file, changed, clip.trim_in, clip.trim_out, self._live

    def _index_clip(self, clip: Clip) -> None:
        self._versions[clip.id] = self._get_version(clip)
        self._signatures.pop(clip.id, None)
        try:
            self._results.append(ClipTags(clip.id, self._search.tag_clip(clip)))
            if self._live:
                self._signatures[clip.id] = self._search.by_codes.index_clip(clip)
        except UserError as error:
            self._results.append(ErrorReport(str(error)))

    def _rebuild_references(self) -> None:
        self._references = References(self._signatures, self._search.by_codes.method)
        self.busy = False
        for name, channel in self._channels.items():
            self._report_matches(name, channel.set_references(self._references))

    def _process_frame(self, name: str, picture: ColourPicture) -> None:
        channel = self._channels.get(name)
        if channel is None or abs(picture.time - channel.sampler.next_time) > MAX_GAP_SECONDS:
            self._flush_channel(name)
            channel = self._channels[name] = _ChannelMatcher(self._references, picture.time)
        if shots := channel.sampler.process_frame(picture):
            block = self._search.by_codes.compute_signature(shots)
            self._report_matches(name, channel.process_block(block))

    def _flush_channel(self, name: str) -> None:
        if channel := self._channels.pop(name, None):
            self._report_matches(name, channel.flush_results())

    def _report_matches(self, channel: str, matches: Iterable[Match]) -> None:
        for match in matches:
            start, end = StreamTime(match.start), StreamTime(match.end)
            distance = convert_to_cosine_distance(match.distance)
            self._results.append(SimilarityHit(channel, match.clip, start, end, distance))


class _ChannelMatcher:
    """Matches one gapless interval of a channel."""

    def __init__(self, references: References, start: float) -> None:
        self.sampler = KeyFrameSampler(QUERY_SPACING_SECONDS, start)
        self._matcher = Matcher(references)
        self._recent: deque[Signature] = deque(maxlen=REPLAY_FRAMES)
        self._reported_until: dict[str, float] = {}

    def process_block(self, block: Signature) -> list[Match]:
        self._recent.append(block)
        return self._drop_reported(self._matcher.process_block(block))

    def flush_results(self) -> list[Match]:
        return self._drop_reported(self._matcher.flush_results())

    def set_references(self, references: References) -> list[Match]:
        self._matcher = Matcher(references)
        replayed = map(self._matcher.process_block, self._recent)
        return self._drop_reported(match for matches in replayed for match in matches)

    def _drop_reported(self, matches: Iterable[Match]) -> list[Match]:
        new = []
        for match in matches:
            if (match.start + match.end) / 2 > self._reported_until.get(match.clip, -1):
                self._reported_until[match.clip] = match.end
                new.append(match)
        return new

"""Client of the semantic process: tags for airings, and `similar` events for other air."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

import structlog

from monitor.config import Config
from monitor.daemon.protocol.messages import SemanticFrame
from monitor.events import Airing, Detected, Retracted, Similar
from monitor.semantic import (
    ClipTags,
    ErrorReport,
    SemanticSettings,
    Sidecar,
    SimilarityHit,
    require_extra,
)
from monitor.span import Span
from monitor.watchlist import IndexedClip

MAX_RECENT_AIRINGS = 200
"""Per channel. A similarity hit arrives seconds after the air that it refers to."""

log = structlog.get_logger()


class SemanticClient:
    def __init__(self, config: Config, publish_event: Callable[[Similar], None]) -> None:
        """Raise `UserError` if the extra is not installed."""
        require_extra(config.folksonomy, config.semantic_model)
        self.tags: dict[str, tuple[str, ...]] = {}
        self._publish_event = publish_event
        self._clips: dict[str, IndexedClip] = {}
        self._epochs: dict[str, float] = {}
        self._airing_spans = defaultdict[str, dict[str, Span]](dict)
        loop = asyncio.get_running_loop()

        def on_result(result: ClipTags | SimilarityHit | ErrorReport) -> None:
            loop.call_soon_threadsafe(self._handle_result, result)

        cache = config.state_dir / "semantic"
        settings = SemanticSettings(cache, config.folksonomy, config.semantic_model)
        self._sidecar = Sidecar(settings, on_result)

    def set_clips(self, clips: Mapping[str, IndexedClip], live: bool) -> None:
        self._clips = {name: each for name, each in clips.items() if each.has_picture}
        self._sidecar.set_clips([each.clip for each in self._clips.values()], live)

    def submit_frame(self, frame: SemanticFrame) -> None:
        self._epochs[frame.channel] = frame.at - frame.picture.time
        self._sidecar.process_frame(frame.channel, frame.picture)

    def flush_channel(self, channel: str) -> None:
        if channel in self._epochs:
            self._sidecar.flush_channel(channel)

    def record_event(self, event: Detected | Airing | Retracted) -> None:
        spans = self._airing_spans[event.channel]
        spans.pop(event.id, None)
        if isinstance(event, Retracted) or event.clip not in self._clips:
            return
        end = event.ended_at if isinstance(event, Airing) else event.expected_end_at
        if event.started_at and end:
            spans[event.id] = Span(event.started_at.timestamp(), end.timestamp())
        if len(spans) > MAX_RECENT_AIRINGS:
            del spans[min(spans, key=spans.__getitem__)]

    def close(self) -> None:
        self._sidecar.close()

    def _handle_result(self, result: ClipTags | SimilarityHit | ErrorReport) -> None:
        match result:
            case ClipTags():
                self.tags[result.clip] = result.tags
            case ErrorReport():
                log.warning("semantic matching", cause=result.message)
            case SimilarityHit() if result.clip in self._clips:
                self._publish_hit(result)

    def _publish_hit(self, hit: SimilarityHit) -> None:
        start, end = (self._epochs[hit.channel] + time for time in (hit.start, hit.end))
        spans = self._airing_spans[hit.channel].values()
        overlap = sum(max(0, min(end, span.end) - max(start, span.start)) for span in spans)
        if overlap > (end - start) / 2:
            return
        self._publish_event(
            Similar(
                id=secrets.token_hex(8),
                channel=hit.channel,
                clip=hit.clip,
                labels=self._clips[hit.clip].clip.labels,
                start=round(hit.start, 3),
                end=round(hit.end, 3),
                started_at=datetime.fromtimestamp(start, UTC),
                ended_at=datetime.fromtimestamp(end, UTC),
                distance=round(hit.distance, 3),
            )
        )

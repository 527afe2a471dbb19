"""Handles the supervisor's requests in a worker, without blocking its engines."""

import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import structlog

from monitor.clock import Clock
from monitor.daemon.protocol.messages import (
    ChunkRequest,
    Excerpt,
    ExcerptRequest,
    Report,
    RequestEnvelope,
    Response,
    ThumbnailRequest,
)
from monitor.daemon.worker.channel_pipeline import ChannelPipeline
from monitor.errors import UserError
from monitor.ingest import render_still
from monitor.priority import lower_thread_priority
from monitor.times import StreamTime

CHUNK_BYTES = 1_000_000
EXCERPT_TIMEOUT_SECONDS = 20.0
"""The wait for an excerpt's end, in addition to its margin. HLS delivers whole segments."""

log = structlog.get_logger()


class RequestHandler:
    """Called on the thread that feeds the engines. Slow jobs run on low-priority threads."""

    def __init__(
        self,
        pipelines: Mapping[str, ChannelPipeline],
        send_report: Callable[[Report], None],
        scratch_directory: Path,
        clock: Clock,
    ) -> None:
        self._pipelines, self._send_report = pipelines, send_report
        self._scratch_directory, self._clock = scratch_directory, clock
        self._executor = ThreadPoolExecutor(2, "request", lower_thread_priority)
        self._pending_excerpts: dict[int, tuple[ExcerptRequest, ChannelPipeline, float]] = {}

    def handle_request(self, envelope: RequestEnvelope) -> None:
        request_id, request = envelope.request_id, envelope.request
        if isinstance(request, ChunkRequest):
            self._submit_job(request_id, partial(self._read_chunk, request))
            return
        assert isinstance(request, ThumbnailRequest | ExcerptRequest)
        pipeline = self._pipelines.get(request.channel)
        if pipeline is None:
            self._send_report(Response(request_id, error=f"{request.channel} is not being watched"))
        elif isinstance(request, ThumbnailRequest):
            self._run_job(request_id, pipeline.receiver.encode_snapshot)
        else:
            deadline = self._clock.monotonic() + request.margin_seconds + EXCERPT_TIMEOUT_SECONDS
            self._pending_excerpts[request_id] = request, pipeline, deadline

    def submit_due_excerpts(self) -> None:
        for request_id, (request, pipeline, deadline) in list(self._pending_excerpts.items()):
            _, end = _to_stream_span(request, pipeline)
            has_aired = pipeline.receiver.now > end + request.margin_seconds
            if has_aired or pipeline.state == "down" or self._clock.monotonic() > deadline:
                del self._pending_excerpts[request_id]
                self._submit_job(request_id, partial(self._cut_excerpt, request, pipeline))

    def _submit_job(self, request_id: int, job: Callable[[], object]) -> None:
        self._executor.submit(self._run_job, request_id, job)

    def _run_job(self, request_id: int, job: Callable[[], object]) -> None:
        try:
            self._send_report(Response(request_id, job()))
        except (UserError, OSError) as error:
            self._send_report(Response(request_id, error=str(error)))
        except Exception:
            log.exception("a worker request failed")
            self._send_report(Response(request_id, error="the worker failed; see the log"))

    def _cut_excerpt(self, request: ExcerptRequest, pipeline: ChannelPipeline) -> Excerpt:
        if not pipeline.spool:
            raise UserError("packets are kept only when the configuration has 'evidence'")
        (start, end), margin = _to_stream_span(request, pipeline), request.margin_seconds
        if end <= start:
            raise UserError("the spool has no packets of this period")
        pipeline.spool.require_packets(start)
        path = self._scratch_directory / f"{secrets.token_hex(6)}.mp4"
        try:
            first = pipeline.spool.export_range(start - margin, end + margin, path)
            thumbnail = render_still(path, (start + end) / 2 - first)
            first_time = request.start + (first - start)
            return Excerpt(path.name, path.stat().st_size, first_time, thumbnail)
        except BaseException:
            path.unlink(missing_ok=True)
            raise

    def _read_chunk(self, request: ChunkRequest) -> bytes:
        path = self._scratch_directory / request.name
        with path.open("rb") as excerpt:
            excerpt.seek(request.offset)
            chunk = excerpt.read(CHUNK_BYTES)
        if not chunk:
            path.unlink()
        return chunk


def _to_stream_span(
    request: ExcerptRequest, pipeline: ChannelPipeline
) -> tuple[StreamTime, StreamTime]:
    convert = pipeline.to_stream_time if request.is_unix_time else StreamTime
    return convert(request.start), convert(request.end)

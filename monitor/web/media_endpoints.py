"""The API's media routes. A request names a clip or an airing, and never a path."""

from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response

from monitor.catalogue import AdCatalogue, Copy, Entry
from monitor.errors import UserError
from monitor.ingest import render_still
from monitor.logs import redact_secrets
from monitor.span import Span
from monitor.times import StreamTime, UnixTime
from monitor.watchlist import IndexedClip, get_user_cache_directory
from monitor.web.daemon_api import DaemonApi
from monitor.web.downloads import build_download
from monitor.web.previews import WHOLE_FILE, PreviewCache
from monitor.web.query import Query

_MAX_EXCERPT_SECONDS = 1800
_FRAME_EXCERPT_SECONDS = 0.2


class MediaEndpoints:
    def __init__(self, daemon: DaemonApi, state_dir: Path) -> None:
        self._daemon, self._state_dir = daemon, state_dir
        self._previews = PreviewCache(get_user_cache_directory() / "previews")

    def get_thumbnail(self, query: Query) -> Response:
        jpeg = self._daemon.get_thumbnail(query.get_text("channel"))
        return _build_jpeg_response(jpeg, "the channel has sent no picture")

    def get_master(self, query: Query) -> Response:
        return _build_file_response(self._find_clip(query).clip.file)

    def get_master_preview(self, query: Query) -> Response:
        master = self._find_clip(query)
        clip, span = master.clip, WHOLE_FILE
        if clip.trim_in or clip.trim_out:
            span = Span(clip.trim_in, clip.trim_in + master.seconds)
        return self._build_preview_response(clip.file, span)

    def get_master_frame(self, query: Query) -> Response:
        master = self._find_clip(query)
        at = query.get_number("at", master.clip.trim_in + master.seconds / 2)
        jpeg = _read_cached_frame(master.clip.file, master.digest, at, _get_width(query))
        return _build_jpeg_response(jpeg)

    def get_excerpt_preview(self, query: Query) -> Response:
        excerpt = self._daemon.find_evidence(query.get_text("id")).excerpt
        return self._build_preview_response(excerpt, WHOLE_FILE)

    def get_excerpt(self, query: Query) -> Response:
        return _build_file_response(self._daemon.find_evidence(query.get_text("id")).excerpt)

    def get_excerpt_frame(self, query: Query) -> Response:
        evidence = self._daemon.find_evidence(query.get_text("id"))
        if evidence.thumbnail and not query.get_text("at"):
            return _build_file_response(evidence.thumbnail)
        at = query.get_number("at", evidence.lead_seconds)
        return _build_jpeg_response(render_still(evidence.excerpt, at, _get_width(query)))

    def get_entry_picture(self, query: Query) -> Response:
        if picture := self._find_entry(query).picture:
            return FileResponse(_require_file(picture))
        return _build_jpeg_response(None, "no picture was kept")

    def get_entry_copy(self, query: Query) -> Response:
        return _build_file_response(self._find_copy(query).path)

    def get_entry_preview(self, query: Query) -> Response:
        copy = self._find_copy(query)
        return self._build_preview_response(copy.path, Span(copy.start, copy.end))

    def cut_excerpt(self, query: Query) -> Response:
        channel, start = query.get_text("channel"), query.get_number("start", -1)
        end = query.get_number("end", -1, start, start + _MAX_EXCERPT_SECONDS)
        write = partial(self._daemon.cut_excerpt, channel, StreamTime(start), StreamTime(end))
        return build_download(write, f"{channel}-{start:.0f}-{end:.0f}")

    def export_range(self, query: Query) -> Response:
        channel, start = query.get_text("channel"), query.get_number("from", -1)
        end = query.get_number("to", -1, start)
        write = partial(self._daemon.export_range, channel, UnixTime(start), UnixTime(end))
        return build_download(write, f"{channel}-{start:.0f}-{end:.0f}")

    def get_channel_frame(self, query: Query) -> Response:
        channel, start = query.get_text("channel"), StreamTime(query.get_number("at", -1))
        try:
            with TemporaryDirectory(prefix="monitor-") as directory:
                end = start + _FRAME_EXCERPT_SECONDS
                file = self._daemon.cut_excerpt(channel, start, end, Path(directory))
                return _build_jpeg_response(render_still(file, 0))
        except UserError as error:
            return _build_jpeg_response(None, redact_secrets(str(error)))

    def _build_preview_response(self, file: Path, span: Span) -> Response:
        preview = self._previews.get_preview(_require_file(file), span)
        return FileResponse(preview, media_type="video/mp4")

    def _find_entry(self, query: Query) -> Entry:
        with AdCatalogue(self._state_dir) as catalogue:
            return catalogue.get_entry(query.get_text("id"))

    def _find_copy(self, query: Query) -> Copy:
        if copy := self._find_entry(query).copy:
            return copy
        raise HTTPException(404, "the entry has no playable copy")

    def _find_clip(self, query: Query) -> IndexedClip:
        if master := self._daemon.get_watchlist().clips.get(query.get_text("id")):
            return master
        raise HTTPException(404, "there is no such clip on the watchlist")


def _get_width(query: Query) -> int:
    return int(query.get_number("width", 480, 16, 1920))


@lru_cache(maxsize=256)
def _read_cached_frame(file: Path, digest: str, at: float, width: int) -> bytes | None:
    """`digest` is part of the cache key, so that new content gets a new frame."""
    return render_still(file, at, width)


def _build_jpeg_response(jpeg: bytes | None, reason: str = "it has sound only") -> Response:
    if jpeg:
        return Response(jpeg, media_type="image/jpeg")
    return Response(status_code=204, headers={"X-Reason": quote(reason)})


def _build_file_response(file: Path) -> Response:
    return FileResponse(_require_file(file), filename=file.name)


def _require_file(file: Path) -> Path:
    if not file.is_file():
        raise UserError(f"{file.name} no longer exists")
    return file

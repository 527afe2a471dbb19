"""Opens an http or https URL by its content: HLS, DASH, a list of links, or a media stream."""

import hashlib
import re
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import chain
from urllib.parse import urljoin

import httpx2

from monitor.errors import UserError
from monitor.ingest.demux.demuxer import Demuxer, MergedDemuxer
from monitor.ingest.demux.tracks import SourceTiming
from monitor.ingest.sources.byte_stream import open_byte_stream
from monitor.ingest.sources.http_client import Document, HttpClient, read_document
from monitor.ingest.sources.segmented.session import SegmentedSession
from monitor.ingest.sources.source import Source
from monitor.ingest.sources.stop_signal import StopSignal

_SNIFF_BYTES = 16
_TEXT_START = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:#EXTM3U|\[playlist]|https?://|<\?xml|<MPD)", re.I
)
_LINK = re.compile(r"^(?:File\d+=)?((?![#\[]|\w+=)\S+)\s*$", re.IGNORECASE | re.MULTILINE)
_MAX_LINKS = 4
_HEAD_BYTES = 65_536


class HttpSource:
    def __init__(self, source: Source, watched_until: float | None, stop: StopSignal) -> None:
        self.can_wait = False
        """Whether the server keeps the data that is not read yet."""
        self._source, self._stop = source, stop
        self._recording_id = hashlib.sha256(source.url.partition("?")[0].encode()).hexdigest()
        self._session = SegmentedSession(self._recording_id, watched_until, stop)
        self._client: HttpClient | None = None
        self._replay_filter = _ReplayFilter()

    @property
    def needs_reopen(self) -> bool:
        return self._client is not None and self._session.at_boundary

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    @contextmanager
    def open_demuxer(self) -> Iterator[Demuxer | MergedDemuxer]:
        with ExitStack() as stack:
            if self.needs_reopen:
                yield stack.enter_context(self._session.open_demuxer())
                return
            self._client = self._client or HttpClient(self._source.url, self._source.ca_file)
            yield self._open_url(self._client, self._client.url, stack, is_top_level=True)

    def _open_url(
        self, client: HttpClient, url: str, stack: ExitStack, *, is_top_level: bool
    ) -> Demuxer | MergedDemuxer:
        response = stack.enter_context(client.open_response(url))
        chunks, head = response.iter_bytes(), b""
        while len(head) < _SNIFF_BYTES and (chunk := next(chunks, b"")):
            head += chunk
        if not _TEXT_START.match(head):
            return stack.enter_context(self._open_stream(response, chain([head], chunks)))
        document = read_document(chain([head], chunks), str(response.url))
        self.can_wait = True
        if "#EXT-X-" in document.text or "<MPD" in document.text:
            self._session.connect(client, url, document)
            return stack.enter_context(self._session.open_demuxer())
        error = UserError("it sent no picture or sound that can be read")
        is_link_list = is_top_level and not document.text.startswith("<")
        for link in _parse_links(document) if is_link_list else []:
            try:
                with ExitStack() as attempt:
                    demuxer = self._open_url(client, link, attempt, is_top_level=False)
                    stack.enter_context(attempt.pop_all())
                    return demuxer
            except UserError as caught:
                error = caught
        raise error

    def _open_stream(
        self, response: httpx2.Response, chunks: Iterator[bytes]
    ) -> AbstractContextManager[Demuxer]:
        """Live servers send Content-Length too, so a file is recognised by its validator."""
        headers = response.headers
        self.can_wait = "Content-Length" in headers
        is_icy = any(name.startswith("icy-") for name in headers)
        has_validator = "ETag" in headers or "Last-Modified" in headers
        is_file = self.can_wait and has_validator and not is_icy
        timing = SourceTiming(recording_id=self._recording_id if is_file else None)
        new_chunks = self._replay_filter.filter_body(chunks, headers.get("Content-Length"), is_file)
        return open_byte_stream(new_chunks, self._stop.clock, timing)


class _ReplayFilter:
    """Skips the bytes that were already read, when a server sends the same finite body again."""

    def __init__(self) -> None:
        self._length: str | None = None
        self._head = b""
        self._byte_count = 0

    def filter_body(
        self, chunks: Iterator[bytes], length: str | None, is_file: bool
    ) -> Generator[bytes]:
        was_complete = self._length == str(self._byte_count)
        held = b""
        if length == self._length and (is_file or was_complete):
            while len(held) < len(self._head) and self._head.startswith(held):
                if not (chunk := next(chunks, b"")):
                    break
                held += chunk
        if not (held and held.startswith(self._head)):
            self._length, self._head, self._byte_count = length, b"", 0
        elif was_complete:
            raise UserError(f"the server sent the same {length} bytes again")
        offset = 0
        for chunk in chain([held], chunks):
            new_bytes = chunk[max(0, self._byte_count - offset) :]
            offset += len(chunk)
            self._byte_count += len(new_bytes)
            self._head += new_bytes[: _HEAD_BYTES - len(self._head)]
            yield new_bytes


def _parse_links(document: Document) -> list[str]:
    """Return the first entries of an M3U or PLS file, which name mirrors of one stream."""
    return [urljoin(document.url, link) for link in _LINK.findall(document.text)[:_MAX_LINKS]]

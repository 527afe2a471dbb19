"""A loopback HTTP server, an HLS origin on a manual clock, and a reader that records packets."""

import ssl
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av

from monitor.errors import UserError
from monitor.ingest import SourceReader

SEGMENT_SECONDS = 2


@dataclass
class Reply:
    body: bytes | str = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    """A value of None leaves that header out."""
    protocol: str = "HTTP/1.1"


@contextmanager
def serve_http(handle_request, certificate=None):
    """`handle_request(request)` returns a `Reply`, a body, or a status code."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def handle(self):
            with suppress(OSError):
                super().handle()

        def do_GET(self):
            reply = handle_request(self)
            if not isinstance(reply, Reply):
                reply = Reply(status=reply) if isinstance(reply, int) else Reply(reply)
            body = reply.body.encode() if isinstance(reply.body, str) else reply.body
            headers = {"Content-Length": len(body), **reply.headers}
            lines = [f"{name}: {value}\r\n" for name, value in headers.items() if value is not None]
            self.wfile.write(f"{reply.protocol} {reply.status} X\r\n{''.join(lines)}\r\n".encode())
            self.wfile.write(body)
            self.close_connection = headers["Content-Length"] != len(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class HlsOrigin:
    """Lists segment 0 at time 0, and one more every 2 s. `NAME.m3u8` lists `NAME-INDEX.ts`."""

    def __init__(self, segments, clock):
        self.segments, self.clock = segments, clock
        self.master = None
        self.tags = {}
        """The lines before each segment index."""
        self.intercept = lambda request: None
        self.requests = []

    def count_listed(self, delay_seconds=0):
        return int((self.clock.monotonic() - delay_seconds) // SEGMENT_SECONDS) + 1

    def build_playlist(self, name, listed_count=None, first_index=0, sequence_offset=0):
        total_count = len(self.segments[name.partition("_")[0]])
        end = min(self.count_listed() if listed_count is None else listed_count, total_count)
        start = max(first_index, end - 5)
        lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:2"]
        lines.append(f"#EXT-X-MEDIA-SEQUENCE:{start + sequence_offset}")
        for index in range(start, end):
            lines += [self.tags.get(index, ""), "#EXTINF:2,", f"{name}-{index}.ts"]
        return "\n".join([*lines, ""])

    def load_segment(self, path):
        name, index = path.strip("/").partition(".")[0].split("-")
        return self.segments[name.partition("_")[0]][int(index)]

    def handle_request(self, request):
        self.requests.append((request.path, self.clock.monotonic()))
        if (reply := self.intercept(request)) is not None:
            return reply
        name, _, suffix = request.path[1:].partition("?")[0].partition(".")
        if name == "master":
            return self.master() if self.master else self.build_playlist("av")
        return self.build_playlist(name) if suffix == "m3u8" else self.load_segment(request.path)


@dataclass
class ReadResult:
    packets: list = field(default_factory=list)
    errors: list = field(default_factory=list)
    has_ended: bool = False

    def get_payloads(self, sound_number=None):
        """Of the picture, or of one sound track."""
        return [
            bytes(each.packet)
            for each in self.packets
            if getattr(each.track, "number", None) == sound_number
        ]

    @property
    def continuations(self):
        layouts = dict.fromkeys(each.layout for each in self.packets)
        return [layout.is_continuation for layout in layouts]


def read_source(source, clock, seconds):
    """Read on this thread, and reconnect after each error until the clock reaches `seconds`."""
    reader, result = SourceReader(source, [None], clock=clock), ReadResult()
    while clock.monotonic() < seconds and not result.has_ended:
        try:
            with closing(reader.read_packets()) as packets:
                for packet in packets:
                    result.packets.append(packet)
            result.has_ended = True
        except UserError as error:
            result.errors.append(str(error))
            clock.advance(1)
    return result


def demux_payloads(path, kind):
    with av.open(path) as container:
        return [bytes(packet) for packet in container.demux(**{kind: 0}) if packet.size]

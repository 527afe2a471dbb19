"""The ways in which a FakeSource's transport stream reaches loopback."""

import socket
import threading
import time
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from monitor.demo.daemon_process import find_free_ports
from monitor.demo.playout import send_datagrams


class UdpTransport:
    def __init__(self):
        (self.port,) = find_free_ports(1, socket.SOCK_DGRAM)
        self.url = f"udp://127.0.0.1:{self.port}"
        self._on = False

    def set_enabled(self, on):
        self._on = on

    def send_data(self, data):
        if self._on:
            send_datagrams([data], self.port)

    def end_group(self, seconds, is_continuous):
        pass


class HttpTransport:
    def __init__(self):
        (self.port,) = find_free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"
        self._listener, self._clients = None, []
        self._lock = threading.Lock()

    def set_enabled(self, on):
        with self._lock:
            for connection in filter(None, (self._listener, *self._clients)):
                connection.close()
            self._listener, self._clients = None, []
            if on:
                self._listener = socket.create_server(("127.0.0.1", self.port))
                self._listener.setblocking(False)

    def send_data(self, data):
        with self._lock:
            if self._listener:
                self._accept_client()
            for client in self._clients[:]:
                try:
                    client.sendall(data)
                except OSError:
                    self._clients.remove(client)
                    client.close()

    def end_group(self, seconds, is_continuous):
        pass

    def _accept_client(self):
        with suppress(OSError):
            client, _ = self._listener.accept()
            client.settimeout(0.2)
            client.recv(4096)
            client.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: video/mp2t\r\n\r\n")
            self._clients.append(client)


class HlsTransport:
    """Each group of pictures is a segment."""

    def __init__(self):
        (self.port,) = find_free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}/live.m3u8"
        self._server, self._open_segment, self._names = None, bytearray(), count()
        self.reset_sequence()

    def reset_sequence(self):
        self._segments, self._sequence = deque(maxlen=6), count()

    def set_enabled(self, on):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler) if on else None
        if self._server:
            self._server.files = self._list_files
            threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def send_data(self, data):
        self._open_segment += data

    def end_group(self, seconds, is_continuous):
        data, self._open_segment = bytes(self._open_segment), bytearray()
        if data:
            name, mark = (
                f"/{next(self._names)}.ts",
                "" if is_continuous else "#EXT-X-DISCONTINUITY\n",
            )
            entry = f"{mark}#EXTINF:{seconds:.3f},\n{name}\n"
            self._segments.append((next(self._sequence), entry, name, data))

    def _list_files(self):
        segments = list(self._segments)
        first = segments[0][0] if segments else 0
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:{first}\n"
        playlist += "".join(entry for _, entry, _, _ in segments)
        return {"/live.m3u8": playlist.encode(), **{name: data for _, _, name, data in segments}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(
            0.05
        )  # A network's delay, during which `find_reader_process` can see the client.
        body = self.server.files().get(self.path, b"")
        with suppress(OSError):
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


TRANSPORTS = {"udp": UdpTransport, "http": HttpTransport, "hls": HlsTransport}

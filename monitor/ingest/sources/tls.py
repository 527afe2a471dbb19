"""Certificate verification. The FFmpeg inside PyAV does not verify dependably, so Python does."""

import socket
import ssl
from pathlib import Path
from urllib.parse import urlsplit

import certifi

from monitor.ingest.demux.tracks import READ_TIMEOUT_SECONDS

TLS_PORTS = {"rtsps": 322, "rtmps": 443}


def create_tls_context(ca_file: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_file)
    if ca_file:
        # Strict mode needs X.509 extensions that a plain `openssl req -x509` does not write.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    else:
        context.load_verify_locations(certifi.where())
    return context


def check_certificate(url: str, ca_file: Path | None) -> None:
    """FFmpeg does not say why it refuses a certificate, nor match one to an IP address."""
    parts = urlsplit(url)
    address = parts.hostname, parts.port or TLS_PORTS[parts.scheme]
    with socket.create_connection(address, READ_TIMEOUT_SECONDS) as connection:
        create_tls_context(ca_file).wrap_socket(connection, server_hostname=parts.hostname).close()


def get_ffmpeg_tls_options(ca_file: Path | None) -> dict[str, str]:
    return {"tls_verify": "1", "ca_file": str(ca_file or certifi.where())}

"""Downloads a segment whole, and removes its encryption and ID3 tags."""

import re

from monitor.errors import UserError
from monitor.ingest.sources.http_client import HttpClient, read_body
from monitor.ingest.sources.segmented.playlist import Key, Resource

_MAX_SEGMENT_BYTES, _MAX_KEY_RESPONSE_BYTES = 256_000_000, 65_536
_TS_PACKET_BYTES, _ID3_HEADER_BYTES = 188, 10
_ID3_TIMESTAMP = re.compile(rb"com\.apple\.streaming\.transportStreamTimestamp\0(.{8})", re.DOTALL)


class SegmentLoader:
    def __init__(self, client: HttpClient) -> None:
        self._client = client
        self._key_url, self._key_bytes = "", b""

    def load_resource(self, resource: Resource, sequence: int) -> bytes:
        """`sequence` is the default initialization vector (RFC 8216, section 5.2)."""
        data = self._download_resource(resource)
        return self._decrypt_segment(data, resource.key, sequence) if resource.key else data

    def _download_resource(self, resource: Resource) -> bytes:
        byte_range = resource.byte_range
        with self._client.open_response(resource.url, byte_range) as response:
            data = read_body(response.iter_bytes(), _MAX_SEGMENT_BYTES)
        if byte_range:
            # A server without range support answers 200 with the whole resource.
            data = data if response.status_code == 206 else data[byte_range.start : byte_range.stop]
            is_complete = len(data) == len(byte_range)
        elif "Content-Length" in response.headers or resource.key:
            is_complete = bool(data)
        else:
            is_complete = bool(data) and not (data[0] == 0x47 and len(data) % _TS_PACKET_BYTES)
        if not is_complete:
            raise UserError(f"the response was cut off after {len(data)} bytes")
        return data

    def _decrypt_segment(self, data: bytes, key: Key, sequence: int) -> bytes:
        # Imported here, because it adds 6 MB to the worker.
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
        from cryptography.hazmat.primitives.padding import PKCS7

        if key.url != self._key_url:
            try:
                with self._client.open_response(key.url) as response:
                    self._key_bytes = read_body(response.iter_bytes(), _MAX_KEY_RESPONSE_BYTES)
            except UserError as error:
                raise UserError(f"its AES-128 key: {error}") from None
            self._key_url = key.url
        try:
            mode = modes.CBC(key.initialization_vector or sequence.to_bytes(16))
            decryptor = Cipher(algorithms.AES128(self._key_bytes), mode).decryptor()
            unpadder = PKCS7(128).unpadder()
            padded = decryptor.update(data) + decryptor.finalize()
            return unpadder.update(padded) + unpadder.finalize()
        except ValueError:
            self._key_url = ""
            raise UserError("its AES-128 key does not decrypt it") from None


def split_packed_audio(data: bytes) -> tuple[bytes, float | None]:
    """Return the data after any ID3 tags, and their timestamp (RFC 8216, section 3.4)."""
    end = 0
    while data.startswith(b"ID3", end) and len(data) >= end + _ID3_HEADER_BYTES:
        size_bytes = reversed(data[end + 6 : end + _ID3_HEADER_BYTES])
        has_footer = bool(data[end + 5] & 0x10)
        end += sum(byte << 7 * index for index, byte in enumerate(size_bytes))
        end += _ID3_HEADER_BYTES * (1 + has_footer)
    timestamp = _ID3_TIMESTAMP.search(data, 0, end)
    return data[end:], int.from_bytes(timestamp[1]) / 90_000 if timestamp else None

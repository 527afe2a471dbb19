"""Parses a media playlist (RFC 8216, sections 4.3.2 and 4.3.3)."""

from collections.abc import Mapping
from urllib.parse import urljoin

from monitor.errors import UserError
from monitor.ingest.sources.http_client import Document
from monitor.ingest.sources.segmented.hls_tags import (
    TagReader,
    parse_attributes,
    translate_parse_errors,
)
from monitor.ingest.sources.segmented.playlist import (
    Key,
    MediaPlaylist,
    MediaSegment,
    Resource,
    clamp_target,
    parse_unix_time,
)


@translate_parse_errors()
def parse_media_playlist(document: Document, master_variables: Mapping[str, str]) -> MediaPlaylist:
    segments: list[MediaSegment] = []
    sequence, duration_seconds, target_seconds, next_offset = 0, 0.0, 1, 0
    init_section = unix_time = byte_range = None
    discontinuity = has_ended = is_gap = is_vod = False
    keys: dict[str, dict[str, str]] = {}
    for tag, value in TagReader(document, master_variables):
        match tag:
            case "#EXTINF":
                duration_seconds = float(value.partition(",")[0])
            case "#EXT-X-MEDIA-SEQUENCE":
                sequence = int(value)
            case "#EXT-X-TARGETDURATION":
                target_seconds = clamp_target(float(value))
            case "#EXT-X-DISCONTINUITY":
                discontinuity = True
            case "#EXT-X-GAP":
                is_gap = True
            case "#EXT-X-ENDLIST":
                has_ended = True
            case "#EXT-X-PLAYLIST-TYPE":
                is_vod = value == "VOD"
            case "#EXT-X-PROGRAM-DATE-TIME":
                unix_time = parse_unix_time(value)
            case "#EXT-X-BYTERANGE":
                byte_range = _parse_byte_range(value, next_offset)
                next_offset = byte_range.stop
            case "#EXT-X-KEY":
                attributes = parse_attributes(value)
                keys[attributes.get("KEYFORMAT", "identity")] = attributes
                if attributes["METHOD"] == "NONE":
                    keys.clear()
            case "#EXT-X-MAP":
                attributes = parse_attributes(value)
                range_text = attributes.get("BYTERANGE")
                init_range = _parse_byte_range(range_text, 0) if range_text else None
                key = _select_key(keys, document.url)
                init_section = Resource(document.url, attributes["URI"], init_range, key)
            case "":
                media = Resource(document.url, value, byte_range, _select_key(keys, document.url))
                segment = MediaSegment(
                    sequence,
                    sequence + 1,
                    media,
                    duration_seconds,
                    init_section,
                    discontinuity,
                    unix_time,
                )
                if not is_gap:
                    segments.append(segment)
                sequence, unix_time = sequence + 1, unix_time and unix_time + duration_seconds
                byte_range, discontinuity, is_gap = None, False, False
    return MediaPlaylist(segments, target_seconds, has_ended or is_vod, is_vod)


def _select_key(keys: Mapping[str, Mapping[str, str]], base_url: str) -> Key | None:
    """`keys` maps each KEYFORMAT to the attributes of its latest EXT-X-KEY."""
    if not keys:
        return None
    key_format = "identity" if "identity" in keys else next(iter(keys))
    attributes = keys[key_format]
    if (key_format, attributes["METHOD"]) != ("identity", "AES-128"):
        raise UserError(
            f"the HLS stream is encrypted with METHOD={attributes['METHOD']} and "
            f"KEYFORMAT={key_format}; only AES-128 with an identity key can be read"
        )
    vector = int(attributes["IV"], 16).to_bytes(16) if "IV" in attributes else None
    return Key(urljoin(base_url, attributes["URI"]), vector)


def _parse_byte_range(text: str, default_offset: int) -> range:
    length, _, offset = text.partition("@")
    start = int(offset) if offset else default_offset
    return range(start, start + int(length))

"""Selects the media playlists to follow from a master playlist (RFC 8216, section 4.3.4)."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urljoin

from monitor.ingest.demux.demuxer import MAX_SOUND_TRACKS
from monitor.ingest.sources.http_client import Document
from monitor.ingest.sources.segmented.hls_media import parse_media_playlist
from monitor.ingest.sources.segmented.hls_tags import (
    TagReader,
    parse_attributes,
    translate_parse_errors,
)
from monitor.ingest.sources.segmented.playlist import (
    MIN_HEIGHT,
    MediaPlaylist,
    PlaylistLink,
    Selection,
)

_MIN_BANDWIDTH = 500_000
"""Stands in for `MIN_HEIGHT` where no resolution is declared. Sound alone needs less."""
_VIDEO_CODECS = re.compile("avc|hvc|hev|dvh|av01|vp0|mp4v")

type _Attributes = dict[str, str]


@dataclass(frozen=True)
class HlsLink:
    url: str
    master_variables: Mapping[str, str] = field(default_factory=dict, compare=False)

    def parse_playlist(self, document: Document, unix_time: float) -> MediaPlaylist:
        return parse_media_playlist(document, self.master_variables)


@translate_parse_errors()
def select_hls_playlists(document: Document) -> Selection:
    """A media playlist selects itself."""
    tags, attributes = TagReader(document), None
    variants, sounds = [], []
    for tag, value in tags:
        if tag == "#EXT-X-STREAM-INF":
            attributes = parse_attributes(value)
        elif tag == "#EXT-X-MEDIA" and (media := parse_attributes(value)).get("TYPE") == "AUDIO":
            sounds.append(media)
        elif not tag and attributes is not None:
            variants.append({**attributes, "URI": value})
    if not variants:
        return Selection([[HlsLink(document.url)]])

    def list_sound_uris(variant: _Attributes) -> list[str]:
        group = [each for each in sounds if each.get("GROUP-ID") == variant.get("AUDIO")]
        group.sort(key=lambda each: each.get("DEFAULT") != "YES")
        return [each.get("URI", variant["URI"]) for each in group[:MAX_SOUND_TRACKS]]

    variants.sort(key=_rank_variant)
    best = variants[0]
    rows = [
        list(dict.fromkeys([each["URI"], *list_sound_uris(each)]))
        for each in variants
        if _can_replace(each, best)
    ]
    links: list[list[PlaylistLink]] = [
        [
            HlsLink(urljoin(document.url, uri), tags.variables)
            for uri in dict.fromkeys(row[index] for row in rows if index < len(row))
        ]
        for index in range(len(rows[0]))
    ]
    return Selection(links, best["URI"] in list_sound_uris(best))


def _rank_variant(variant: _Attributes) -> tuple[int, float, float]:
    """Lowest for the variant that is cheapest to decode among those with enough detail."""
    height = int(variant.get("RESOLUTION", "0x0").lower().partition("x")[2])
    bandwidth = _get_bandwidth(variant)
    if height:
        return 0, max(0, MIN_HEIGHT - height), bandwidth
    kind = 2 if "CODECS" not in variant else 1 if _VIDEO_CODECS.search(variant["CODECS"]) else 3
    return kind, max(0, _MIN_BANDWIDTH - bandwidth), bandwidth


def _can_replace(variant: _Attributes, best: _Attributes) -> bool:
    """A fallback must not be the sound-only variant, whether or not that is declared."""
    is_same_kind = _rank_variant(variant)[0] == _rank_variant(best)[0]
    return is_same_kind and _get_bandwidth(variant) >= _get_bandwidth(best) / 2


def _get_bandwidth(variant: _Attributes) -> int:
    return int(float(variant.get("BANDWIDTH", 0)))

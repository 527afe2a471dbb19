"""The catalogue of discovered ads."""

from math import inf
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from monitor.catalogue import AdCatalogue, Entry, EntryFilter, EntryKind, EntryState
from monitor.span import Span
from monitor.web.daemon_api import DaemonApi
from monitor.web.filters import Filters
from monitor.web.query import Json, Query, format_span, format_utc
from monitor.web.word_search import find_word_hits

_STATES: tuple[EntryState, ...] = ("new", "named", "ignored")
_KINDS: tuple[EntryKind, ...] = ("ad", "programme")
_ORDERS: tuple[Literal["last_seen", "count"], ...] = ("last_seen", "count")
_ENTRIES_PER_PAGE = 24


class CatalogueViews:
    def __init__(self, daemon: DaemonApi, state_dir: Path, filters: Filters) -> None:
        self._daemon, self._state_dir, self._filters = daemon, state_dir, filters

    def list_entries(self, query: Query) -> Json:
        window, order = query.get_window(), query.get_choice("order", _ORDERS, "last_seen")
        scores, untagged_count = find_word_hits(self._daemon, query, "catalogue")
        selection = EntryFilter(
            self._filters.parse_channel(query),
            None if window == Span(-inf, inf) else window,
            query.get_choice("kind", _KINDS, "ad"),
            [query.get_choice("state", _STATES, "new")],
            scores,
        )
        with AdCatalogue(self._state_dir) as catalogue:
            indexes, page = query.get_page(catalogue.count_entries(selection), _ENTRIES_PER_PAGE)
            if scores:
                found = catalogue.list_entries(selection)
                entries = sorted(found, key=lambda entry: -scores[entry.id])[indexes]
            else:
                offset, limit = indexes.start, indexes.stop - indexes.start
                entries = catalogue.list_entries(selection, order=order, offset=offset, limit=limit)
        described = [_describe_entry(e) | {"score": scores and scores[e.id]} for e in entries]
        return {**page, "entries": described, "untagged_count": untagged_count}

    def get_entry(self, query: Query) -> Json:
        with AdCatalogue(self._state_dir) as catalogue:
            entry = catalogue.get_entry(query.get_text("id"))
            total = catalogue.count_sightings(entry=entry.id, with_airings=True)
            indexes, page = query.get_page(total, 20)
            sightings = catalogue.list_sightings(
                entry=entry.id,
                with_airings=True,
                newest_first=True,
                offset=indexes.start,
                limit=indexes.stop - indexes.start,
            )
            links = [each._asdict() for each in catalogue.list_links(entry.id)]
        rows = [
            {"channel": each.channel, **format_span(each.start, each.end), "airing": each.airing}
            for each in sightings
        ]
        return {"entry": _describe_entry(entry), "links": links, **page, "sightings": rows}

    def name_entry(self, query: Query) -> Json:
        clip, labels = query.get_text("clip"), query.get_labels()
        query.reject_unread()
        with AdCatalogue(self._state_dir, writable=True) as catalogue:
            catalogue.name_entry(id := query.get_text("id"), clip, labels)
            return _describe_entry(catalogue.get_entry(id))

    def set_ignored(self, is_ignored: bool, query: Query) -> Json:
        query.reject_unread()
        with AdCatalogue(self._state_dir, writable=True) as catalogue:
            catalogue.ignore_entry(id := query.get_text("id"), is_ignored)
            return _describe_entry(catalogue.get_entry(id))


def _describe_entry(entry: Entry) -> Json:
    names = (
        *("id", "kind", "state", "clip", "seconds", "has_picture", "has_sound", "sighting_count"),
        *("channels", "suggested_category", "suggested_labels"),
    )
    return {name: getattr(entry, name) for name in names} | {
        "url": f"/catalogue/{quote(entry.id, safe='')}",
        "first_seen": format_utc(entry.first_seen),
        "last_seen": format_utc(entry.last_seen),
        "tags": list(entry.tags),
        "has_copy": entry.copy is not None,
    }

"""The lasting catalogue, round by round, as the daemon keeps it."""

import shutil
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import batched

import pytest

from monitor import events
from monitor.catalogue import AdCatalogue, EntryFilter, Link
from monitor.cli.backup import backup
from monitor.config import Config
from monitor.demo.stream_builder import make_ad, make_black, make_speech
from monitor.discovery import open_updater, pause_discovery
from monitor.outputs import EventLog, open_log_reader
from monitor.span import Span
from tests.archive.helpers import NOON
from tests.discovery.helpers import append_blocks, build_air

A, B = make_ad(1, 8), make_ad(2, 6)
LONG = make_ad(5, 15)
HOUR, DAY = 3600, 86_400


class Station:
    """Each call opens the state afresh, as a restart does."""

    def __init__(self, state_dir):
        self.state_dir, self._next_seed, self._next_start = state_dir, 0, NOON
        self._config = Config.model_construct(channels=(), watchlist=(), state_dir=state_dir)

    @contextmanager
    def open_updater(self):
        with EventLog(self.state_dir) as log, open_updater(self._config, log) as updater:
            yield updater

    def build_air(self, *breaks, **options):
        self._next_seed += len(breaks) + 1
        return build_air(*breaks, first_seed=self._next_seed - len(breaks) - 1, **options)

    def broadcast(self, *breaks, channel="one", start=None, **options):
        self._next_start += HOUR
        blocks = self.build_air(*breaks, **options)
        append_blocks(self.state_dir, channel, blocks, start or self._next_start)
        self.run_rounds()

    def run_rounds(self):
        with self.open_updater() as updater:
            while updater.run_round(updater.list_channels(), lambda *_: True, lambda _: iter(())):
                pass

    def list_entries(self, **selectors):
        with AdCatalogue(self.state_dir) as catalogue:
            entries = catalogue.list_entries(EntryFilter(**selectors))
        return sorted(entries, key=lambda entry: (round(entry.seconds), entry.first_seen))

    def summarise_entries(self):
        return [(round(entry.seconds), entry.sighting_count) for entry in self.list_entries()]

    def list_links(self, entry):
        with AdCatalogue(self.state_dir) as catalogue:
            return catalogue.list_links(entry.id)

    def query_log(self, query):
        with open_log_reader(self.state_dir) as db:
            return db.execute(query).fetchall()

    def list_events(self, type):
        rows = self.query_log(f"SELECT body FROM events WHERE type = '{type}' ORDER BY seq")
        return [events.parse_event(body) for (body,) in rows]


@pytest.fixture
def station(tmp_path):
    return Station(tmp_path)


def test_ad_on_two_channels_and_days_is_published_once(station):
    station.broadcast(A, B)
    assert station.list_entries() == []
    station.broadcast(A, channel="two", start=NOON + 9 * DAY, spacing=2.0)
    station.broadcast(A, start=NOON - 9 * DAY, spacing=1.0)
    station.run_rounds()
    (entry,), (discovered,) = station.list_entries(), station.list_events("discovered")
    assert (discovered.id, discovered.topic, entry.channels) == (
        entry.id,
        "discovered/",
        ("one", "two"),
    )
    assert [
        (each.topic, each.started_at.timestamp()) for each in station.list_events("sighting")
    ] == [
        (f"sighting/{channel}/", pytest.approx(NOON + start + 4.3, abs=0.25, rel=0))
        for channel, start in (("one", HOUR), ("two", 9 * DAY), ("one", -9 * DAY))
    ]
    assert station.query_log("SELECT count(*) FROM current_sightings") == [(3,)]
    assert station.list_events("airing") == []


@pytest.mark.parametrize("spacing", [0.2, 2.0])
def test_live_air_is_published_block_by_block(station, spacing):
    blocks, counts = station.build_air(LONG, LONG, make_speech(1, 1) + B, spacing=spacing), []
    with station.open_updater() as updater:
        for block in blocks:
            append_blocks(station.state_dir, "one", [block])
            updater.run_round(["one"], lambda *_: False, lambda _: iter(()))
            counts.append(len(station.list_events("discovered")))
    # The second airing ends at 38.6 s, too near the end of the fifth block to be certain.
    assert counts == [0, 0, 0, 0, 0, 1, 1]
    assert station.summarise_entries() == [(15, 2)]
    with AdCatalogue(station.state_dir) as catalogue:
        assert catalogue.is_processed("one", Span(NOON, NOON + 40))
        assert not catalogue.is_processed("one", Span(NOON, NOON + 54))


def test_simulcast_is_one_programme_and_each_channel_has_its_sightings(station):
    speech = [make_speech(30, 170), A, make_speech(31, 20), A, make_speech(32, 20)]
    channels = ["one", "two", "three"]
    with station.open_updater() as updater:
        for blocks in batched(station.build_air(speech, spacing=None), 3, strict=False):
            for delay, channel in enumerate(channels):
                append_blocks(station.state_dir, channel, blocks, NOON + delay)
            updater.run_round(channels, lambda *_: False, lambda _: iter(()))
    station.run_rounds()
    assert station.summarise_entries() == [(8, 6), (234, 3)]


def test_split_keeps_the_id_and_updates_the_log(station):
    station.broadcast([A, B], [A, B])
    (joined,) = station.list_entries()
    station.broadcast(B)
    short, long = station.list_entries()
    assert (long.id, station.list_events("discovered")[1].split_from) == (joined.id, joined.id)
    rows = station.query_log("SELECT entry, round(ended_at - started_at) FROM current_sightings")
    assert sorted(rows) == sorted([(short.id, 6)] * 3 + [(long.id, 8)] * 2)


def test_edges_improve_with_each_sighting(station):
    station.broadcast([make_black(1.5), A], [make_black(1.5), A])
    assert station.list_entries()[0].seconds == pytest.approx(9.5, abs=0.3)
    station.broadcast(A)
    (entry,) = station.list_entries()
    assert (entry.seconds, entry.sighting_count) == (pytest.approx(8, abs=0.3), 3)


def test_cut_down_is_linked_and_splits_nothing(station):
    cut_down = [LONG.cut(0, 5), LONG.cut(10)]
    station.broadcast(LONG, LONG, cut_down, cut_down)
    assert station.summarise_entries() == [(10, 2), (15, 2)]
    short, long = station.list_entries()
    assert station.list_links(long) == [Link(short.id, "cut-down")]


@pytest.mark.parametrize("order", ["VVWW", "VWVW"])
@pytest.mark.parametrize(
    "other",
    [[LONG.cut(0, 12), make_ad(6, 3)], LONG.with_sound(make_speech(3, 15))],
    ids=["ending", "voice"],
)
def test_versions_are_separate_and_linked(station, order, other):
    for letter in order:
        station.broadcast(LONG if letter == "V" else other)
    assert station.summarise_entries() == [(15, 2), (15, 2)]
    first, second = station.list_entries()
    assert station.list_links(first) == [Link(second.id, "version")]


def test_truncated_airing_does_not_shorten_an_established_entry(station):
    station.broadcast(LONG, LONG, LONG, LONG, LONG.cut(0, 7))
    assert station.summarise_entries() == [(15, 4)]


def test_entry_outlasts_the_archive(station):
    station.broadcast(A, A)
    shutil.rmtree(station.state_dir / "archive")
    with station.open_updater() as updater:
        updater.delete_expired(NOON)
    station.broadcast(A, start=NOON + 200 * DAY)
    assert station.summarise_entries() == [(8, 3)]


def test_damaged_index_loses_no_entry(station):
    station.broadcast(A, A)
    for path in station.state_dir.glob("catalogue/index/*/*.keys"):
        path.write_bytes(b"")
    station.broadcast(A)
    station.broadcast(A)
    assert station.summarise_entries() == [(8, 4)]


def test_rebuilt_catalogue_doubles_no_sighting(station):
    station.broadcast(A, B, A, B)
    shutil.rmtree(station.state_dir / "catalogue")
    station.run_rounds()
    rows = station.query_log("SELECT entry FROM current_sightings")
    assert sorted(rows) == sorted([(each.id,) for each in station.list_entries()] * 2)


def test_backup_restores_ids_names_ignores_and_uploads(station, tmp_path):
    station.broadcast(A, B, LONG, B, A, LONG)
    ignored, named, new = station.list_entries()
    with AdCatalogue(tmp_path, writable=True) as catalogue:
        catalogue.ignore_entry(ignored.id)
        catalogue.name_entry(named.id, "cola")
    station.run_rounds()
    (tmp_path / "plans").mkdir()
    (tmp_path / "plans/march.csv").write_text("clip,channel")
    restored = Station(tmp_path.with_name(f"{tmp_path.name}-restored"))
    restored.state_dir.mkdir()
    config = restored.state_dir / "monitor.yaml"
    config.write_text(
        f"state_dir: {tmp_path}\nchannels: [{{id: one, source: a.ts}}]\nwatchlist: []"
    )
    backup(restored.state_dir / "events.db", config)

    def list_states():
        entries = restored.list_entries(states=["new", "named", "ignored"])
        return [(each.id, each.state, each.sighting_count) for each in entries]

    expected = [(ignored.id, "ignored", 2), (named.id, "named", 2), (new.id, "new", 2)]
    assert list_states() == expected
    shutil.copytree(tmp_path / "archive", restored.state_dir / "archive")
    restored.run_rounds()
    assert list_states() == expected
    assert (restored.state_dir / "plans/march.csv").read_text() == "clip,channel"
    append_blocks(restored.state_dir, "two", station.build_air(LONG))
    restored.run_rounds()
    assert list_states()[2] == (new.id, "new", 3)
    assert len(restored.list_events("discovered")) == 3


def test_channel_is_skipped_during_an_import(station):
    with pause_discovery(station.state_dir / "archive" / "one"):
        station.broadcast(A, A)
        assert station.list_entries() == []
    station.run_rounds()
    assert station.summarise_entries() == [(8, 2)]


def test_ignored_entry_is_not_published(station):
    station.broadcast(A, A)
    with AdCatalogue(station.state_dir, writable=True) as catalogue:
        catalogue.ignore_entry(station.list_entries()[0].id)
    station.broadcast(A)
    assert (station.list_entries(), len(station.list_events("sighting"))) == ([], 2)
    assert station.list_entries(states=["ignored"])[0].sighting_count == 3


def test_named_entry_without_a_copy_gives_airings(station):
    station.broadcast(A, A)
    with AdCatalogue(station.state_dir, writable=True) as catalogue:
        catalogue.name_entry(station.list_entries()[0].id, "cola", {"advertiser": "Cola"})
    station.broadcast(A)
    station.broadcast(A)
    airings = station.query_log(
        "SELECT clip, complete, labels ->> 'advertiser' FROM current_airings"
    )
    assert airings == [("cola", 1, "Cola")] * 4
    assert station.query_log("SELECT * FROM current_sightings") == []


def test_entry_is_retired_when_its_ad_is_registered(station):
    station.broadcast(A, A, start=NOON)
    times = [datetime.fromtimestamp(NOON + each, UTC) for each in (4.3, 12.3)]
    scores = {"complete": True, "coverage": 1, "confidence": 1, "start": 0, "end": 8}
    airing = events.Airing(
        id="run-1", channel="one", clip="cola", started_at=times[0], ended_at=times[1], **scores
    )
    with EventLog(station.state_dir) as log:
        log.append_events([airing])
    station.run_rounds()
    assert [entry.clip for entry in station.list_entries(states=["named"])] == ["cola"]
    assert len(station.list_events("airing")) == 1
    assert station.query_log("SELECT count(*) FROM current_sightings") == [(1,)]

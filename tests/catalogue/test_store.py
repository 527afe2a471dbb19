import pytest

from monitor.catalogue import AdCatalogue, EntryFilter, Link, get_catalogue_directory
from monitor.errors import UserError
from monitor.span import Span
from tests.catalogue.helpers import add_entry


@pytest.fixture
def catalogue(tmp_path):
    add_entry(tmp_path, "long", 30, ("one", 100), ("one", 200), ("two", 300))
    add_entry(tmp_path, "short", 15, ("two", 400), ("two", 500), links=["long"])
    add_entry(tmp_path, "film", 900, ("one", 0), ("one", 1000), kind="programme")
    with AdCatalogue(tmp_path, writable=True) as opened:
        yield opened


def list_ids(catalogue, **selectors):
    return [entry.id for entry in catalogue.list_entries(EntryFilter(**selectors))]


def test_missing_catalogue_is_empty_and_is_not_created(tmp_path):
    with AdCatalogue(tmp_path) as catalogue:
        assert (catalogue.list_entries(), catalogue.get_processed_until("one")) == ([], None)
    assert list(tmp_path.iterdir()) == []


def test_corrupt_catalogue_is_an_error(tmp_path):
    (directory := get_catalogue_directory(tmp_path)).mkdir()
    (directory / "catalogue.db").write_bytes(b"x" * 4096)
    with pytest.raises(UserError, match="delete its directory"):
        AdCatalogue(tmp_path)


def test_entries_are_filtered_and_paged(catalogue):
    assert list_ids(catalogue) == ["film", "short", "long"]
    assert list_ids(catalogue, channel="two", period=Span(0, 350)) == ["long"]
    assert catalogue.count_entries(EntryFilter(kind="ad")) == 2
    (entry,) = catalogue.list_entries(order="count", limit=1)
    assert (entry.sighting_count, entry.first_seen, entry.channels) == (3, 100, ("one", "two"))


def test_sightings_are_filtered_and_paged(catalogue):
    page = catalogue.list_sightings(channel="two", newest_first=True, offset=1, limit=1)
    assert [(each.entry, each.start) for each in page] == [("short", 400)]
    assert catalogue.count_sightings(period=Span(120, 210), kind="ad") == 2


def test_link_relation_follows_the_lengths(catalogue):
    assert catalogue.list_links("long") == [Link("short", "cut-down")]
    assert catalogue.list_links("short") == [Link("long", "long-form")]


def test_named_and_ignored_entries_are_hidden(catalogue):
    catalogue.name_entry("long", "cola")
    catalogue.ignore_entry("short")
    assert list_ids(catalogue) == ["film"]
    assert list_ids(catalogue, states=["named"]) == ["long"]
    catalogue.ignore_entry("short", ignored=False)
    assert list_ids(catalogue) == ["film", "short"]


@pytest.mark.parametrize(
    ("entry_id", "clip", "message"),
    [
        ("absent", "x", "no entry"),
        ("short", "a/b", "cannot contain"),
        ("short", "cola", "in use"),
        ("long", "x", "already named"),
        ("film", "x", "programme"),
    ],
)
def test_invalid_name_is_refused(catalogue, entry_id, clip, message):
    catalogue.name_entry("long", "cola")
    with pytest.raises(UserError, match=message):
        catalogue.name_entry(entry_id, clip)


def test_entry_is_annotated_once(catalogue):
    tags = {"road": 0.2, "car": 0.8}
    catalogue.annotate_entry("long", tags=tags, category="cars", labels={}, embedding=b"1")
    assert [entry.id for entry in catalogue.list_unannotated(5)] == ["short"]
    assert list(catalogue.get_entry("long").tags) == ["car", "road"]
    assert catalogue.list_embeddings() == [("long", b"1")]

import openpyxl
import pytest

from monitor.config import WatchlistEntry
from monitor.watchlist import list_entries

ROWS = [
    ["File name", "ID", "Advertiser", "In", "Tracks"],
    ["COLA.mp4", "007", "Cola,\xa0Inc", "0:10", "7, 8"],
    ["2027\\bank.mov", "", "", "", ""],
    ["soap.mp4", "a/b", "", "", ""],
]


@pytest.fixture
def directory(tmp_path):
    for name in ("soap.mp4", "notes.txt", ".part.mp4", "2027/bank.mov", "2027/q1/cola.mp4"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "2027/loop").symlink_to(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("recursive", "ids", "skipped"),
    [
        (False, {"soap"}, {"notes.txt", ".part.mp4", "2027"}),
        (True, {"soap", "bank", "cola"}, {"notes.txt", ".part.mp4"}),
    ],
)
def test_each_item_of_a_directory_is_listed_or_skipped(directory, recursive, ids, skipped):
    listing = list_entries([WatchlistEntry(folder=directory, recursive=recursive)])
    assert sorted(clip.id for clip in listing.clips) == sorted(ids)
    assert {each.file.name for each in listing.skipped} == skipped


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_sheet_gives_ids_and_labels(directory, suffix):
    sheet = directory / f"masters.{suffix}"
    if suffix == "csv":
        sheet.write_text("\r\n".join(map(";".join, ROWS)), "utf-8-sig")
    else:
        workbook = openpyxl.Workbook()
        for row in ROWS:
            workbook.active.append(row)
        workbook.save(sheet)
    entry = WatchlistEntry(folder=directory, recursive=True, sheet=sheet, labels={"desk": "tv"})
    listing = list_entries([entry])
    cola, bank, soap = listing.clips
    assert (cola.id, cola.trim_in, cola.tracks) == ("007", 10, (7, 8))
    assert cola.file == directory / "2027/q1/cola.mp4"
    assert cola.labels == {"desk": "tv", "Advertiser": "Cola, Inc"}
    assert (bank.id, bank.labels, soap.id) == ("bank", {"desk": "tv"}, "soap")
    (error,) = map(str, listing.errors)
    assert "line 4" in error and "id: cannot contain '/'" in error
    assert sheet not in {each.file for each in listing.skipped}


def test_a_sheet_alone_lists_files_relative_to_itself(directory):
    (sheet := directory / "2027/masters.csv").write_text("file\nq1/cola.mp4\n")
    (clip,) = list_entries([WatchlistEntry(sheet=sheet)]).clips
    assert (clip.id, clip.file) == ("cola", directory / "2027/q1/cola.mp4")


def test_a_directory_is_not_listed_without_its_sheet(directory):
    listing = list_entries([WatchlistEntry(folder=directory, sheet=directory / "absent.csv")])
    assert not listing.clips
    assert "absent.csv: No such file" in str(listing.errors[0])

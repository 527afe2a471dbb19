import shutil

import pytest

from monitor.errors import UserError
from monitor.semantic import SemanticSettings, open_semantic_search
from monitor.semantic.photos import Photo, list_photos
from tests.semantic.helpers import write_folksonomy


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg\tcafé,dining table\nb c.jpg\tcat\n",
        '\ufeffb c.jpg\tCat\t\r\n\t\r\n\r\na.jpg\t"Café, dining  table,"\r\n',
        "a.jpg\tcafe\u0301\tdining\xa0table\rb c.jpg \tcat",
        "a.jpg\tcafé\nb c.jpg\tcat\na.jpg\tdining table\n",
    ],
)
def test_a_table_means_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "tags.tsv").write_bytes(text.encode())
    assert list_photos(tmp_path) == [
        Photo(tmp_path / "images/a.jpg", {"café", "dining table"}),
        Photo(tmp_path / "images/b c.jpg", {"cat"}),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.jpg\tcafé".encode("utf-16"), "not UTF-8"),
        (b"a.jpg,cat\n", "a file name, a tab"),
        (b'a.jpg\tcat\nb.jpg\t"dog\n', "tags.tsv:2"),
        (b"", "no tags"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, content, message):
    (tmp_path / "tags.tsv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        list_photos(tmp_path)


def test_mirflickr_is_read_from_root_or_parent_directory(tmp_path):
    root = tmp_path / "mirflickr"
    (root / "meta/tags").mkdir(parents=True)
    (root / "meta/tags/tags1.txt").write_bytes(b"sky\r\nblue\r\n")
    (root / "meta/tags/tags2.txt").touch()
    expected = [Photo(root / "im1.jpg", {"sky", "blue"}), Photo(root / "im2.jpg", set())]
    assert list_photos(root) == list_photos(tmp_path) == expected


def test_a_table_without_its_photos_names_the_first_that_is_missing(tmp_path):
    (tmp_path / "tags.tsv").write_text("a.jpg\tcat\n")
    with pytest.raises(UserError, match=r"0 usable photos.*a\.jpg: no such file"):
        open_semantic_search(SemanticSettings(tmp_path / "cache", tmp_path, "sift"))


def test_photos_are_indexed_once_and_bad_ones_are_reported_each_time(tmp_path):
    directory = write_folksonomy(tmp_path / "photos", each=0, scenes=24)
    (directory / "images/0.jpg").write_text("not a picture")
    (directory / "images/1.jpg").write_bytes(b"")
    (directory / "images/2.jpg").unlink()

    def load():
        jobs = []

        def track(items, job):
            jobs.append(job)
            return items

        settings = SemanticSettings(tmp_path / "cache", directory, "sift")
        folksonomy = open_semantic_search(settings, track).folksonomy
        return folksonomy, "Indexing the folksonomy" in jobs

    first, indexed = load()
    assert indexed
    assert len(first.photos) == 21
    assert [problem.rsplit("/", 1)[1] for problem in first.problems] == [
        "0.jpg: not a readable image",
        "1.jpg: not a readable image",
        "2.jpg: no such file",
    ]

    table = directory / "tags.tsv"
    table.write_text(table.read_text().replace("scene", "view"))
    retagged, indexed = load()
    assert (indexed, retagged.problems) == (False, first.problems)
    assert retagged.photos[0].tags == {"view", "photo"}

    (first.cache / "index.npz").write_bytes(b"PK\x03\x04 cut short")
    assert load()[1]

    shutil.copy(directory / "images/3.jpg", directory / "images/2.jpg")
    assert len(load()[0].photos) == 22

import pytest

from monitor.errors import UserError
from monitor.semantic.vocabulary import DEFAULT_VOCABULARY, read_vocabulary


@pytest.mark.parametrize(
    "text",
    [
        "café\n[pet care]\ndog food\n",
        "\ufeff# terms\r\n Cafe\u0301 \r\n\r\n[ Pet care ]  # a category\r\ndog\xa0 food",
        "café\rcafé\r[pet care]\rdog food\t\r",
    ],
)
def test_spelling_of_file_does_not_change_terms(tmp_path, text):
    (file := tmp_path / "terms.txt").write_bytes(text.encode())
    assert read_vocabulary(file) == {"café": None, "pet care": "pet care", "dog food": "pet care"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("dog".encode("utf-16"), "not UTF-8"),
        ("dog".encode("utf-16-le"), "not UTF-8"),
        (b"# nothing\n", "got 0"),
        (b"dog\n" + b"cat, " * 30, "terms.txt:2: .* one term a line"),
        (b"[food]\ntea\n[drinks]\ntea", r"terms.txt:4: 'tea' is already in \[food\]"),
        ("\n".join(map(str, range(5001))).encode(), "got 5,001"),
        (b"dog\n" * 250_001, "1,000,000 bytes"),
    ],
    ids=range(7),
)
def test_invalid_file_is_refused_with_cause(tmp_path, content, message):
    (file := tmp_path / "terms.txt").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_vocabulary(file)


def test_default_vocabulary_has_general_terms_and_categories():
    vocabulary = read_vocabulary(DEFAULT_VOCABULARY)
    assert (vocabulary["kitchen"], vocabulary["running shoes"]) == (None, "sportswear")

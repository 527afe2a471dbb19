"""Reads a vocabulary: one term a line, optionally below `[category]` lines."""

import re
from pathlib import Path

from monitor.errors import UserError
from monitor.semantic.photos import normalise_tag

DEFAULT_VOCABULARY = Path(__file__).with_name("vocabulary.txt")
MAX_FILE_BYTES = 1_000_000
MAX_TERM_COUNT = 5_000
MAX_TERM_LENGTH = 100

type Vocabulary = dict[str, str | None]  # Each term's category. A category is also a term.


def read_vocabulary(file: Path) -> Vocabulary:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise UserError(f"{file}: a vocabulary is limited to {MAX_FILE_BYTES:,} bytes")
        lines = content.decode("utf-8-sig").splitlines()
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{file}: not UTF-8 text; save it as UTF-8") from error
    vocabulary: Vocabulary = {}
    category = None
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise UserError(f"{file}: not UTF-8 text; save it as UTF-8")
        term = normalise_tag(re.sub(r"(^|\s)#.*", "", line))
        if heading := re.fullmatch(r"\[\s*(.+?)\s*\]", term):
            term = category = heading[1]
        if len(term) > MAX_TERM_LENGTH:
            raise UserError(
                f"{file}:{number}: the term has {len(term)} characters, and the limit is "
                f"{MAX_TERM_LENGTH}; write one term a line"
            )
        if any(map(str.isalnum, term)):
            if vocabulary.get(term) not in (None, category):
                raise UserError(f"{file}:{number}: {term!r} is already in [{vocabulary[term]}]")
            vocabulary[term] = category
    if not 1 <= len(vocabulary) <= MAX_TERM_COUNT:
        raise UserError(
            f"{file}: a vocabulary needs 1 to {MAX_TERM_COUNT:,} terms, got {len(vocabulary):,}"
        )
    return vocabulary

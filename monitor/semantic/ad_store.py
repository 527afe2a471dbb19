"""The stored tags of registered clips, and the types of a search in words. Needs no extra."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from monitor.errors import UserError

MAX_QUERY_LENGTH = 200
_BUSY_TIMEOUT_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class AdHit:
    source: Literal["catalogue", "watchlist"]
    id: str
    score: float
    tags: tuple[str, ...]
    category: str | None


@dataclass(frozen=True, slots=True)
class AdSearchResult:
    hits: list[AdHit]
    pending_count: int  # Ads that were not searched, because they are not tagged yet.


def validate_query(words: str) -> None:
    if len(words) > MAX_QUERY_LENGTH:
        raise UserError(f"the query has {len(words):,} characters; the limit is {MAX_QUERY_LENGTH}")
    if not any(map(str.isalnum, words)) or not " ".join(words.split()).isprintable():
        raise UserError(f"expected words to search for, such as 'running shoes', got {words!r}")


def get_store_path(state_dir: Path) -> Path:
    return state_dir / "semantic" / "clip_tags.db"


class ClipTagStore:
    """Rows are keyed by content digest, so a renamed clip is not tagged again."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def write_clip(
        self, digest: str, tags: tuple[str, ...], category: str | None, embedding: bytes
    ) -> None:
        values = [digest, json.dumps(tags), category, embedding]
        self._db.execute("REPLACE INTO clips VALUES (?, ?, ?, ?)", values)

    def read_tags(self, digest: str) -> tuple[tuple[str, ...], str | None]:
        query = "SELECT tags, category FROM clips WHERE digest = ?"
        tags, category = self._db.execute(query, [digest]).fetchone()
        return tuple(json.loads(tags)), category

    def list_embeddings(self) -> list[tuple[str, bytes]]:
        return self._db.execute("SELECT digest, embedding FROM clips").fetchall()


@contextmanager
def open_clip_store(state_dir: Path) -> Iterator[ClipTagStore]:
    path = get_store_path(state_dir)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{path.parent}: {error.strerror}") from error
    try:
        with closing(sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS, autocommit=True)) as db:
            db.execute(
                "CREATE TABLE IF NOT EXISTS clips (digest PRIMARY KEY, tags, category, embedding)"
            )
            yield ClipTagStore(db)
    except sqlite3.DatabaseError as error:
        raise UserError(f"{path}: {error}; it is rebuilt if you delete it") from error

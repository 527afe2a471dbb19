"""The parameter `words`, which selects ads by what their pictures show."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from starlette.exceptions import HTTPException

from monitor.errors import UserError
from monitor.web.daemon_api import DaemonApi
from monitor.web.query import Query

MAX_HIT_COUNT = 200


class WordHits(NamedTuple):
    scores: Mapping[str, float] | None
    """By id, best first. None if the request has no `words`."""
    untagged_count: int = 0


def find_word_hits(
    daemon: DaemonApi, query: Query, source: Literal["catalogue", "watchlist"]
) -> WordHits:
    if not (words := query.get_text("words").strip()):
        return WordHits(None)
    try:
        result = daemon.find_ads(words, MAX_HIT_COUNT)
    except UserError as error:
        raise HTTPException(400, f"words: {error}") from error
    scores = {hit.id: hit.score for hit in result.hits if hit.source == source}
    return WordHits(scores, result.pending_count)

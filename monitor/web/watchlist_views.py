"""The watchlist, and the upload of masters."""

from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

from starlette.exceptions import HTTPException

from monitor import watchlist
from monitor.config import derive_clip_id, validate_id
from monitor.errors import UserError
from monitor.ingest import MEDIA_SUFFIXES
from monitor.logs import redact_secrets
from monitor.watchlist import Clip, FingerprintCache, IndexedClip
from monitor.web.daemon_api import DaemonApi
from monitor.web.query import Json, Query
from monitor.web.uploads import stage_upload
from monitor.web.word_search import find_word_hits

_MAX_LINT_MESSAGES = 100


class WatchlistViews:
    def __init__(self, daemon: DaemonApi, state_dir: Path) -> None:
        self._daemon, self._state_dir = daemon, state_dir

    def get_watchlist(self, query: Query) -> Json:
        current, matches_search = self._daemon.get_watchlist(), query.get_search()
        scores, untagged_count = find_word_hits(self._daemon, query, "watchlist")
        matching = {
            id
            for id, each in current.clips.items()
            if matches_search(id, *map("=".join, each.clip.labels.items()))
            and (scores is None or id in scores)
        }
        ordered = [id for id in scores if id in matching] if scores else sorted(matching)
        shown, page = query.paginate(ordered, 50)
        advice = [each for each in current.advice or () if not matching.isdisjoint(each.clips)]
        problems = [
            {"clip": each.clip, "message": redact_secrets(each.message)}
            for each in current.problems
            if scores is None and matches_search(each.clip, *map("=".join, each.labels.items()))
        ]
        kinds = defaultdict(set)
        for each in advice:
            for id in each.clips:
                kinds[id].add(each.kind)
        clips = [
            describe_clip(current.clips[id])
            | {"lint": sorted(kinds[id]), "look_back": current.look_backs.get(id)}
            | {"uploaded": watchlist.has_stored_master(self._state_dir, id)}
            | {"score": scores and scores[id]}
            for id in shown
        ]
        return {
            **page,
            "clips": clips,
            "look_back_count": len(current.look_backs),
            "untagged_count": untagged_count,
            "linted": current.advice is not None,
            "problem_count": len(problems),
            "problems": problems[:_MAX_LINT_MESSAGES],
            "advice_count": len(advice),
            "advice": [asdict(each) for each in advice[:_MAX_LINT_MESSAGES]],
        }

    def upload_master(self, query: Query) -> Json:
        upload, given_id = query.get_file("file"), query.get_text("id")
        labels, is_replacing = query.get_labels(), query.get_flag("replace")
        query.reject_unread()
        with stage_upload(upload, self._state_dir) as file:
            if file.suffix.lower() not in MEDIA_SUFFIXES:
                raise UserError(f"file: the suffix of {file.name!r} is not a known media type")
            id = _parse_clip_id(file, given_id)
            earlier = self._daemon.get_watchlist().clips.get(id)
            is_stored = watchlist.has_stored_master(self._state_dir, id)
            if earlier and not is_stored:
                raise HTTPException(409, f"id: {id!r} is taken by a clip that was not uploaded")
            if is_stored and not is_replacing:
                raise HTTPException(409, f"replace: a master with the id {id!r} exists")
            labels = labels or (dict(earlier.clip.labels) if earlier else {})
            clip = describe_clip(self._index_clip(Clip(id, file, labels)))
            watchlist.store_master(self._state_dir, file, id, labels, replace=is_replacing)
        return clip | {"url": f"/watchlist?{urlencode({'q': id, 'uploaded': 'true'})}"}

    def remove_master(self, query: Query) -> Json:
        query.reject_unread()
        watchlist.remove_master(self._state_dir, query.get_text("id"))
        return {"url": "/watchlist"}

    def _index_clip(self, clip: Clip) -> IndexedClip:
        """Decode `clip` in a child process, so that an unusable master replaces nothing."""
        with TemporaryDirectory(dir=clip.file.parent) as directory:
            alphabet = self._daemon.get_config().alphabet
            cache = FingerprintCache(Path(directory), alphabet, isolate=True)
            manifest, errors = cache.index_clips([clip])
        if errors:
            raise UserError(f"file: {errors[0]}")
        return manifest.clips[clip.id]


def _parse_clip_id(file: Path, given_id: str) -> str:
    try:
        return validate_id(given_id or derive_clip_id(file))
    except ValueError as error:
        raise UserError(f"id: {error}") from None


def describe_clip(indexed: IndexedClip) -> Json:
    return {
        "id": indexed.clip.id,
        "labels": dict(indexed.clip.labels),
        "seconds": round(indexed.seconds, 3),
        "in": indexed.clip.trim_in,
        "has_picture": indexed.has_picture,
        "has_sound": indexed.has_sound,
    }

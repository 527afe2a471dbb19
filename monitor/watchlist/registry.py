"""Which file has each id, kept across restarts so that a new file displaces no working clip."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from monitor.watchlist.clips import Clip, ClipError
from monitor.watchlist.manifest import IndexedClip
from monitor.watchlist.segments import write_atomically

_FILE_NAME = "watchlist.json"


class RegistryEntry(NamedTuple):
    clip: Clip
    digest: str


type Registry = Mapping[str, RegistryEntry]
"""The clips that were last registered, by id, in the order of their manifest."""


def read_registry(state_dir: Path) -> Registry:
    """An absent or damaged registry is empty: it only breaks ties."""
    registry = {}
    try:
        for fields, digest in json.loads((state_dir / _FILE_NAME).read_bytes()):
            clip = Clip(**fields)
            listed_in = clip.listed_in and Path(clip.listed_in)
            clip = replace(clip, file=Path(clip.file), tracks=(*clip.tracks,), listed_in=listed_in)
            registry[clip.id] = RegistryEntry(clip, digest)
    except OSError, TypeError, ValueError:
        return {}
    return registry


def write_registry(state_dir: Path, registry: Registry) -> None:
    rows = [(asdict(clip), digest) for clip, digest in registry.values()]
    with write_atomically(state_dir / _FILE_NAME) as file:
        file.write(json.dumps(rows, default=str).encode())


def build_registry(clips: Iterable[IndexedClip]) -> Registry:
    return {each.clip.id: RegistryEntry(each.clip, each.digest) for each in clips}


def assign_ids(
    candidates: Sequence[IndexedClip], registry: Registry
) -> tuple[dict[str, IndexedClip], list[ClipError]]:
    """Give each id to one clip. Of clips with equal content, the one to report comes first."""

    def rank_candidate(each: IndexedClip) -> tuple[bool, ...]:
        clip, digest = registry.get(each.clip.id) or (None, None)
        is_same_file = clip is not None and clip.file == each.clip.file
        return each.clip.is_explicit, is_same_file, digest == each.digest, each.has_picture

    owners: dict[str, IndexedClip] = {}
    for each in candidates:
        owners[each.clip.id] = max(owners.get(each.clip.id, each), each, key=rank_candidate)
    errors = []
    for clip in (each.clip for each in candidates):
        if (owner_file := owners[clip.id].clip.file) != clip.file:
            message = f"the id '{clip.id}' is taken by {owner_file}; rename one of them"
            errors.append(ClipError(clip.id, clip.file, message).for_clip(clip))
    first_ids = {digest: clip.id for clip, digest in reversed(list(registry.values()))}
    ordered = sorted(owners.items(), key=lambda x: first_ids.get(x[1].digest, x[0]) != x[0])
    return dict(ordered), errors

"""Index clips through a cache of fingerprints, which is keyed by their content."""

import fcntl
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from zipfile import ZipFile

from monitor.errors import UserError
from monitor.symbols import Fingerprint
from monitor.watchlist.alphabets import DEFAULT_ALPHABET
from monitor.watchlist.clips import Clip, ClipError
from monitor.watchlist.detail_store import DetailStore
from monitor.watchlist.digests import DigestCache
from monitor.watchlist.fingerprinting import fingerprint_clips
from monitor.watchlist.manifest import IndexedClip, Manifest
from monitor.watchlist.registry import Registry, assign_ids
from monitor.watchlist.segment_store import SegmentStore

_BATCH_STEPS = 200_000

type _Result = str | ClipError | None
"""A clip's digest, or its error, or None while its file is being written."""


def get_user_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "monitor"


class FingerprintCache:
    """With `isolate`, clips are decoded only in child processes, where a crash does no harm."""

    def __init__(self, directory: Path, alphabet: Path | None = None, *, isolate: bool = False):
        self._directory, self._isolate = directory, isolate
        self._store = SegmentStore(directory, alphabet or DEFAULT_ALPHABET)
        self._details = DetailStore(self._store.alphabet_file)
        self._digests = DigestCache(directory / "digests.json.gz")
        self._rejections: dict[tuple[str, Path], ClipError] = {}

    def index_clips(
        self,
        clips: Sequence[Clip],
        on_progress: Callable[[], None] = lambda: None,
        registry: Registry = MappingProxyType({}),
        unstable: Collection[Path] = (),
    ) -> tuple[Manifest, list[ClipError]]:
        """Fingerprint the clips that are not cached. `on_progress` is called once for each clip.

        A clip of `registry` keeps its id, and its content while its file is `unstable` or unusable.
        """
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
            with (self._directory / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                self._store.open_segments()
                results = self._add_clips(clips, on_progress, unstable)
                return self._build_manifest(zip(clips, results, strict=True), registry)
        except OSError as error:
            message = f"{self._directory}: cannot store fingerprints: {error.strerror}"
            raise UserError(message) from None

    def build_empty_manifest(self) -> Manifest:
        """Takes no lock, so that it returns while `index_clips` is running."""
        self._directory.mkdir(parents=True, exist_ok=True)
        return Manifest(self._directory, (self._store.copy_alphabet().name,), {})

    def has_intact_index(self) -> bool:
        return self._store.is_intact()

    def has_intact_details(self) -> bool:
        """Costs a system call for each clip."""
        return self._details.is_intact()

    def reset_state(self) -> None:
        """Make the next `index_clips` verify each file, and retry each rejected clip."""
        self._store.forget_checksums()
        self._details.forget_checksums()
        self._rejections = {}

    def store_segment(self, fingerprints: Mapping[str, Fingerprint]) -> Path:
        """Add fingerprints that were not decoded from a file, and so have no detail stills."""
        for digest in fingerprints:
            ZipFile(self._details.get_path(digest), "w").close()
        return self._store.store_segment(fingerprints)

    def _add_clips(
        self, clips: Sequence[Clip], on_progress: Callable[[], None], unstable: Collection[Path]
    ) -> list[_Result]:
        infos, uncached = self._store.get_clip_infos(), dict[str, Clip]()
        digests = [None if clip.file in unstable else self._get_digest(clip) for clip in clips]
        for clip, digest in zip(clips, digests, strict=True):
            if not isinstance(digest, str):
                continue
            info = infos.get(digest)
            if not info or (info.has_picture and not self._details.is_valid(digest)):
                uncached.setdefault(digest, clip)
        errors = {d: e for d, c in uncached.items() if (e := self._rejections.get((d, c.file)))}
        pending = {digest: clip for digest, clip in uncached.items() if digest not in errors}
        for _ in range(len(clips) - len(pending)):
            on_progress()
        errors |= self._store_fingerprints(pending, on_progress)
        self._digests.save()
        return [errors.get(each, each) if isinstance(each, str) else each for each in digests]

    def _store_fingerprints(
        self, clips: Mapping[str, Clip], on_progress: Callable[[], None]
    ) -> dict[str, ClipError]:
        """Store in batches, which bounds memory and lets an interrupted run resume."""
        errors, batch = {}, dict[str, Fingerprint]()
        jobs = [(clip, self._details.get_path(digest)) for digest, clip in clips.items()]
        results = fingerprint_clips(jobs, self._store.alphabet, isolate=self._isolate)
        with closing(results):  # An interruption stops the pool at once.
            for (digest, clip), result in zip(clips.items(), results, strict=True):
                on_progress()
                if (current := self._get_digest(clip)) != digest:
                    self._details.get_path(digest).unlink(missing_ok=True)
                    change = ClipError(
                        clip.id, clip.file, "it changed while it was being read", "", True
                    )
                    errors[digest] = current if isinstance(current, ClipError) else change
                elif isinstance(result, ClipError):
                    errors[digest] = result
                    if not result.is_transient:
                        self._rejections[digest, clip.file] = result
                else:
                    batch[digest] = result
                    if sum(map(len, batch.values())) >= _BATCH_STEPS:
                        self._store.store_segment(batch)
                        batch = {}
        if batch:
            self._store.store_segment(batch)
        return errors

    def _get_digest(self, clip: Clip) -> str | ClipError:
        is_trimmed = clip.trim_in or clip.trim_out is not None
        suffix = f"@{clip.trim_in}-{clip.trim_out}" if is_trimmed else ""
        suffix += "".join(f"+{track}" for track in clip.tracks)
        try:
            return self._digests.get_digest(clip.file) + suffix
        except OSError as error:
            return ClipError(clip.id, clip.file, str(error.strerror), is_transient=True)

    def _build_manifest(
        self, results: Iterable[tuple[Clip, _Result]], registry: Registry
    ) -> tuple[Manifest, list[ClipError]]:
        infos, candidates, errors = self._store.get_clip_infos(), [], []
        for clip, result in results:
            if isinstance(result, str):
                candidates.append(IndexedClip(clip, result, infos[result]))
                continue
            previous, digest = registry.get(clip.id, (clip, ""))
            if is_retained := previous.file == clip.file and digest in infos:
                candidates.append(IndexedClip(previous, digest, infos[digest]))
            if result:
                note = "; its last usable version stays registered" if is_retained else ""
                errors.append(replace(result, message=result.message + note).for_clip(clip))
        clips, id_errors = assign_ids(candidates, registry)
        # A clip that lost its id stays cached, or each edit would decode it again.
        files = self._store.select_files({each.digest for each in candidates})
        digests = (each.digest for each in clips.values() if each.has_picture)
        detail_files = self._details.select_files(digests, self._store.get_clip_infos())
        return Manifest(self._directory, files, clips, detail_files), errors + id_errors

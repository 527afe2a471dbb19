"""An indexed watchlist: its clips, and the cache files that contain them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monitor.align import Catalogue, IndexSegment, build_segment_arrays
from monitor.symbols import ClipInfo, DetailStill, Fingerprint
from monitor.watchlist.alphabets import read_alphabet
from monitor.watchlist.clips import Clip
from monitor.watchlist.detail_file import read_detail_still
from monitor.watchlist.detail_store import get_detail_path
from monitor.watchlist.segments import open_segment

_MIN_LOOK_BACK_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class IndexedClip:
    clip: Clip
    digest: str
    """Identifies the clip's content and trim."""
    info: ClipInfo

    @property
    def seconds(self) -> float:
        return self.info.seconds

    @property
    def has_picture(self) -> bool:
        return self.info.has_picture

    @property
    def has_sound(self) -> bool:
        return self.info.has_sound

    @property
    def found_by_look_back(self) -> bool:
        """Whether it is found in archived air whatever its tracks and picture rate."""
        seconds = min(self.info.distinctive_picture_seconds, self.info.distinctive_sound_seconds)
        return self.info.is_matched_by_sound or seconds >= _MIN_LOOK_BACK_SECONDS


@dataclass(frozen=True, slots=True)
class Manifest:
    directory: Path
    files: tuple[str, ...]
    """The alphabet, then the segments. Each is named by its content."""
    clips: Mapping[str, IndexedClip]
    detail_files: tuple[str, ...] = ()
    """Each is read only while its clip is being tracked."""


def open_catalogue(manifest: Manifest, extra: Mapping[str, Fingerprint] = {}) -> Catalogue:
    """Map the watchlist into this process. Of clips with equal content, the first is reported.

    `extra` adds fingerprints by digest, which is then also their id.
    """
    alphabet_file, *paths = (manifest.directory / name for name in manifest.files)
    alphabet, segments = read_alphabet(alphabet_file), [open_segment(path) for path in paths]
    if clips := list(extra.values()):
        arrays = {
            name: np.concatenate(each) for name, each in build_segment_arrays(clips, alphabet)
        }
        segments.append(IndexSegment(list(extra), [clip.info for clip in clips], arrays))
    ids = {clip.digest: name for name, clip in reversed(list(manifest.clips.items()))}

    def load_detail_still(digest: str, index: int) -> DetailStill | None:
        return read_detail_still(get_detail_path(alphabet_file, digest), index)

    return Catalogue(alphabet, segments, {each: each for each in extra} | ids, load_detail_still)

"""From a video file to its signature."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from monitor.errors import UserError
from monitor.ingest import ColourPicture, read_colour_pictures
from monitor.semantic.binary_codes import MIN_SECONDS
from monitor.semantic.cache import load_or_compute_signature
from monitor.semantic.matching import BLOCK_FRAMES
from monitor.semantic.shots import Shot
from monitor.semantic.signatures import Method, Rgb, Rows, Signature
from monitor.watchlist import Clip, compute_file_digest


class KeyFrameSampler:
    """Takes a key frame every `spacing` seconds. A picture of long duration may give several."""

    def __init__(self, spacing: float, start: float = 0.0) -> None:
        self._spacing, self.next_time = spacing, start

    def process_frame(self, picture: ColourPicture) -> list[Shot]:
        taken = []
        while self.next_time < picture.time + picture.duration:
            taken.append(Shot(self.next_time, self.next_time + self._spacing, picture.rgb))
            self.next_time += self._spacing
        return taken


@dataclass(frozen=True, slots=True)
class MatchStrategy:
    """How videos are cut into key frames, described and compared."""

    cache: Path  # Stores the clips' signatures.
    cut_clip: Callable[[Iterable[ColourPicture]], Iterator[Shot]]
    cut_query: Callable[[Iterable[ColourPicture]], Iterator[Shot]]
    spacing_seconds: float  # The largest interval between decoded pictures.
    describe_frames: Callable[[Iterable[Rgb]], Rows]
    method: Method

    def compute_signature(self, shots: Iterable[Shot]) -> Signature:
        spans = []

        def iterate_key_frames() -> Iterator[Rgb]:
            for shot in shots:
                spans.append((shot.start, shot.end))
                yield shot.key_frame

        rows = self.describe_frames(iterate_key_frames())
        starts, ends = np.reshape(spans, (-1, 2)).T
        return Signature(starts, float(ends.max(initial=0)), rows)

    def compute_query_signatures(self, video: Path) -> Iterator[Signature]:
        """Yield blocks, so that memory does not grow with the length of `video`."""
        shots = self.cut_query(read_colour_pictures(video, self.spacing_seconds))
        while block := list(islice(shots, BLOCK_FRAMES)):
            yield self.compute_signature(block)

    def compute_clip_signature(self, clip: Clip) -> Signature:
        return self.compute_signature(self.cut_clip(self.read_clip(clip)))

    def load_clip_signature(self, clip: Clip) -> Signature:
        try:
            name = f"{compute_file_digest(clip.file)}-{clip.trim_in}-{clip.trim_out}.npz"
        except OSError as error:
            raise UserError(f"{clip.file}: {error.strerror}") from error
        compute = partial(self.compute_clip_signature, clip)
        return load_or_compute_signature(self.cache / name, compute)

    def index_clip(self, clip: Clip) -> Signature:
        """Like `load_clip_signature`, but raise `UserError` if the clip cannot be matched."""
        signature, method = self.load_clip_signature(clip), self.method
        if method.mark_usable(signature.rows).sum() < method.min_frames * method.stride:
            raise UserError(f"{clip.file}: under {MIN_SECONDS} s of its picture has any detail")
        return signature

    def read_clip(self, clip: Clip) -> Iterator[ColourPicture]:
        pictures = read_colour_pictures(clip.file, self.spacing_seconds)
        for picture in takewhile(lambda each: each.time < (clip.trim_out or np.inf), pictures):
            if picture.time >= clip.trim_in:
                yield ColourPicture(picture.time - clip.trim_in, picture.duration, picture.rgb)


def sample_key_frames(spacing: float, pictures: Iterable[ColourPicture]) -> Iterator[Shot]:
    sampler = KeyFrameSampler(spacing)
    return (shot for picture in pictures for shot in sampler.process_frame(picture))

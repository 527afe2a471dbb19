"""Air for discovery, assembled from footage whose pictures are described only once."""

from functools import cache
from itertools import count

import numpy as np

from monitor.archive import Rows, SegmentWriter
from monitor.archive.block import encode_block
from monitor.demo import stream_builder
from monitor.media import Sound
from monitor.span import Span
from monitor.symbols import STEP_SECONDS, WHOLE_FRAME, SoundFeatureExtractor, describe_pictures
from tests.archive.helpers import NOON

FRAME_SECONDS = 0.1
PROGRAMME_SECONDS = 4.3
"""Not a multiple of the step or of any picture spacing, so that two airings are sampled apart."""
_NO_ROWS = Rows(np.zeros(0), np.zeros(0))


@cache
def make_programme(seed):
    return stream_builder.make_programme(100 + seed, PROGRAMME_SECONDS)


@cache
def render_footage(footage):
    """Return a descriptor for each frame, and the samples."""
    frame_count = round(footage.seconds / FRAME_SECONDS)
    samples = np.zeros(frame_count * 800, np.float32)
    if footage.sound:
        wave = np.concatenate([each.samples for each in stream_builder.render_sounds(footage)])
        samples[: len(wave)] = wave[: len(samples)]
    if not footage.picture:
        return None, samples
    lumas = np.array([each.luma for each in stream_builder.render_pictures(footage, FRAME_SECONDS)])
    return describe_pictures(lumas[:frame_count], WHOLE_FRAME)[:, 0], samples


def build_blocks(pieces, spacing=0.2):
    """A `spacing` of None gives radio."""
    descriptors, samples = zip(*map(render_footage, pieces), strict=True)
    extractor = SoundFeatureExtractor(500)
    parts = extractor.process_sound(Sound(0.0, np.concatenate(samples))) + extractor.flush_blocks()
    rows = np.concatenate([rows for _, rows in parts])
    sound, pictures = Rows(np.arange(len(rows)) * STEP_SECONDS, rows), _NO_ROWS
    if spacing:
        rows = np.concatenate(descriptors)[:: round(spacing / FRAME_SECONDS)]
        pictures = Rows(np.arange(len(rows)) * spacing, rows)
    end = sum(piece.seconds for piece in pieces)
    spans = [Span(start, min(start + 8.0, end)) for start in np.arange(0, end - 0.05, 8.0)]
    return [
        encode_block(s, 0.04, pictures.select_span(*s), _NO_ROWS, {0: sound.select_span(*s)})
        for s in spans
    ]


def build_air(*breaks, spacing=0.2, first_seed=0):
    """Each break is footage or a list of it, between programmes that never repeat."""
    programmes = map(make_programme, count(first_seed))
    pieces = [next(programmes)]
    for each in breaks:
        pieces += [*(each if isinstance(each, list) else [each]), next(programmes)]
    return build_blocks(pieces, spacing)


def append_blocks(state_dir, channel, blocks, start=NOON):
    writer = SegmentWriter(state_dir / "archive" / channel)
    for block in blocks:
        writer.append_block(block.shift_by(start))

"""Runs every kernel once, so that none is compiled or loaded while live input waits."""

import numpy as np

from monitor.airings.compare.sound_edits import find_best_path
from monitor.airings.compare.still import compare_detail
from monitor.airings.engine import Engine
from monitor.align import Catalogue
from monitor.media import (
    DETAIL_HEIGHT,
    DETAIL_WIDTH,
    SAMPLE_RATE,
    THUMBNAIL_HEIGHT,
    THUMBNAIL_WIDTH,
    Detail,
    Picture,
    Sound,
)
from monitor.symbols import (
    BAND_COUNT,
    TERM_COUNT,
    WHOLE_FRAME,
    Alphabet,
    Codebook,
    DetailStill,
    compute_fingerprint,
    pack_still,
    unpack_still,
)
from monitor.times import StreamTime


def warm_up() -> None:
    rng, start = np.random.default_rng(0), StreamTime(0)

    def create_codebook(term_count: int, alphabet_count: int) -> Codebook:
        shapes = (term_count, alphabet_count * 4), (alphabet_count, 4, 16)
        return Codebook(*(rng.normal(0, 0.1, shape).astype(np.float32) for shape in shapes))

    alphabet = Alphabet("default", create_codebook(TERM_COUNT, 12), create_codebook(BAND_COUNT, 4))
    luma = rng.integers(16, 235, (THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH), np.uint8)
    footage: list[Picture | Sound] = [Sound(start, rng.random(2 * SAMPLE_RATE, np.float32))]
    footage += [Picture(start + frame / 5, 0.2, luma) for frame in range(10)]
    clip = compute_fingerprint(footage, alphabet)
    assert clip is not None
    engine = Engine(Catalogue.from_fingerprints(alphabet, {"noise": clip}))
    for item in footage:
        engine.process_media(item)
    engine.flush_results()
    unpack_still(pack_still(luma))
    still = DetailStill(np.zeros((DETAIL_HEIGHT * 5 // 4, DETAIL_WIDTH), np.uint8))
    overlaid = Detail(still.luma.copy(), still.to_detail().chroma)
    overlaid.luma[100:120, 100:120] = 235
    compare_detail(still, overlaid, 0.0, WHOLE_FRAME)
    find_best_path(np.zeros((2, 2), np.float32), 0.0)

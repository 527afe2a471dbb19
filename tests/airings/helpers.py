"""Drive the engine with footage from the studio, with no codec in between."""

import io
from functools import cache
from heapq import merge

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from monitor.airings import Detection, Engine, Verdict
from monitor.align.index.catalogue import Catalogue
from monitor.demo import stream_builder
from monitor.media import Sound
from monitor.symbols.fingerprint import compute_fingerprint
from monitor.watchlist import DEFAULT_ALPHABET, read_alphabet, read_detail_still, record_detail

ALPHABET = read_alphabet(DEFAULT_ALPHABET)


def generate_media(footage, start=0.0, spacing=0.2, block_seconds=0.2):
    pictures = stream_builder.render_pictures(footage, spacing, start) if footage.picture else ()
    sounds = stream_builder.render_sounds(footage, start, block_seconds) if footage.sound else ()
    return merge(pictures, sounds, key=lambda i: i.end if isinstance(i, Sound) else i.time)


@cache
def index_footage(footage):
    detail_file = io.BytesIO()
    master = record_detail(generate_media(footage, spacing=0.04), detail_file)
    return compute_fingerprint(master, ALPHABET), detail_file


def build_fingerprint(footage):
    return index_footage(footage)[0]


def build_catalogue(**clips):
    return Catalogue.from_fingerprints(
        ALPHABET,
        {name: build_fingerprint(clip) for name, clip in clips.items()},
        lambda name, index: read_detail_still(index_footage(clips[name])[1], index),
    )


def feed_engine(engine, items):
    return [finding for item in items for finding in engine.process_media(item)]


def run_engine(air, *, start=0.0, **clips):
    engine = Engine(build_catalogue(**clips))
    found = feed_engine(engine, generate_media(air, start)) + engine.flush_results()
    opened = sorted(each.serial for each in found if isinstance(each, Detection))
    assert opened == sorted(each.serial for each in found if not isinstance(each, Detection))
    return found


def select_verdicts(found):
    return sorted((each for each in found if isinstance(each, Verdict)), key=lambda v: v.start)


def find_airings(air, **clips):
    return select_verdicts(run_engine(air, **clips))


def insert_between_programmes(*pieces):
    """The first piece starts at 3.08 s, which is between two decoded pictures."""
    return stream_builder.concatenate_footage(
        [stream_builder.make_programme(1, 3.08), *pieces, stream_builder.make_programme(2, 3)]
    )


def approx_times(*values, tolerance=0.1):
    return tuple(pytest.approx(value, abs=tolerance) for value in values)


def summarise_airings(airings):
    return [(each.clip, each.complete, each.start, each.end) for each in airings]


def list_differences(airing):
    return [(each.kind, each.start, each.end) for each in airing.differences]


def draw_caption(text, size=12, top=130, paint=(32, 32, 64)):
    def draw(image):
        canvas = Image.fromarray(image)
        pen = ImageDraw.Draw(canvas)
        pen.rectangle((70, top - 6, 250, top + size + 8), fill=paint)
        pen.text((80, top), text, "white", ImageFont.load_default(size))
        return np.asarray(canvas)

    return draw


def apply_between(footage, start, end, draw):
    pieces = footage.cut(0, start), footage.cut(start, end).apply_filters(draw), footage.cut(end)
    return stream_builder.concatenate_footage([piece for piece in pieces if piece.seconds])


def make_card_overlay(seed):
    """A price card, low in the middle of the picture."""
    marks = np.random.default_rng(seed).random((3, 12)) < 0.5

    def show(image):
        image, (height, width, _) = image.copy(), image.shape
        top, left = int(height * 0.52), int(width * 0.3)
        image[top : top + 36, left : left + 132] = 220
        text = marks.repeat(8, 0).repeat(10, 1)
        image[top + 6 : top + 30, left + 6 : left + 126][text] = 20
        return image

    return show

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from monitor.demo import stream_builder
from monitor.demo.stream_builder import make_ad, make_jingle
from monitor.watchlist import Clip, FingerprintCache, IndexedClip, Linter, Manifest
from tests.airings.helpers import build_fingerprint, make_card_overlay

AD = make_ad(1, 8)


@pytest.fixture
def lint(tmp_path):
    cache, linter = FingerprintCache(tmp_path), Linter()
    (alphabet,) = cache.index_clips([])[0].files

    def lint_clips(**clips):
        digests = {name: f"{name}{id(clip)}" for name, clip in clips.items()}
        stored = cache.store_segment(
            {digests[name]: build_fingerprint(clip) for name, clip in clips.items()}
        )
        indexed = {
            name: IndexedClip(Clip(name, Path(name)), digests[name], build_fingerprint(clip).info)
            for name, clip in clips.items()
        }
        messages = linter.lint_watchlist(Manifest(tmp_path, (alphabet, stored.name), indexed))
        lint_clips.relations = linter.list_relations()
        return [(each.kind, each.clips, each.serious) for each in messages]

    return lint_clips


def add_small_print(image):
    image = image.copy()
    image[100:104, 150:160] = 255 - image[100:104, 150:160] // 4
    return image


def test_distinct_clips_give_no_messages(lint):
    assert (
        lint(
            a=AD, b=make_ad(2, 8), c=make_jingle(1, 3), d=make_jingle(2, 3), e=AD.without_picture()
        )
        == []
    )


@pytest.mark.parametrize("clip", [AD, make_jingle(1, 3)], ids=["ad", "jingle"])
def test_another_encoding_is_a_duplicate(lint, clip):
    copy = clip.apply_filters(
        stream_builder.make_noise_filter(3), stream_builder.make_gain_filter(-6)
    )
    assert lint(a=clip, b=copy) == [("duplicate", ("a", "b"), True)]


@pytest.mark.parametrize("clip", [AD, make_jingle(1, 8)], ids=["ad", "jingle"])
def test_a_clip_inside_another(lint, clip):
    assert lint(long=clip, short=clip.cut(2.2, 5)) == [("contained", ("short", "long"), False)]


@pytest.mark.parametrize(
    "version",
    [
        AD.cut(0, 6) + make_ad(3, 2),
        AD.with_sound(make_ad(3, 8)),
        AD.cut(0, 5) + AD.cut(5).apply_filters(make_card_overlay(1)),
    ],
    ids=["ending", "voice", "price"],
)
def test_versions_that_are_distinguishable(lint, version):
    assert lint(a=AD, b=version) == [("versions", ("a", "b"), False)]


def test_versions_that_are_too_close(lint):
    body, end = AD.cut(0, 7.2), AD.cut(7.2).with_frozen_picture()
    messages = lint(a=body + end, b=body + end.apply_filters(add_small_print))
    assert messages == [("versions", ("a", "b"), True)]


def test_padding_and_plain_clips(lint):
    white = make_ad(2, 4).apply_filters(lambda image: np.full_like(image, 235))
    assert lint(padded=stream_builder.make_black(2) + AD, white=white, brief=make_ad(3, 0.7)) == [
        ("plain", ("brief",), True),
        ("padding", ("padded",), False),
        ("plain", ("white",), False),
    ]


def test_messages_update_after_edits(lint):
    short = AD.cut(2, 5)
    assert lint(long=AD) == []
    assert len(lint(long=AD, short=short)) == 1
    assert lint(short=short) == []


def test_a_re_encode_is_related_to_the_clip_that_it_replaced(lint):
    assert lint(old=AD) == lint(other=make_jingle(1, 3)) == []
    assert lint(new=AD.apply_filters(stream_builder.make_noise_filter(3))) == []
    ((*digests, is_duplicate),) = lint.relations
    assert (sorted(digest[:3] for digest in digests), is_duplicate) == (["new", "old"], True)


def test_many_versions_get_one_message_and_a_duplicate_among_them_its_own(tmp_path):
    body, endings = build_fingerprint(AD), build_fingerprint(make_ad(2, 20))
    clips = {}
    for index in range(100):
        arrays = {name: getattr(body, name).copy() for name in ("pictures", "picture_symbols")}
        shots = np.random.default_rng(index % 99).integers(len(endings), size=10).repeat(5)
        for name, rows in arrays.items():
            rows[-50:] = getattr(endings, name)[shots]
        clips[f"dealer-{index:02}"] = replace(body, **arrays)
    cache, linter = FingerprintCache(tmp_path), Linter()
    files = (*cache.index_clips([])[0].files, cache.store_segment(clips).name)
    indexed = {name: IndexedClip(Clip(name, Path(name)), name, body.info) for name in clips}
    duplicate, versions = linter.lint_watchlist(Manifest(tmp_path, files, indexed))
    assert (duplicate.kind, duplicate.clips) == ("duplicate", ("dealer-00", "dealer-99"))
    assert (versions.kind, versions.clips) == ("versions", tuple(clips))
    assert len(linter.list_relations()) == 100 * 99 / 2

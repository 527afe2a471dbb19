"""Airings belong to a digest, and get their id and labels on reading."""

import json

import pytest

from monitor.outputs import Registration
from tests.outputs.helpers import make_airing, query_rows


@pytest.fixture
def register(log):
    times = iter(range(1, 100))

    def register(labels=None, **digests):
        clips = [Registration(clip, digests[clip], True, labels=labels) for clip in digests]
        log.register_clips(clips, next(times))

    register({"client": "Acme"}, draft="aaaaaaaaaa")
    log.append_events([make_airing("a-1", clip="draft", digest="aaaaaaaaaa")])
    return register


def read_names(tmp_path):
    return [clip for (clip,) in query_rows(tmp_path, "SELECT clip FROM current_airings")]


def test_rename_and_new_labels_apply_to_history(register, tmp_path):
    register({"client": 'Été "2"'}, cola="aaaaaaaaaa")
    ((clip, labels),) = query_rows(tmp_path, "SELECT clip, labels FROM current_airings")
    assert (clip, json.loads(labels)) == ("cola", {"client": 'Été "2"'})
    assert query_rows(tmp_path, "SELECT * FROM clip_aliases") == [("draft", "cola")]
    assert query_rows(tmp_path, "SELECT DISTINCT clip FROM current_registrations") == [("cola",)]


def test_id_with_new_content_inherits_nothing_until_it_is_a_duplicate(register, log, tmp_path):
    register(draft="b")
    assert read_names(tmp_path) == ["draft@aaaaaaaa"]
    register(draft="c")
    log.record_relations([("b", "aaaaaaaaaa", True), ("c", "b", True)])
    assert read_names(tmp_path) == ["draft"]


def test_removed_clip_keeps_its_id_and_restored_content_gets_it_back(register, tmp_path):
    register()
    assert read_names(tmp_path) == ["draft"]
    register(draft="b")
    register(draft="aaaaaaaaaa")
    assert read_names(tmp_path) == ["draft"]


def test_copy_does_not_take_the_airings(register, tmp_path):
    register(copy="aaaaaaaaaa", draft="aaaaaaaaaa")
    assert read_names(tmp_path) == ["draft"]
    assert query_rows(tmp_path, "SELECT * FROM relatives") == [("copy", "draft", 1)]
    register(copy="aaaaaaaaaa", draft="b")
    assert read_names(tmp_path) == ["copy"]
    assert query_rows(tmp_path, "SELECT * FROM relatives") == []


@pytest.mark.parametrize(
    ("compared", "expected"), [(["picture", "detail"], "cola"), (["picture"], "draft")]
)
def test_look_back_relates_a_re_encode_only_if_it_compared_detail(
    register, log, tmp_path, compared, expected
):
    register(cola="b")
    airing = make_airing("b-1", clip="cola", digest="b", compared=compared, look_back=True)
    assert log.append_events([airing]) == []
    assert read_names(tmp_path) == [expected]


def test_declared_clip_is_not_watched_live(register, log, tmp_path):
    log.declare_clips([Registration("tea", "t", True, labels={})], 50)
    log.record_import("remote", 0, 10, has_picture=False, has_sound=True)
    log.record_search("remote", ["t"], 0, 6)
    log.record_search("remote", ["t"], 6, 10)
    assert log.read_searches("remote", "t") == [(0, 10)]
    assert query_rows(tmp_path, "SELECT * FROM current_searches") == [("remote", "tea", 0, 10)]
    query = "SELECT clip FROM registrations WHERE removed_at IS NULL"
    assert query_rows(tmp_path, query) == [("draft",)]

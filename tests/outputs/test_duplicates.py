import pytest

from tests.outputs.helpers import make_airing, query_rows

CHANGED = {"complete": False, "differences": [{"kind": "picture", "from": 2, "to": 4}]}
HEAD = {"seconds": 4, "differences": [{"kind": "unseen", "from": 4, "to": 10}], "coverage": 0.4}
TAIL = {"seconds": 5, "differences": [{"kind": "unseen", "from": 0, "to": 5}], "coverage": 0.5}
OTHER = {"clip": "other", "digest": "2"}
COARSE, DETAILED = {"compared": ["picture"]}, {"compared": ["picture", "detail"]}
PARTIAL = {"complete": False}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        pytest.param({}, {"clip": "renamed"}, "a", id="same content under another id"),
        pytest.param(CHANGED, OTHER, "b", id="right version registered later"),
        pytest.param({}, OTHER | CHANGED, "a", id="wrong version registered later"),
        pytest.param(CHANGED | DETAILED, COARSE, "a", id="searched again without detail"),
        pytest.param(COARSE, CHANGED | DETAILED, "b", id="searched again with detail"),
        pytest.param({}, OTHER | {"start": 10}, "ab", id="adjacent"),
        pytest.param({}, OTHER | {"start": 2, "seconds": 4}, "ab", id="jingle inside"),
        pytest.param({}, {"digest": "long", "seconds": 30}, "b", id="clip that contains it"),
        pytest.param({"compared": ["picture"]}, OTHER | {"compared": ["sound"]}, "ab", id="tracks"),
        pytest.param(HEAD | PARTIAL, TAIL | PARTIAL | {"start": 5}, "b", id="restart"),
        pytest.param(HEAD | PARTIAL, TAIL | PARTIAL | {"start": 15}, "ab", id="next airing"),
    ],
)
def test_airings_from_two_runs(log, tmp_path, first, second, expected):
    log.record_relations([("1", "long", False)])
    log.append_events([make_airing("a-1", **{"digest": "1"} | first)])
    log.append_events([make_airing("b-1", **{"digest": "1"} | second)])
    rows = query_rows(tmp_path, "SELECT id FROM current_airings ORDER BY seq")
    assert "".join(id[0] for (id,) in rows) == expected

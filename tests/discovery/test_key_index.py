import numpy as np

from monitor.catalogue import open_database
from monitor.discovery import key_index
from monitor.discovery.keys import Keys
from monitor.discovery.parameters import SEEDING


def test_merged_runs_give_the_latest_postings_of_each_key(tmp_path, monkeypatch):
    monkeypatch.setattr(key_index, "_MERGE_POSTING_COUNT", 50)
    values = np.random.default_rng(0).zipf(1.5, 2000) % 2**32
    with open_database(tmp_path, writable=True) as db:
        index = key_index.KeyIndex(db, tmp_path, "air")
        for steps in np.split(np.arange(len(values)), 100):
            index.add_keys([(7, Keys(values[steps], steps))], lambda _, kept: kept != 1999)
        index.delete_unlisted()
        hits = index.find_hits(queries := np.arange(40)[::-1])
    assert len(list(tmp_path.glob("air/*.keys"))) <= 3
    assert set(hits.sources) == {7}
    for number, value in enumerate(queries):
        expected = np.flatnonzero(values[:-1] == value)[-SEEDING.max_hit_count :]
        assert sorted(hits.steps[hits.query_indices == number]) == list(expected)

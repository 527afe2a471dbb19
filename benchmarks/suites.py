"""A scorecard suite: a directory with stream.ts, clips/ and truth.json."""

import json
import time
from dataclasses import replace
from functools import cached_property

import numpy as np

from monitor.airings import Verdict
from monitor.demo import stream_builder
from monitor.media import DecodePlan, Gap, Picture
from monitor.reports.evaluation import evaluate_airings
from monitor.reports.truth import TrueAiring
from monitor.scanning import feed_recording
from monitor.watchlist import FingerprintCache, get_user_cache_directory, list_directory_clips
from tests.ingest.helpers import run_ffmpeg


class MediaRecorder:
    """Replaces an engine, and stores the media that is decoded for it."""

    def __init__(self, spacing):
        self.plan, self.items = DecodePlan(spacing), []

    def process_media(self, item):
        self.items.append(replace(item, load_detail=None) if isinstance(item, Picture) else item)
        return []

    def flush_results(self):
        return []


class Suite:
    def __init__(self, directory):
        self.name, self.stream = directory.name, directory / "stream.ts"
        self.clips_directory = directory / "clips"
        self.truth_rows = json.loads((directory / "truth.json").read_text())
        self.clips, _ = list_directory_clips(self.clips_directory)
        self.truth = [
            TrueAiring(row["clips"][0], row["start"], row["end"], row["verdict"] == "complete")
            for row in self.truth_rows
        ]

    @classmethod
    def create(cls, directory, clips, pieces, encoder_options):
        """Write a suite from `clips`, a mapping of id to footage, and the `pieces` that air."""
        (directory / "clips").mkdir()
        for name, footage in clips.items():
            stream_builder.write_footage(directory / "clips" / f"{name}.mp4", footage)
        airings = stream_builder.write_broadcast(directory / "small.mp4", pieces)
        run_ffmpeg("-i", directory / "small.mp4", *encoder_options, directory / "stream.ts")
        truth = [
            {"clips": [each.clip], "verdict": "complete", "start": each.start, "end": each.end}
            for each in airings
        ]
        (directory / "truth.json").write_text(json.dumps(truth))
        return cls(directory)

    def build_manifest(self, alphabet=None):
        return FingerprintCache(get_user_cache_directory(), alphabet).index_clips(self.clips)[0]

    @cached_property
    def items(self):
        """Decoded as for a live channel."""
        recorder = MediaRecorder(0.2)
        feed_recording(self.stream, recorder)
        return [item for item in recorder.items if not isinstance(item, Gap)]

    @cached_property
    def seconds(self):
        last = max(item.time for item in self.items if isinstance(item, Picture))
        return round(last + 0.2, 1)

    def iter_loop(self, loop_index, transformed=False):
        """If `transformed`, later loops are flipped and rolled, so that no clip matches them."""
        for item in self.items:
            item = replace(item, time=item.time + loop_index * self.seconds)
            if transformed and loop_index and isinstance(item, Picture):
                item = replace(item, luma=np.roll(item.luma[::-1], 13 * loop_index, axis=1))
            yield item

    def score_findings(self, findings, loop_index=0):
        """Count right and false airings, and give the 95th percentile of the edge error."""
        shift = loop_index * self.seconds if loop_index else 0
        airings = [
            replace(each, start=each.start - shift, end=each.end - shift)
            for each in findings
            if isinstance(each, Verdict)
        ]
        scores = evaluate_airings(self.truth, airings).compute_scores(1, 1)
        return {
            "Right": f"{scores['hits'] - scores['misjudged']} of {len(self.truth)}",
            "False": scores["false_alarms"],
            "Edge error, p95 (s)": f"{scores['edge_error_p95'] or 0:.3f}",
        }


def feed_engine(engine, items):
    """Return the findings and the CPU seconds used."""
    items, started = list(items), time.process_time()
    return [
        found for item in items for found in engine.process_media(item)
    ], time.process_time() - started

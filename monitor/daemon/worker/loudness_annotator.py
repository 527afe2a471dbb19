"""Adds loudness to a live channel's verdicts."""

from monitor.airings import Detection, Finding, Retraction
from monitor.event_builder import add_loudness
from monitor.ingest import LoudnessMeter
from monitor.loudness import HISTORY_SECONDS
from monitor.span import Span


class LoudnessAnnotator:
    def __init__(self, meter: LoudnessMeter) -> None:
        self._meter = meter
        self._ads: dict[int, Span] = {}
        """By serial. Open detections count, as a jingle is decided before the ad around it."""

    def annotate_finding(self, finding: Finding) -> Finding:
        if isinstance(finding, Retraction):
            self._ads.pop(finding.serial, None)
            return finding
        if isinstance(finding, Detection):
            self._ads[finding.serial] = Span(finding.start, finding.expected_end)
            return finding
        oldest = finding.start - HISTORY_SECONDS
        self._ads = {serial: span for serial, span in self._ads.items() if span.end > oldest}
        self._ads[finding.serial] = Span(finding.start, finding.end)
        return add_loudness(finding, self._meter.read_series(oldest), self._ads.values())

"""Evidence for imported airings, remuxed from their recordings."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor.config import Config
from monitor.errors import UserError
from monitor.events import Airing, Evidence
from monitor.ingest import render_still, spool_ranges
from monitor.outputs import EvidenceDirectory
from monitor.scanning.recording_times import TimedRecording
from monitor.span import Span
from monitor.times import StreamTime


def attach_evidence(
    config: Config, airings: list[Airing], recordings: Sequence[TimedRecording]
) -> list[Airing]:
    """`airings` are in Unix time, by start. Each is cut from the file that has most of it."""
    if not config.evidence or not airings:
        return airings
    directory, margin = (
        EvidenceDirectory(config.state_dir, config.evidence.quota),
        config.evidence.margin,
    )
    evidence: dict[str, Evidence] = {}

    def measure_overlap(airing: Airing, span: Span) -> float:
        return min(airing.end, span.end) - max(airing.start, span.start)

    sources = {a.id: max(recordings, key=lambda r: measure_overlap(a, r.span)) for a in airings}
    for timed in dict.fromkeys(sources.values()):
        own = sorted((each for each in airings if sources[each.id] is timed), key=lambda a: a.end)
        origin = timed.span.start
        ranges = [Span(each.start - origin - margin, each.end - origin + margin) for each in own]
        with TemporaryDirectory() as scratch:
            spools = spool_ranges(timed.recording, ranges, Path(scratch))
            for airing, span, spool in zip(own, ranges, spools, strict=True):
                path = directory.get_excerpt_path(airing.id)
                try:
                    first = spool.export_range(StreamTime(span.start), StreamTime(span.end), path)
                    still = render_still(path, (span.start + span.end) / 2 - first)
                    lead_seconds = airing.start - origin - first
                    evidence[airing.id] = directory.store_result(airing.id, lead_seconds, still)
                except UserError as error:
                    evidence[airing.id] = directory.store_failure(airing.id, str(error))
    return [each.model_copy(update={"evidence": evidence[each.id]}) for each in airings]

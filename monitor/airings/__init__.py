"""Matches to verdicts: tracking candidates, comparing them with the air, and resolving overlaps."""

from monitor.airings.candidates.candidate import Candidate
from monitor.airings.candidates.look_back import (
    adopt_past_view,
    get_explained_span,
    open_past_candidate,
    resolve_past_comparisons,
)
from monitor.airings.compare.clip_overlap import ClipOverlap, compare_clips, find_related_clips
from monitor.airings.engine import Engine
from monitor.airings.findings import Detection, Difference, Finding, Retraction, Verdict
from monitor.airings.match import Comparison, Match
from monitor.airings.warmup import warm_up

__all__ = [
    "Candidate",
    "ClipOverlap",
    "Comparison",
    "Detection",
    "Difference",
    "Engine",
    "Finding",
    "Match",
    "Retraction",
    "Verdict",
    "adopt_past_view",
    "compare_clips",
    "find_related_clips",
    "get_explained_span",
    "open_past_candidate",
    "resolve_past_comparisons",
    "warm_up",
]

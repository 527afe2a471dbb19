"""Sealed air on disk, keyed by UTC, and the search of it."""

from monitor.archive.block import Block, Rows, concatenate_rows
from monitor.archive.intervals import ALL_TIME, clip_spans, merge_spans, subtract_spans
from monitor.archive.keys import load_alphabet
from monitor.archive.look_back import (
    SearchRecord,
    SearchTask,
    build_airings,
    plan_searches,
    run_search,
)
from monitor.archive.loudness import add_archived_loudness, read_loudness
from monitor.archive.query import search_channels
from monitor.archive.recorder import Recorder, warm_up_kernel
from monitor.archive.retention import Archive
from monitor.archive.search import ChannelArchive, SearchResult, merge_results
from monitor.archive.seeds import ClipQuery, build_queries
from monitor.archive.segments import (
    SEGMENT_SUFFIX,
    SegmentWriter,
    get_segment_start,
    read_blocks,
    read_bytes,
)

__all__ = [
    "ALL_TIME",
    "SEGMENT_SUFFIX",
    "Archive",
    "Block",
    "ChannelArchive",
    "ClipQuery",
    "Recorder",
    "Rows",
    "SearchRecord",
    "SearchResult",
    "SearchTask",
    "SegmentWriter",
    "add_archived_loudness",
    "build_airings",
    "build_queries",
    "clip_spans",
    "concatenate_rows",
    "get_segment_start",
    "load_alphabet",
    "merge_results",
    "merge_spans",
    "plan_searches",
    "read_blocks",
    "read_bytes",
    "read_loudness",
    "run_search",
    "search_channels",
    "subtract_spans",
    "warm_up_kernel",
]

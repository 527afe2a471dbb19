"""The sequence aligner: fragments, their index, votes and bounded alignment."""

from monitor.align.air_reader import AirReader, Graphics
from monitor.align.aligner import Aligner
from monitor.align.buffer.channel_buffer import ChannelBuffer, FrameFeatures
from monitor.align.buffer.freeze import FREEZE_TIMEOUT_SECONDS, FreezeDetector
from monitor.align.buffer.thumbnails import BlobStore, store_in_memory
from monitor.align.geometry import refine_view
from monitor.align.index.catalogue import (
    Catalogue,
    IndexKind,
    IndexSegment,
    Reference,
    build_segment_arrays,
    get_seeding,
)
from monitor.align.index.fragment_index import pack_entries, unpack_entries
from monitor.align.index.fragments import compute_fragment_keys
from monitor.align.index.votes import select_top_votes
from monitor.align.paper import create_aligner
from monitor.align.parameters import PICTURE_SEEDS, PITCHES, SOUND_SEEDS
from monitor.align.search import find_past_seeds
from monitor.align.seeds import SeedHit, find_picture_seeds, find_sound_seeds, get_view
from monitor.align.time_map import (
    OUTSIDE_CLIP,
    Samples,
    TimeMap,
    compute_similarity,
    compute_similarity_along,
    compute_similarity_near,
    fit_time_map,
)

__all__ = [
    "FREEZE_TIMEOUT_SECONDS",
    "OUTSIDE_CLIP",
    "PICTURE_SEEDS",
    "PITCHES",
    "SOUND_SEEDS",
    "AirReader",
    "Aligner",
    "BlobStore",
    "Catalogue",
    "ChannelBuffer",
    "FrameFeatures",
    "FreezeDetector",
    "Graphics",
    "IndexKind",
    "IndexSegment",
    "Reference",
    "Samples",
    "SeedHit",
    "TimeMap",
    "build_segment_arrays",
    "compute_fragment_keys",
    "compute_similarity",
    "compute_similarity_along",
    "compute_similarity_near",
    "create_aligner",
    "find_past_seeds",
    "find_picture_seeds",
    "find_sound_seeds",
    "fit_time_map",
    "get_seeding",
    "get_view",
    "pack_entries",
    "refine_view",
    "select_top_votes",
    "store_in_memory",
    "unpack_entries",
]

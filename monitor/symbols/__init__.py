"""Pictures and sound to descriptors, and descriptors to symbols. Arrays in, arrays out."""

from monitor.symbols.alphabet import Alphabet, Codebook, scale_descriptors
from monitor.symbols.arrays import (
    DESCRIPTOR_NORM,
    STEP_SECONDS,
    Bytes,
    Descriptors,
    Flags,
    Floats,
    Integers,
    Times,
    find_nearest,
    find_runs,
    has_contrast,
    to_seconds,
    to_steps,
)
from monitor.symbols.fingerprint import (
    ClipInfo,
    Fingerprint,
    compute_fingerprint,
)
from monitor.symbols.methods import JINGLE_SEEDING, SOUNDTRACK_SEEDING, Method, SeedParameters
from monitor.symbols.padding import is_steady_tone
from monitor.symbols.picture.descriptor import TERM_COUNT, describe_pictures, is_striped
from monitor.symbols.picture.detail import NEAR_SECONDS, DetailExtractor, DetailStill, halve_plane
from monitor.symbols.picture.occlusion import (
    compute_occluded_similarity,
    find_dominant_rectangle,
    remove_rectangle,
)
from monitor.symbols.picture.stills import (
    MOVING_PIXEL,
    STEADY_SECONDS,
    STILL_INTERVAL_STEPS,
    pack_still,
    unpack_still,
)
from monitor.symbols.picture.views import WHOLE_FRAME, propose_views
from monitor.symbols.sound.features import (
    BAND_COUNT,
    SILENT_DB,
    SOUND_ROW_BYTES,
    SoundFeatureExtractor,
    undo_pitch_shift,
    unpack_descriptors,
    unpack_levels_db,
    unpack_spectrogram_db,
)

__all__ = [
    "BAND_COUNT",
    "DESCRIPTOR_NORM",
    "JINGLE_SEEDING",
    "MOVING_PIXEL",
    "NEAR_SECONDS",
    "SILENT_DB",
    "SOUNDTRACK_SEEDING",
    "SOUND_ROW_BYTES",
    "STEADY_SECONDS",
    "STEP_SECONDS",
    "STILL_INTERVAL_STEPS",
    "TERM_COUNT",
    "WHOLE_FRAME",
    "Alphabet",
    "Bytes",
    "ClipInfo",
    "Codebook",
    "Descriptors",
    "DetailExtractor",
    "DetailStill",
    "Fingerprint",
    "Flags",
    "Floats",
    "Integers",
    "Method",
    "SeedParameters",
    "SoundFeatureExtractor",
    "Times",
    "compute_fingerprint",
    "compute_occluded_similarity",
    "describe_pictures",
    "find_dominant_rectangle",
    "find_nearest",
    "find_runs",
    "halve_plane",
    "has_contrast",
    "is_steady_tone",
    "is_striped",
    "pack_still",
    "propose_views",
    "remove_rectangle",
    "scale_descriptors",
    "to_seconds",
    "to_steps",
    "undo_pitch_shift",
    "unpack_descriptors",
    "unpack_levels_db",
    "unpack_spectrogram_db",
    "unpack_still",
]

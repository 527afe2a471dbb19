"""The engine over recordings, as fast as they decode."""

from monitor.scanning.api import format_path, scan
from monitor.scanning.chunks import Chunk, feed_recording, measure_duration, sample_recording
from monitor.scanning.dispatcher import ChunkExecutor, remove_duplicates
from monitor.scanning.drop_directory import DropDirectory, import_dropped_file, is_drop_directory
from monitor.scanning.import_discovery import find_recording_repeats
from monitor.scanning.importer import Importer
from monitor.scanning.recording_times import chain_recordings, place_recordings

__all__ = [
    "Chunk",
    "ChunkExecutor",
    "DropDirectory",
    "Importer",
    "chain_recordings",
    "feed_recording",
    "find_recording_repeats",
    "format_path",
    "import_dropped_file",
    "is_drop_directory",
    "measure_duration",
    "place_recordings",
    "remove_duplicates",
    "sample_recording",
    "scan",
]

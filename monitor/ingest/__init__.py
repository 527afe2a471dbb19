"""Sources, decoding, the timeline and signal health: the only place that decodes."""

from monitor.ingest.backlog import measure_backlogs
from monitor.ingest.decode.channel_decoder import ChannelDecoder
from monitor.ingest.decode.image_codec import (
    decode_detail,
    decode_lumas,
    encode_detail,
    encode_lumas,
)
from monitor.ingest.decode.loudness_meter import LoudnessMeter
from monitor.ingest.decode.thumbnails import (
    ColourPicture,
    decode_jpeg,
    encode_jpeg,
    make_detail,
    make_thumbnail,
    warm_up_kernel,
)
from monitor.ingest.demux.cues import CueSection, pop_cue_sections
from monitor.ingest.demux.programmes import Programme
from monitor.ingest.demux.tracks import DemuxedPacket, TrackLayout
from monitor.ingest.health import SignalDetector, SignalStatus
from monitor.ingest.playback import Playback, PlaybackOrigin
from monitor.ingest.receiver import Receiver
from monitor.ingest.recordings.clips import Master, read_clip, read_colour_pictures, render_still
from monitor.ingest.recordings.cutting import cut_clip, spool_ranges
from monitor.ingest.recordings.recording import MEDIA_SUFFIXES, Recording
from monitor.ingest.recordings.spool import Spool
from monitor.ingest.sources.reader import SourceReader, probe_source
from monitor.ingest.sources.source import Source
from monitor.ingest.timeline import Timeline

__all__ = [
    "MEDIA_SUFFIXES",
    "ChannelDecoder",
    "ColourPicture",
    "CueSection",
    "DemuxedPacket",
    "LoudnessMeter",
    "Master",
    "Playback",
    "PlaybackOrigin",
    "Programme",
    "Receiver",
    "Recording",
    "SignalDetector",
    "SignalStatus",
    "Source",
    "SourceReader",
    "Spool",
    "Timeline",
    "TrackLayout",
    "cut_clip",
    "decode_detail",
    "decode_jpeg",
    "decode_lumas",
    "encode_detail",
    "encode_jpeg",
    "encode_lumas",
    "make_detail",
    "make_thumbnail",
    "measure_backlogs",
    "pop_cue_sections",
    "probe_source",
    "read_clip",
    "read_colour_pictures",
    "render_still",
    "spool_ranges",
    "warm_up_kernel",
]

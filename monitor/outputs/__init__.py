"""Event outputs: the event log, ZeroMQ and Prometheus."""

from importlib import import_module
from typing import TYPE_CHECKING

from monitor.outputs.backup_files import read_packed_file
from monitor.outputs.clip_names import Registration
from monitor.outputs.database import back_up_log, open_log_reader
from monitor.outputs.span_table import SpanTable, read_spans_near

__all__ = [
    "EventLog",
    "EventPublisher",
    "EvidenceDirectory",
    "JsonlWriter",
    "Metrics",
    "Registration",
    "SpanTable",
    "StoredEvent",
    "Subscriber",
    "add_airing",
    "back_up_log",
    "correct_airing",
    "open_log_reader",
    "read_packed_file",
    "read_spans_near",
    "validate_text",
]

if TYPE_CHECKING:
    from monitor.outputs.corrections import add_airing, correct_airing, validate_text
    from monitor.outputs.event_log import EventLog, StoredEvent
    from monitor.outputs.evidence import EvidenceDirectory
    from monitor.outputs.jsonl_writer import JsonlWriter
    from monitor.outputs.metrics import Metrics
    from monitor.outputs.publisher import EventPublisher
    from monitor.outputs.subscriber import Subscriber
else:
    _MODULES = {
        "EventLog": "event_log",
        "StoredEvent": "event_log",
        "EventPublisher": "publisher",
        "EvidenceDirectory": "evidence",
        "Metrics": "metrics",
        "add_airing": "corrections",
        "correct_airing": "corrections",
        "validate_text": "corrections",
        "Subscriber": "subscriber",
        "JsonlWriter": "jsonl_writer",
    }

    def __getattr__(name):
        """Import lazily, so that a report does not load ZeroMQ and Prometheus."""
        if name not in _MODULES:
            raise AttributeError(name)
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

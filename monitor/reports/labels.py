"""Selects clips by their labels."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from monitor.errors import UserError
from monitor.reports.log_queries import EventLogReader


@dataclass(frozen=True, slots=True)
class LabelSelector:
    """Requires every name in `values`, with any of its values. An empty selector is false."""

    values: Mapping[str, set[str]]
    clips: frozenset[str]

    @classmethod
    def parse(cls, texts: Iterable[str], reader: EventLogReader) -> LabelSelector:
        """Refuse a label that no clip has, whose empty report would look like an answer."""
        values = defaultdict[str, set[str]](set)
        for text in texts:
            name, separator, value = text.partition("=")
            if not separator:
                raise UserError(f"--label: expected NAME=VALUE, got {text!r}")
            if not any(clip.labels.get(name) == value for clip in reader.clips.values()):
                raise UserError(f"--label: no clip in the event log has {text!r}")
            values[name].add(value)
        matches = cls(values, frozenset()).matches_labels
        return cls(values, frozenset(id for id, row in reader.clips.items() if matches(row.labels)))

    def __bool__(self) -> bool:
        return bool(self.values)

    def matches_labels(self, labels: Mapping[str, str]) -> bool:
        return all(labels.get(name) in values for name, values in self.values.items())

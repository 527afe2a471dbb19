"""Separates one client's clips from all others."""

import re
from collections.abc import Iterable, Sequence

from monitor.reports import EventLogReader, LabelSelector, Outcome


class Client:
    """The clips that `labels` selects; with no labels, those of the plan; with no plan, all."""

    def __init__(
        self, reader: EventLogReader, labels: LabelSelector, outcomes: Sequence[Outcome] | None
    ) -> None:
        self.clips = labels.clips
        if outcomes is not None and not labels:
            self.clips = frozenset(clip for each in outcomes for clip in each.booking.clips)
        self._versions = reader.get_related_clips(duplicates=False)
        self._other_names = set[str]()
        for id, clip in reader.clips.items():
            self._other_names |= {id, *(clip.labels.get(name, "") for name in labels.values)}
        self._other_names -= {"", *self.clips}.union(*labels.values.values())

    def redact_comment(self, text: str) -> str:
        """Remove other clients' clip ids and selected labels from text that a person wrote."""
        return _replace_names(text, self._other_names, "[withheld]")

    def redact_note(self, text: str, outcome: Outcome) -> str:
        """Remove the ids that a reconciliation can name. Other ids may be ordinary words."""
        ids = set(outcome.booking.clips)
        ids = ids.union(*(self._versions.get(id, ()) for id in ids))
        for airing in (*outcome.airings, *outcome.rejected):
            ids |= {airing.clip, *airing.alternatives}
        return _replace_names(text, ids - self.clips, "another version")


def _replace_names(text: str, names: Iterable[str], replacement: str) -> str:
    folded = text.casefold()
    for name in sorted((name for name in names if name.casefold() in folded), key=len)[::-1]:
        pattern = rf"(?<![\w-]){re.escape(name)}(?![\w-])"
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    return text

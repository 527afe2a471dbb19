"""Explains an airing's verdict in sentences that a client can read."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from monitor.proof.client import Client
from monitor.reports import AiringRow

_EDGE_SECONDS = 0.1
_MIN_MENTIONED_COVERED = 0.01
_CORRECTIONS = {
    "add": "Added on review",
    "clip": "Identified on review",
    "complete": "Judged complete on review",
    "incomplete": "Judged incomplete on review",
    "undo": "Restored on review",
}


def explain_airing(airing: AiringRow, clip_seconds: float | None, client: Client) -> Iterator[str]:
    for difference in () if airing.complete else airing.differences:
        yield _explain_difference(difference, clip_seconds)
    correction = json.loads(airing.correction_json or "null")
    if correction:
        reason = client.redact_comment(correction["reason"]).rstrip(".")
        yield f"{_CORRECTIONS[correction['action']]}: {reason}."
    elif not (airing.complete or airing.differences):
        yield f"Only {airing.coverage:.0%} of the ad matched the master."
    if airing.covered >= _MIN_MENTIONED_COVERED:
        yield f"The channel's overlays covered {airing.covered:.0%} of the picture."
    if airing.alternatives:
        names = {id if id in client.clips else "another version" for id in airing.alternatives}
        yield f"It could equally be {' or '.join(sorted(names))}: the difference was not visible."


def _explain_difference(difference: Mapping[str, Any], clip_seconds: float | None) -> str:
    start, end = difference["from"], difference["to"]
    interval = f"from {start:.1f} to {end:.1f} s"
    match difference["kind"]:
        case "missing" if start <= _EDGE_SECONDS:
            return f"The first {end:.1f} s did not air."
        case "missing" if clip_seconds and end >= clip_seconds - _EDGE_SECONDS:
            return f"The last {end - start:.1f} s did not air."
        case "missing":
            return f"The part {interval} did not air."
        case "unseen":
            return f"Our monitor lost the signal {interval}, so it cannot confirm that part."
        case kind:
            position = _describe_region(region) if (region := difference.get("region")) else ""
            return f"The {kind} differs from the master {interval}{position}."


def _describe_region(region: Mapping[str, float]) -> str:
    if (region["right"] - region["left"]) * (region["bottom"] - region["top"]) > 0.5:
        return ", over most of the frame"
    row = ("top", "", "bottom")[min(2, int(1.5 * (region["top"] + region["bottom"])))]
    column = ("left", "", "right")[min(2, int(1.5 * (region["left"] + region["right"])))]
    return f", at the {f'{row} {column}'.strip() or 'centre'}"

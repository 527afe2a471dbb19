"""Recognises a dissolve at an edge of a clip, during which the clip is faint but present."""

import numpy as np

from monitor.airings.match import Match
from monitor.airings.parameters import DISSOLVE, EDGE_SECONDS, PICTURE
from monitor.align import Samples
from monitor.symbols import Flags, Floats, to_steps


def find_dissolved_steps(match: Match, samples: Samples, scores: Floats) -> Flags:
    """In a dissolve, each picture is the clip's own plus the next picture outward. After a cut,
    it has nothing of the clip."""
    clip = match.clip.fingerprint
    dissolved, steps = (
        np.zeros(len(clip), np.bool_),
        to_steps(match.time_map.to_clip_time(samples.times)),
    )
    for edge, outward in ((match.start, -1), (match.end, 1)):
        depths = (edge - samples.times) * outward
        rows = ((depths > 0) & (depths < DISSOLVE.max_seconds)).nonzero()[0][::outward]
        if (
            not len(rows)
            or scores[rows[-1]] >= PICTURE.strong_score
            or not 0 <= rows[-1] + outward < len(samples)
        ):
            continue
        mixed = rows[(scores[rows] < PICTURE.clean_score) & (depths[rows] > EDGE_SECONDS)]
        masters = clip.pictures.take(steps[mixed], 0, mode="clip")
        neighbours = samples.descriptors[mixed + outward]
        triples = np.stack((samples.descriptors[mixed], masters, neighbours), 1).astype(np.float32)
        if len(mixed) and all(map(_is_mixture, triples)):
            dissolved |= clip.in_body & (np.abs(match.step_centres - edge) < DISSOLVE.max_seconds)
    return dissolved


def _is_mixture(descriptors: Floats) -> bool:
    aired, sources = descriptors[0], descriptors[1:].T
    weights = np.linalg.lstsq(sources, aired)[0]
    unexplained = np.square(aired - sources @ weights).sum() / (np.square(aired).sum() + 1)
    return bool(weights[0] >= DISSOLVE.min_weight and unexplained <= DISSOLVE.max_unexplained_share)

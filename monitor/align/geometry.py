"""Estimate the position and size of a clip within the frame."""

import numpy as np

from monitor.align.parameters import VIEW_FIT
from monitor.align.time_map import compute_similarity
from monitor.symbols import WHOLE_FRAME, Bytes, Descriptors, Floats, describe_pictures

_DELTAS = np.diag([VIEW_FIT.centre_delta] * 2 + [VIEW_FIT.size_delta] * 2).astype(np.float32)


def refine_view(lumas: Bytes, masters: Descriptors, view: Floats) -> tuple[Floats, float]:
    """Return the view near `view` in which `lumas` best match `masters`, and its score.

    It takes damped Gauss-Newton steps, with a Jacobian from finite differences.
    """
    best, best_score = WHOLE_FRAME, _score_view(describe_pictures(lumas, WHOLE_FRAME), masters)
    threshold, stretch = best_score + VIEW_FIT.whole_frame_bias_score, VIEW_FIT.max_stretch_ratio
    for _ in range(VIEW_FIT.max_iterations if threshold < VIEW_FIT.exact_score else 0):
        deltas = _DELTAS * view[0, 2:].mean()
        aired = describe_pictures(lumas, np.concatenate((view, view + deltas)))
        if (score := _score_view(aired, masters)) > threshold:
            best, best_score, threshold = view, score, score
        rows = aired.transpose(1, 0, 2).reshape(5, -1).astype(np.float32)
        jacobian, error = rows[1:] - rows[0], masters.ravel() - rows[0]
        hessian = jacobian @ jacobian.T
        damping = (np.trace(hessian) * 0.005 + 1) * np.eye(4)
        update = np.linalg.solve(hessian + damping, jacobian @ error).clip(-3, 3)
        view = (view + update @ deltas).astype(np.float32)
        view[0, 2:] = view[0, 2:].clip(VIEW_FIT.min_size, VIEW_FIT.max_size)
        view[0, 3] = view[0, 3].clip(view[0, 2] / stretch, view[0, 2] * stretch)
        if np.abs(update).max() < 0.1:
            break
    score = _score_view(describe_pictures(lumas, view), masters)
    return (view, score) if score > threshold else (best, best_score)


def _score_view(aired: Descriptors, masters: Descriptors) -> float:
    return float(compute_similarity(np.ascontiguousarray(aired[:, 0]), masters).mean())

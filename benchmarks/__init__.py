"""Measurements, never run by the tests. docs/performance.md and docs/accuracy.md cite them."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

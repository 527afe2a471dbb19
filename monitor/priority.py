"""The scheduling priority of background threads."""

import os
import sys

_NICENESS = 10


def lower_thread_priority() -> None:
    """Only on Linux is niceness per thread. Elsewhere it would slow live detection too."""
    if sys.platform == "linux":
        os.nice(_NICENESS)

"""Tie a child process to its parent."""

import multiprocessing
import os
import threading


def exit_with_parent() -> None:
    """Exit as soon as the process that spawned this one is gone, even by kill -9."""

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()

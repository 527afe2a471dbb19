"""Runs `monitor` commands in child processes, so that they cost the supervisor nothing."""

import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from starlette.exceptions import HTTPException

from monitor.logs import redact_secrets

type Options = Mapping[str, str | list[str] | bool | None]

MAX_COMMAND_COUNT = 3
TIMEOUT_SECONDS = 900
_NICENESS = 10


class CommandRunner:
    def __init__(self, config_path: Path) -> None:
        self._config_path = config_path.absolute()
        self._slots = threading.Semaphore(MAX_COMMAND_COUNT)

    def run_command(
        self, name: str, options: Options, output: Path, inputs: Iterable[Path] = ()
    ) -> list[str]:
        """Block until the command has written `output`, and return its messages.

        A command that skips part of its input exits with 2, but still writes `output`.
        """
        # `-P` keeps the working directory out of the import path.
        argv = [sys.executable, "-P", "-m", "monitor", name, f"--config={self._config_path}"]
        for option, value in options.items():
            values = value if isinstance(value, list) else [value] if value else []
            argv += (f"--{option}" if each is True else f"--{option}={each}" for each in values)
        argv += [f"--output={output}", "--", *(str(path.absolute()) for path in inputs)]
        if not self._slots.acquire(blocking=False):
            raise HTTPException(503, f"{MAX_COMMAND_COUNT} searches or downloads are in progress")
        try:
            status, stderr = _run_process(argv)
        finally:
            self._slots.release()
        text = strip_option_dashes(redact_secrets(stderr)).replace(f"{output.parent}/", "")
        messages = [line.removeprefix("monitor: ") for line in text.splitlines()]
        if status not in (0, 2):
            raise HTTPException(500, " ".join([f"{name} exited with {status}:", *messages[-1:]]))
        if not output.exists():
            raise HTTPException(400, "; ".join(messages))
        return messages


def _run_process(argv: list[str]) -> tuple[int, str]:
    null = subprocess.DEVNULL
    with subprocess.Popen(argv, stdin=null, stdout=null, stderr=subprocess.PIPE) as process:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
        try:
            _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            message = f"no result within {TIMEOUT_SECONDS} s; shorten the period"
            raise HTTPException(504, message) from None
    return process.returncode, stderr.decode(errors="replace")


def strip_option_dashes(message: str) -> str:
    """A command's option has the name of the console's parameter."""
    return re.sub(r"(?<!\S)--(?=[a-z])", "", message)

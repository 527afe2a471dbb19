import gc
import sys

import pytest

from monitor.cli import main
from monitor.clock import SYSTEM_CLOCK
from monitor.outputs import EventLog, Registration
from tests.outputs.helpers import BASE_TIME


@pytest.fixture
def log(tmp_path, monkeypatch):
    """An open log in which `news` was watched for an hour from BASE_TIME."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(SYSTEM_CLOCK, "now", lambda: BASE_TIME + 86_400)
    channels = "".join(f"- {{id: {id}, source: {id}.ts}}\n" for id in ("news", "sport"))
    (tmp_path / "monitor.yaml").write_text(f"channels:\n{channels}watchlist: []\n")
    with EventLog(tmp_path / "state") as log:
        advertisers = {"cola": "=Cola", "cola-b": "=Cola", "bank": "Bank"}
        clips = [
            Registration(clip, clip, True, labels={"advertiser": name}, seconds=10)
            for clip, name in advertisers.items()
        ]
        log.register_clips(clips, BASE_TIME)
        log.mark_watched("news", BASE_TIME, BASE_TIME + 3600)
        log.record_discovery("news", BASE_TIME, BASE_TIME + 3600)
        yield log


@pytest.fixture
def monitor(monkeypatch, capsys):
    """Return a function that runs the command and returns its status, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["monitor", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        gc.unfreeze()  # The commands freeze the heap, which Hypothesis must be able to inspect.
        return exit.value.code, *capsys.readouterr()

    return run

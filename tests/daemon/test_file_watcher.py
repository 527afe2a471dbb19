import errno
import fcntl

import pytest

from monitor.daemon.supervisor.config_watcher import ConfigWatcher
from monitor.daemon.supervisor.file_watcher import FileWatcher, stat_files
from monitor.errors import UserError
from tests.manual_clock import ManualClock

CONFIG = "channels:\nwatchlist:\n- folder: tv\n- folder: radio\n"


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "file").write_text(CONFIG)
    return path


@pytest.fixture
def clock(file):
    return ManualClock(file.stat().st_ctime)


def test_a_file_that_grows_during_the_debounce_is_unstable(file, clock):
    watcher, stats = FileWatcher(clock), stat_files([file])
    file.write_text(2 * CONFIG)
    assert watcher.find_unstable_files(stats, {}) == {file}
    assert watcher.find_unstable_files(stat_files([file]), {}) == set()


def test_an_open_file_is_unstable_until_ten_minutes_after_its_last_write(file, clock):
    watcher = FileWatcher(clock)
    with file.open("ab"):
        assert watcher.find_unstable_files(stat_files([file]), {}) == {file}
        clock.advance(600)
        assert watcher.find_unstable_files(stat_files([file]), {}) == set()


def test_an_open_file_of_another_user_is_unstable(file, clock, monkeypatch):
    def deny_lease(*_):
        raise OSError(errno.EACCES, "not the owner")

    monkeypatch.setattr(fcntl, "fcntl", deny_lease)
    watcher = FileWatcher(clock)
    watcher.watch_directories([file.parent])
    with file.open("ab", buffering=0) as copy:
        copy.write(b"more")
        assert watcher.find_unstable_files(stat_files([file]), {}) == {file}
    assert watcher.find_unstable_files(stat_files([file]), {}) == set()


@pytest.fixture
def config_watcher(file, clock):
    watcher = ConfigWatcher(file, clock)
    watcher.load_config()
    return watcher


def test_a_config_that_lost_its_last_lines_is_applied_after_a_delay(config_watcher, file, clock):
    file.write_text(CONFIG.removesuffix("- folder: radio\n"))
    assert not config_watcher.poll_edit()
    clock.advance(8)
    assert config_watcher.poll_edit()
    assert len(config_watcher.load_config().watchlist) == 1
    assert not config_watcher.poll_edit()
    assert config_watcher.poll_edit(is_forced=True)


def test_a_config_that_is_cut_off_within_a_line_is_refused(config_watcher, file):
    file.write_text(CONFIG.removesuffix("dio\n"))
    with pytest.raises(UserError, match="file:4: the file seems to be cut off"):
        config_watcher.load_config()
    file.write_text(CONFIG.replace("radio\n", "fm"))
    assert config_watcher.poll_edit()
    assert config_watcher.load_config().watchlist[1].folder.name == "fm"

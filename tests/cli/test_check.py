import shutil

import pytest

from monitor.demo import stream_builder
from tests.daemon.helpers import run_monitor


@pytest.fixture
def config(tmp_path):
    (tmp_path / "clips").mkdir()
    stream_builder.write_footage(tmp_path / "clips/cola.mp4", stream_builder.make_ad(1, 2))
    stream_builder.write_footage(tmp_path / "news.ts", stream_builder.make_programme(1, 2))
    path = tmp_path / "monitor.yaml"
    path.write_text(
        "channels:\n- {id: news, source: news.ts}\n- {id: gone, source: gone.ts}\n"
        "watchlist:\n- folder: clips\n"
    )
    return path


def test_lint_messages_and_a_source_that_is_down_do_not_fail_the_check(config):
    shutil.copy(config.parent / "clips/cola.mp4", config.parent / "clips/copy.mp4")
    result = run_monitor("check", "-c", config)
    assert result.returncode == 0
    assert "warning: duplicate: cola and copy are the same file" in result.stdout
    assert "channel news carries:\n  program 1" in result.stdout
    assert "warning: channel gone:" in result.stdout


def test_an_unusable_clip_fails_it_with_its_line(config):
    (config.parent / "clips/junk.mp4").write_text("not media")
    result = run_monitor("check", "-c", config, "--no-sources")
    assert result.returncode == 2
    (message,) = result.stderr.splitlines()
    assert "monitor.yaml:5" in message
    assert "junk.mp4" in message


def test_skipped_files_and_an_empty_watchlist_are_reported(config):
    (config.parent / "clips/cola.mp4").rename(config.parent / "clips/cola.xyz")
    (config.parent / "clips/2027").mkdir()
    output = run_monitor("check", "-c", config, "--no-sources").stdout
    assert "cola.xyz: its suffix" in output and "2027: it is a subdirectory" in output
    assert "warning: the watchlist is empty" in output

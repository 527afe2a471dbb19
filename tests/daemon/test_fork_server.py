from contextlib import ExitStack

from tests.daemon.fake_source import FakeSource
from tests.daemon.helpers import Daemon
from tests.outputs.helpers import wait_until


def test_gpu_channels_share_a_process_and_workers_outlive_the_fork_server(tmp_path, media_fixtures):
    """Without a GPU, software decodes in the shared process."""
    with ExitStack() as stack:
        sources = {
            name: stack.enter_context(FakeSource(media_fixtures.get_stream("filler")))
            for name in ("software", "first", "second")
        }
        channels = [{"id": name, "source": source.url} for name, source in sources.items()]
        for channel in channels[1:]:
            channel["hwaccel"] = "cuda"
        watchlist = media_fixtures.build_watchlist("cola")
        daemon = stack.enter_context(Daemon(tmp_path, channels=channels, watchlist=watchlist))
        daemon.wait_until_up(*sources)
        software, shared, other = map(daemon.find_worker, sources.values())
        assert shared == other != software

        daemon.write_config(channels=[channels[0], channels[2]])
        wait_until(lambda: not daemon.find_worker(sources["first"]))
        assert daemon.find_worker(sources["second"]) == shared

        seq, (server,) = daemon.seq, daemon.list_fork_servers()
        server.kill()
        software.kill()
        daemon.wait_for_event("signal", seq, channel="software", state="up")
        for name in ("software", "second"):
            sources[name].queue_stream(media_fixtures.get_stream("cola"))
        for name in ("software", "second"):
            assert daemon.wait_for_event("airing", channel=name)["complete"]
        assert daemon.get_events("signal", seq, channel="second") == []

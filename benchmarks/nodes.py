"""Lose a node of a real Ray cluster on loopback, and time its channels' return.

A killed node closes its connections. A frozen one says nothing, like a machine without power.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from benchmarks.markdown import print_table
from tests.daemon.fake_source import FakeSource
from tests.daemon.helpers import Daemon, MediaFixtures, parse_unix_time
from tests.fleet.cluster import start_local_cluster
from tests.outputs.helpers import wait_until

SAMPLE_SECONDS = 10


def freeze_node(fleet, node):
    for process in fleet.list_processes(node):
        with suppress(psutil.Error):
            process.suspend()


def measure_costs(processes):
    before = [sum(each.cpu_times()[:2]) for each in processes]
    time.sleep(SAMPLE_SECONDS)
    cores = sum(sum(each.cpu_times()[:2]) for each in processes) - sum(before)
    return {
        "Core": f"{cores / SAMPLE_SECONDS / len(processes):.1%}",
        "Private (MB)": round(max(each.memory_full_info().uss for each in processes) / 1e6),
    }


def measure_failover(failure, fleet, daemon, sources, fixtures):
    channel_nodes = {name: fleet.find_reading_node(source) for name, source in sources.items()}
    failing_node = max(fleet.nodes, key=list(channel_nodes.values()).count)
    moved = [name for name in channel_nodes if channel_nodes[name] == failing_node]
    seq, lost_at = daemon.seq, time.time()
    if failure == "frozen":
        freeze_node(fleet, failing_node)
    else:
        fleet.kill_node(failing_node)
    signals = {
        state: [
            daemon.wait_for_event("signal", seq, 120, channel=name, state=state) for name in moved
        ]
        for state in ("down", "up")
    }
    if failure == "frozen":
        fleet.kill_node(failing_node)
    for source in sources.values():
        source.queue_stream(fixtures.get_stream("cola"))
    for name in sources:
        daemon.wait_for_event("airing", seq, channel=name, complete=True)
    down, up = (
        max(parse_unix_time(each["time"]) for each in events) - lost_at
        for events in signals.values()
    )
    return {
        "Node": failure,
        "Channels moved": len(moved),
        "Reported down (s)": f"{down:.1f}",
        "Watched again (s)": f"{up:.1f}",
        "Gap unwatched": not any(daemon.is_watched(name, lost_at + 0.5) for name in moved),
        "Airings of the next ad": f"{len(daemon.get_events('airing', seq))}/{len(sources)}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, default=6)
    count = parser.parse_args().channels
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        fixtures = MediaFixtures(directory)
        fleet = stack.enter_context(start_local_cluster("east", "west", "north"))
        # Over HTTP, as a frozen reader of UDP would keep its port on this shared machine.
        sources = {
            f"tv{number}": stack.enter_context(FakeSource(fixtures.get_stream("filler"), "http"))
            for number in range(count)
        }
        channels = [{"id": name, "source": source.url} for name, source in sources.items()]
        daemon = Daemon(
            directory,
            ray=fleet.address,
            channels=channels,
            watchlist=fixtures.build_watchlist("cola"),
        )
        stack.enter_context(daemon).wait_until_up(*sources)
        everything = [process for node in fleet.nodes for process in fleet.list_processes(node)]
        actors = [
            wait_until(lambda each=each: each.find_reader_process(everything))
            for each in sources.values()
        ]
        rows = [{"A worker": "on Ray", **measure_costs(actors)}]
        print_table(
            [
                measure_failover(how, fleet, daemon, sources, fixtures)
                for how in ("frozen", "killed")
            ]
        )
        daemon.stop()
        daemon.write_config(ray=None)
        daemon.start()
        wait_until(lambda: daemon.get_metric("monitor_channel_up") == count)
        print()
        print_table([*rows, {"A worker": "on one machine", **measure_costs(daemon.list_workers())}])


if __name__ == "__main__":
    main()

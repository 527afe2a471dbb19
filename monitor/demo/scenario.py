"""The demo: what airs, and how the subscriber's events are shown."""

import socket
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from monitor.demo import stream_builder
from monitor.demo.daemon_process import DaemonProcess, find_free_ports
from monitor.demo.playout import pace_chunks, send_datagrams, split_frames
from monitor.demo.stream_builder import ExpectedAiring

COLA = stream_builder.make_ad(1, 5).with_name("cola")
BANK = stream_builder.make_ad(2, 6).with_name("bank")
CHIME = stream_builder.make_jingle(3, 2.4).with_name("chime")
SCHEDULE = (
    stream_builder.make_programme(1, 2),
    COLA.apply_filters(picture=stream_builder.add_logo),
    stream_builder.make_programme(2, 2.4).with_sound(CHIME).with_name("chime"),
    BANK.cut(0, 4),
    stream_builder.make_programme(3, 3),
)
EVENT_TIMEOUT_SECONDS = 10.0

NEXT_STEPS = """
To watch a real feed, put your ads in a folder, and save this as [bold]monitor.yaml[/]:

[cyan]  channels:
    - id: news
      source: rtsp://encoder.example/news   [dim]# or udp://, HLS, /dev/video0[/]
  watchlist:
    - folder: clips[/]

Then run [b]monitor check[/] and [b]monitor run[/], and [b]monitor tail[/] to see the events."""


def run_demo(directory: Path, console: Console) -> bool:
    """Whether the subscriber saw every airing."""
    stream, (port,) = directory / "broadcast.ts", find_free_ports(1, socket.SOCK_DGRAM)
    daemon = DaemonProcess(
        directory,
        channels=[{"id": "demo", "source": f"udp://127.0.0.1:{port}"}],
        watchlist=[{"folder": "clips"}],
    )
    console.print("On air today: a cola ad under a logo, a jingle, and a bank ad cut short.")
    with ExitStack() as stack:
        with console.status("Rendering the clips"):
            _write_clips(directory / "clips")
        with console.status("Starting the daemon (the first time, it compiles its kernels)"):
            executor = stack.enter_context(ThreadPoolExecutor(1))
            broadcast = executor.submit(stream_builder.write_broadcast, stream, SCHEDULE)
            stack.enter_context(daemon)
            expected = broadcast.result()
        console_url = f"http://127.0.0.1:{daemon.http_port}"
        console.print(f"Live on udp://127.0.0.1:{port}, console at {console_url}")
        console.print("A ZeroMQ subscriber receives:\n")
        start = time.monotonic()
        chunks = pace_chunks(split_frames(stream), start)
        threading.Thread(target=send_datagrams, args=(chunks, port), daemon=True).start()
        airings = _collect_airings(daemon, expected, start, console)
    found_count = sum(any(_matches_expected(a, each) for a in airings) for each in expected)
    passed = found_count == len(expected) == len(airings)
    summary = f"{found_count} of {len(expected)} airings seen, {len(airings) - found_count} false."
    console.print(f"\n[bold {'green' if passed else 'red'}]{summary}")
    console.print(NEXT_STEPS if passed else daemon.log_path.read_text(), markup=passed)
    return passed


def _write_clips(directory: Path) -> None:
    directory.mkdir()
    for clip in (COLA, BANK, CHIME):
        suffix = "mp4" if clip.picture else "wav"
        stream_builder.write_footage(directory / f"{clip.name}.{suffix}", clip)


def _collect_airings(
    daemon: DaemonProcess, expected: Sequence[ExpectedAiring], start: float, console: Console
) -> list[dict[str, Any]]:
    seconds = sum(piece.seconds for piece in SCHEDULE)
    airings: list[dict[str, Any]] = []
    columns = TextColumn("{task.completed:5.1f} s"), BarColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True) as progress:
        bar = progress.add_task("", total=seconds)
        while (now := time.monotonic() - start) < seconds + EVENT_TIMEOUT_SECONDS:
            on_air = next((each.clip for each in expected if each.start <= now < each.end), None)
            progress.update(bar, completed=now, description=f"on air: {on_air or 'a programme'}")
            for event in daemon.subscriber.receive_events(0.1):
                console.print(f"{time.monotonic() - start:5.1f} s  {_format_event(event)}")
                if event["type"] == "airing":
                    airings.append(event)
            if len(airings) >= len(expected):
                break
    return airings


def _format_event(event: dict[str, Any]) -> str:
    match event:
        case {"type": "signal"}:
            return f"[dim]signal     the channel is {event['state']}"
        case {"type": "airing"}:
            faults = [
                f"{d['kind']} {d['from']:.1f} to {d['to']:.1f} s" for d in event["differences"]
            ]
            verdict = "[green]complete" if event["complete"] else f"[yellow]{', '.join(faults)}"
            span = f"{event['start']:5.2f} to {event['end']:5.2f} s"
            return f"[bold green]airing[/]     [bold]{event['clip']:6}[/] {span}  {verdict}"
    return f"[cyan]{event['type']:10}[/] {event['clip']}"


def _matches_expected(airing: dict[str, Any], expected: ExpectedAiring) -> bool:
    return bool(airing["clip"] == expected.clip and abs(airing["start"] - expected.start) < 1)

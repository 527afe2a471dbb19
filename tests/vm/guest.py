"""Runs in the VM's file system: `prepare` before the boot, and `check` under its systemd."""

import json
import queue
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

MONITOR, CONFIG_PATH = "/opt/monitor/bin/monitor", "/etc/monitor/monitor.yaml"
JINGLE_PATH = Path("/etc/monitor/clips/jingle.wav")
TIMEOUT_SECONDS = 120


def prepare_image():
    """Write the clip, and compile the kernels."""
    from monitor import airings, ingest
    from monitor.demo import stream_builder

    JINGLE_PATH.parent.mkdir(exist_ok=True)
    encoding = stream_builder.Encoding(video=None, audio="pcm_s16le", sample_rate=16000)
    stream_builder.write_footage(JINGLE_PATH, stream_builder.make_jingle(1, 8), encoding)
    ingest.warm_up_kernel()
    airings.warm_up()
    run_command(MONITOR, "scan", "--clips", JINGLE_PATH.parent, JINGLE_PATH)


def run_command(*arguments):
    return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def report(text):
    Path("/dev/console").write_text(f"check: {text}\n")


class EventStream:
    def __init__(self):
        self._lines = queue.Queue()
        tail = subprocess.Popen([MONITOR, "tail", "-c", CONFIG_PATH], stdout=subprocess.PIPE)
        threading.Thread(target=lambda: [*map(self._lines.put, tail.stdout)], daemon=True).start()

    def wait_for_event(self, step, predicate):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            event = json.loads(self._lines.get(timeout=max(0, deadline - time.monotonic())))
            if predicate(event):
                fields = ("type", "state", "reason", "clip", "complete", "coverage")
                report(f"{step}: { ({name: event[name] for name in fields if name in event}) }")
                return

    def wait_for_down(self, step):
        self.wait_for_event(step, lambda event: event.get("state") == "down")

    def wait_for_up(self, step):
        self.wait_for_event(step, lambda event: event.get("state", "down") != "down")


def set_card_control(assignment):
    run_command("v4l2-ctl", "--set-ctrl", assignment)


def list_service_pids():
    return Path("/sys/fs/cgroup/system.slice/monitor.service/cgroup.procs").read_text().split()


def check_service():
    report(f"{run_command('uname', '-r')}, {run_command('systemctl', '--version').splitlines()[0]}")
    run_command("systemctl", "start", "monitor")
    events = EventStream()
    events.wait_for_down("started with no card")

    run_command("modprobe", "snd-aloop")
    run_command("modprobe", "vivid", "n_devs=1", "node_types=1", "num_inputs=1", "input_types=0")
    events.wait_for_up("drivers loaded")
    pids = set(list_service_pids())

    set_card_control("percentage_of_dropped_buffers=100")
    events.wait_for_down("card stalled")
    time.sleep(15)
    set_card_control("percentage_of_dropped_buffers=0")
    events.wait_for_up("card resumed")

    # vivid reconnects when its last descriptor is closed.
    with Path("/dev/video0").open("rb", buffering=0):
        set_card_control("disconnect=1")
        events.wait_for_down("card unplugged")
    events.wait_for_up("card plugged in")

    time.sleep(5)
    run_command("aplay", "--quiet", "--device", "plughw:Loopback,0", "-B", "2000000", JINGLE_PATH)
    events.wait_for_event("jingle played", lambda event: event["type"] == "airing")

    assert set(list_service_pids()) <= pids, "a process of the service was restarted"
    run_command("systemctl", "stop", "monitor")
    result = run_command("systemctl", "show", "monitor", "--value", "--property", "Result")
    assert result == "success", result
    report("all passed")


if __name__ == "__main__":
    if sys.argv[1] == "prepare":
        prepare_image()
    else:
        try:
            check_service()
        except Exception:
            report(traceback.format_exc())

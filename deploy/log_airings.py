"""Log each airing to a CSV file exactly once, across restarts. Needs only pyzmq.

    python log_airings.py airings.csv tcp://127.0.0.1:5556 tcp://127.0.0.1:5557

Count the rows whose `id` is in no row's `replaces`: a withdrawal is a row that replaces its own id.
The file's last row is the resume position. For CURVE, set SERVER_KEY and CLIENT_SECRET_KEY.
"""

import csv
import os
import sys

import zmq

COLUMNS = ["id", "channel", "clip", "started_at", "ended_at", "complete", "replaces", "seq", "log"]


def connect(kind: int, endpoint: str) -> zmq.Socket[bytes]:
    socket = zmq.Context.instance().socket(kind)
    socket.linger = 0
    if secret := os.environb.get(b"CLIENT_SECRET_KEY"):
        socket.curve_secretkey, socket.curve_publickey = secret, zmq.curve_public(secret)
        socket.curve_serverkey = os.environb[b"SERVER_KEY"]
    socket.connect(endpoint)
    return socket


def format_cell(value: object) -> str:
    """A spreadsheet would run a name such as `=1+1` as a formula."""
    text = " ".join(value) if isinstance(value, list) else str(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def main(path: str, publish: str, replay: str) -> None:
    notifications = connect(zmq.SUB, publish)
    notifications.subscribe(b"airing/")
    notifications.subscribe(b"withdrawn/")
    with open(path, "a+", newline="", encoding="utf-8", buffering=1) as file:  # noqa: PTH123
        file.seek(0)
        after, log = 0, None
        for row in csv.DictReader(file):
            after, log = int(row["seq"]), row["log"]
        rows = csv.writer(file)
        if not file.tell():
            rows.writerow(COLUMNS)
        while True:
            with connect(zmq.REQ, replay) as request:
                request.send_json({"after": after})
                if not request.poll(3000):
                    continue
                reply = request.recv_json()
            known, log = log, reply["log"]
            if known not in (None, log) or after > reply["seq"]:
                print("the event log was replaced; starting again", file=sys.stderr)
                after = 0
                continue
            if after and after + 1 < reply["oldest"]:
                print(f"events before {reply['oldest']} expired unread", file=sys.stderr)
            for event in reply["events"]:
                if event["type"] == "withdrawn":
                    event |= {"complete": "withdrawn", "replaces": [event["id"]]}
                if event["type"] in ("airing", "withdrawn"):
                    event["log"] = log
                    rows.writerow(format_cell(event.get(column, "")) for column in COLUMNS)
            after = reply["events"][-1]["seq"] if reply["more"] else reply["seq"]
            # A published airing only triggers the next request. A dropped one delays it by 5 s.
            notifications.poll(0 if reply["more"] else 5000)
            while notifications.poll(0):
                notifications.recv_multipart()


if __name__ == "__main__":
    main(*sys.argv[1:])

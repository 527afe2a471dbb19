"""The notify protocol of a `Type=notify` unit. Outside systemd it does nothing."""

import os
import socket
from contextlib import suppress


def send_notification(*assignments: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):
        address = "\0" + address[1:]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
        manager.sendto("\n".join(assignments).encode(), socket.MSG_DONTWAIT, address)


def get_tick_seconds() -> float:
    """Return 1 s, or a third of the watchdog timeout if that is shorter."""
    return min(1.0, float(os.environ.get("WATCHDOG_USEC", "inf")) / 1e6 / 3)

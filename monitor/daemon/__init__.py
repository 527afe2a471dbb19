"""`monitor run`. Workers import this package, so it does not import the supervisor's service."""

from monitor.daemon.protocol.framing import create_report_sender, read_report
from monitor.daemon.protocol.messages import Command, Report
from monitor.daemon.supervisor.local_placement import LocalPlacement
from monitor.daemon.supervisor.placement import (
    Placement,
    WorkerHandle,
    WorkerLostError,
)
from monitor.daemon.worker.loop import run_worker, warm_up_worker

__all__ = [
    "Command",
    "LocalPlacement",
    "Placement",
    "Report",
    "WorkerHandle",
    "WorkerLostError",
    "create_report_sender",
    "read_report",
    "run_worker",
    "warm_up_worker",
]

import asyncio
from unittest.mock import Mock

from monitor.daemon import WorkerLostError
from monitor.daemon.protocol.messages import WorkerStatus
from monitor.daemon.supervisor.worker_supervisor import WorkerSupervisor
from tests.manual_clock import ManualClock


class HangingWorker:
    """Sends one report and then hangs."""

    def __init__(self):
        self.reports = asyncio.Queue()
        self.reports.put_nowait(WorkerStatus(()))

    async def start_worker(self):
        return self

    async def receive_report(self):
        try:
            return await self.reports.get()
        except asyncio.QueueShutDown:
            raise WorkerLostError("got signal 9") from None

    def kill(self):
        self.reports.shutdown()

    async def close(self):
        pass


def test_hung_worker_is_reported_down_then_killed():
    listener, first_call_seconds = Mock(get_initial_commands=lambda _: []), {}

    async def step_seconds(count):
        async with asyncio.TaskGroup() as tasks:
            supervisor = WorkerSupervisor(
                HangingWorker().start_worker, listener, tasks, ManualClock()
            )
            for second in range(count):
                await asyncio.sleep(0)
                for name, *_ in listener.method_calls:
                    first_call_seconds.setdefault(name, second)
                supervisor.advance_timers(1)
            await supervisor.stop_worker()

    asyncio.run(step_seconds(16))
    assert first_call_seconds == {"handle_notification": 0, "handle_timeout": 7, "handle_exit": 15}

"""Run blocking calls off the supervisor's event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future


async def run_in_background[*Args, T](function: Callable[[*Args], T], *arguments: *Args) -> T:
    """Like `asyncio.to_thread`, but on a daemon thread, which shutdown does not join."""
    future: Future[T] = Future()

    def run_function() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    return await asyncio.wrap_future(future)

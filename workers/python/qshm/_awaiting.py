"""Runs coroutines on an event loop, while the thread that claimed the run waits for their end."""

from __future__ import annotations

import asyncio
import concurrent.futures
import threading
from collections.abc import Awaitable

from ._run import Run

POLL_SECONDS = 0.05


class Awaiter:
    def __init__(self, given: asyncio.AbstractEventLoop | None) -> None:
        self.given = given
        self.draining = False  # then nobody is going to start a given loop again
        self._own: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def is_waited_for(self) -> bool:
        """Whether the calling thread runs the loop that handlers need."""
        try:
            return asyncio.get_running_loop() is self.given
        except RuntimeError:
            return False

    def wait(self, awaitable: Awaitable[object], run: Run) -> None:
        """Returns only once the task has ended, even if cancelled: else runs could overlap."""
        loop = self._loop()
        ended: concurrent.futures.Future[BaseException | None] = concurrent.futures.Future()
        tasks: list[asyncio.Task[None]] = []

        async def guarded() -> None:
            try:
                await awaitable
                ended.set_result(None)
            except BaseException as error:  # a SystemExit would stop the loop
                ended.set_result(error)

        def on_done(task: asyncio.Task[None]) -> None:
            if not ended.done():  # it was cancelled before its first step
                ended.set_result(asyncio.CancelledError())

        def begin() -> None:
            tasks.append(loop.create_task(guarded()))
            tasks[0].add_done_callback(on_done)

        loop.call_soon_threadsafe(begin)
        cancelled = False
        while not concurrent.futures.wait([ended], POLL_SECONDS).done:
            stalled = self.draining and loop is self.given and not loop.is_running()
            if (stalled or loop.is_closed()) and not ended.done():
                raise RuntimeError("the event loop stopped before the handler ended")
            if not cancelled and run.should_stop:
                cancelled = True
                loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        failure = ended.result()
        if failure is not None:
            raise failure

    def close(self) -> None:
        with self._lock:
            loop, self._own = self._own, None
        if loop is not None:
            loop.call_soon_threadsafe(loop.stop)

    def _loop(self) -> asyncio.AbstractEventLoop:
        if self.given is not None and not self.given.is_closed():
            return self.given
        with self._lock:
            if self._own is None:
                loop = asyncio.new_event_loop()
                threading.Thread(target=_serve, args=[loop], name="qshm-loop", daemon=True).start()
                self._own = loop
            return self._own


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    asyncio.set_event_loop(loop)
    loop.run_forever()
    left = asyncio.all_tasks(loop)
    for task in left:
        task.cancel()
    loop.run_until_complete(asyncio.gather(*left, return_exceptions=True))
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()

"""The threads of one process that claim runs and call handlers.

Invariant: every run that is claimed is given to its handler, and its thread ends only after that.
A watcher adds a thread when it finds all of them inside handlers twice running, so that short
handlers share one thread and do not fight for the GIL. Spare threads end by themselves.
"""

from __future__ import annotations

import contextlib
import inspect
import logging
import os
import select
import threading
import time
import traceback

from . import _native
from ._awaiting import Awaiter
from ._connection import Connection, log
from ._errors import Error, InDoubtError, Interrupted, RetiredError, UnavailableError
from ._handlers import Handler
from ._run import Result, Run, data_to_keep

WATCH_SECONDS = 0.002
LINGER_MS = 10_000  # how long a spare thread waits for a run
GREEN_POLL_SECONDS = 0.2
# Claims that are made together share one flush. So up to this many threads, one that waits for the
# disk between two runs counts as busy.
FLUSH_SHARERS = 16
BACKOFF_SECONDS = (0.05, 0.2, 1.0, 2.0)  # the last repeats


class Hand:
    """One thread."""

    def __init__(self) -> None:
        self.worker: _native.Worker | None = None
        self.ident: int | None = None
        self.busy = False
        self.troubles = 0  # failures of the store since the last claim that worked


class Runner:
    def __init__(
        self, connection: Connection, handlers: dict[str, Handler], awaiter: Awaiter, most: int
    ) -> None:
        self.awaiter = awaiter
        self.most_threads = most
        self._connection = connection
        self._handlers = handlers
        self._hands: list[Hand] = []
        self._lock = threading.Condition()
        self._activity = threading.Event()
        self._halted = threading.Event()
        self._forked_by: int | None = None
        # Under gevent or eventlet, "threads" take turns in one real thread and must not block it.
        self._green = not inspect.isbuiltin(select.select)

    def start(self) -> None:
        threading.Thread(target=self._watch, name="qshm-watch", daemon=True).start()

    def handlers_changed(self) -> None:
        self._interrupt()

    def halt(self) -> None:
        """Stops claiming. Runs that have started go on."""
        self._halted.set()
        self.awaiter.draining = True
        self._interrupt()

    def drain(self, timeout: float | None) -> bool:
        """After halt(), waits for every run but the caller's own."""
        caller = threading.get_ident()
        with self._lock:
            return self._lock.wait_for(
                lambda: all(hand.ident == caller for hand in self._hands), timeout
            )

    def abandon(self) -> None:
        """In a forked child, to which no run belongs. Any lock may be held, so none is taken."""
        self._forked_by = threading.get_ident()
        for hand in self._hands:
            if hand.worker is not None:
                hand.worker.close()

    def _ending(self) -> bool:
        return self._forked_by is not None or self._halted.is_set()

    def _interrupt(self) -> None:
        with self._lock:
            for hand in self._hands:
                if hand.worker is not None:
                    hand.worker.interrupt()
        self._activity.set()

    def _watch(self) -> None:
        was_saturated = True
        while not self._ending():
            was_active = self._activity.is_set()  # then a look costs less than a wake-up
            self._activity.clear()
            with self._lock:
                saturated = (
                    bool(self._handlers)
                    and len(self._hands) < self.most_threads
                    and all(hand.busy for hand in self._hands)
                )
            if saturated and was_saturated:
                self._add_thread()
            elif not (saturated or was_active or self._halted.is_set()):
                self._activity.wait()
            was_saturated = saturated
            time.sleep(WATCH_SECONDS)
        if self._forked_by is None:
            self.drain(None)
            self.awaiter.close()

    def _add_thread(self) -> None:
        hand = Hand()
        with self._lock:
            self._hands.append(hand)
        try:
            threading.Thread(target=self._work, args=[hand], name="qshm", daemon=True).start()
        except RuntimeError as error:
            self._leave(hand)
            self._back_off(hand, error)

    def _leave(self, hand: Hand) -> None:
        with self._lock:
            self._hands.remove(hand)
            self._lock.notify_all()
        self._activity.set()

    def _is_spare(self, hand: Hand) -> bool:
        with self._lock:
            return any(other is not hand and not other.busy for other in self._hands)

    def _back_off(self, hand: Hand, error: Exception) -> None:
        hand.busy = False
        if hand.troubles % 30 == 0:
            log.error("cannot take fires from %s, and will keep trying: %s",
                      self._connection.path, error, exc_info=not isinstance(error, Error))
        self._halted.wait(BACKOFF_SECONDS[min(hand.troubles, len(BACKOFF_SECONDS) - 1)])
        hand.troubles += 1

    def _work(self, hand: Hand) -> None:
        hand.ident = threading.get_ident()
        try:
            while not self._ending():
                try:
                    hand.busy = False
                    self._serve(hand)
                    return
                except Interrupted:
                    continue
                except RetiredError:
                    self._halted.wait(BACKOFF_SECONDS[0])
                except Exception as error:
                    if self._ending() or self._is_spare(hand):
                        return
                    self._back_off(hand, error)
        finally:
            self._leave(hand)

    def _serve(self, hand: Hand) -> None:
        """Works as one worker until the thread is spare."""
        queues = tuple(self._handlers)
        handle = self._connection.handle()
        try:
            with contextlib.closing(_native.Worker(handle, queues, Run)) as worker:
                with self._lock:
                    hand.worker = worker
                    if self._halted.is_set() or len(queues) != len(self._handlers):
                        worker.interrupt()
                self._take_runs(hand, worker)
        except RetiredError:
            self._connection.retire(handle)
            raise

    def _take_runs(self, hand: Hand, worker: _native.Worker) -> None:
        result: Result = None
        flushes = self._connection.durability == "sync" and not self._green
        while True:
            try:
                if self._green:
                    run = _claim_cooperatively(worker, result)
                else:
                    run = worker.claim(result, 0 if hand.busy else LINGER_MS)
            except (UnavailableError, InDoubtError) as error:
                if self._halted.is_set() and (hand.troubles or not worker.holds_run()):
                    raise
                self._back_off(hand, error)
                continue
            hand.troubles = 0
            if run is not None:
                hand.busy = True
                if not self._activity.is_set():
                    self._activity.set()
                result = self._execute(run)
                hand.busy = flushes and len(self._hands) < FLUSH_SHARERS
            elif hand.busy:
                hand.busy = False
            elif self._is_spare(hand):
                return

    def _execute(self, run: Run) -> Result:
        failure = data = None
        try:
            handler = self._handlers.get(run._handler or "")
            if handler is None:
                raise LookupError(f"the job is on a queue of ours, but needs {run._handler!r}")
            if log.isEnabledFor(logging.DEBUG):
                log.debug("run %d of %s started", run.id, run.job)
            returned = handler.call(run)
            if returned is not None and inspect.isawaitable(returned):
                self.awaiter.wait(returned, run)
            if run._persisted is not None:
                data = data_to_keep(run, run._persisted)
        except BaseException as error:
            failure = error
        if self._forked_by is not None and self._forked_by == threading.get_ident():
            os._exit(_exit_status(failure))  # the child of a handler's fork has nowhere to return
        stopped = run._stopped
        if failure is None and stopped is None:
            return None if data is None else ("ok", None, data)
        outcome = stopped or "failed"
        log.error("run %d of %s: %s", run.id, run.job, outcome, exc_info=failure)
        return outcome, None if failure is None else _describe(failure), None


def _claim_cooperatively(worker: _native.Worker, result: Result) -> Run | None:
    deadline = time.monotonic() + LINGER_MS / 1000
    time.sleep(0)
    while (run := worker.claim(result, 0)) is None and time.monotonic() < deadline:
        select.select([worker.fileno()], [], [], GREEN_POLL_SECONDS)
    return run


def _exit_status(failure: BaseException | None) -> int:
    if isinstance(failure, SystemExit) and isinstance(failure.code, (int, type(None))):
        return failure.code or 0
    return int(failure is not None)


def _describe(failure: BaseException) -> str:
    """The traceback from the handler down, as text that C can hold."""
    frames = failure.__traceback__
    while frames is not None and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    lines = traceback.format_exception(type(failure), failure, frames)
    return "".join(lines).rstrip().replace("\0", "\\0").encode(errors="backslashreplace").decode()

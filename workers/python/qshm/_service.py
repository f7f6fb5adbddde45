"""Decides which processes take fires, across forks and until they exit.

Invariant: a forked child takes no fires and holds no run of its parent's. It starts threads of its
own only if it is the worker of a prefork master, or calls start() itself.
"""

from __future__ import annotations

import asyncio
import atexit
import concurrent.futures.thread
import math
import os
import sys
import threading
import time
import weakref
from typing import Any, Callable, NamedTuple

from . import _gunicorn
from ._awaiting import Awaiter
from ._connection import Connection, log
from ._handlers import Handler
from ._runner import Runner


class Plan(NamedTuple):
    """What start() asked for."""

    max_threads: int
    loop: asyncio.AbstractEventLoop | None
    prefork: bool
    prepare: Callable[[], object] | None  # what the master had to leave to its workers


class Service:
    def __init__(self, connection: Connection, handlers: dict[str, Handler]) -> None:
        self.plan: Plan | None = None
        self.runner: Runner | None = None
        self._connection = connection
        self._handlers = handlers
        self._halted: list[Runner] = []
        self._lock = threading.RLock()
        _services.add(self)

    def start(self, plan: Plan) -> None:
        self.plan = plan
        worker = _gunicorn.this_worker()
        if (plan.prefork and worker is None) or plan.prepare is not None or _gunicorn.in_master():
            self.become_master()
        else:
            self.take_fires()
        _attend(worker)

    def take_fires(self) -> None:
        with self._lock:
            plan = self.plan
            if plan is None:
                return
            if plan.prepare is not None:
                plan.prepare()
            self.plan = plan._replace(prefork=False, prepare=None)
            if self.runner is not None and self.runner.awaiter.given is plan.loop:
                self.runner.most_threads = plan.max_threads
                return
            self._halt()
            awaiter = Awaiter(plan.loop)
            self.runner = Runner(self._connection, self._handlers, awaiter, plan.max_threads)
            _running.add(self)
            self.runner.start()  # last: a handler may fork at once, and its child must find it

    def become_master(self) -> None:
        """A master would never notice a retired segment, and so must not stay attached."""
        self._halt()
        self._connection.release()

    def _halt(self) -> None:
        with self._lock:
            if self.runner is not None:
                self.runner.halt()
                self._halted.append(self.runner)
                self.runner = None

    def halt(self) -> None:
        self.plan = None
        self._halt()

    def stop(self, timeout: float | None) -> bool:
        if timeout != 0 and any(runner.awaiter.is_waited_for() for runner in self._runners()):
            raise RuntimeError(
                "stop() would block the loop that runs the handlers: "
                "use await asyncio.to_thread(store.stop)"
            )
        self.halt()
        deadline = time.monotonic() + (timeout or 0)
        for runner in self._runners():
            if not runner.drain(None if timeout is None else deadline - time.monotonic()):
                return False
        with self._lock:
            self._halted = [runner for runner in self._halted if not runner.drain(0)]
        return True

    def _runners(self) -> list[Runner]:
        return [runner for runner in (self.runner, *self._halted) if runner is not None]

    def after_fork(self, is_worker: bool) -> None:
        for runner in self._runners():
            runner.abandon()
        self._lock = threading.RLock()
        self.runner, self._halted = None, []
        self._connection.after_fork()
        if not is_worker:
            self.plan = None


_services: weakref.WeakSet[Service] = weakref.WeakSet()
_running: set[Service] = set()  # those that the exit waits for


def is_repeating_parents_imports() -> bool:
    """As does a child that multiprocessing starts without a plain fork. A start() that it meets
    there was meant for the parent: a pool kills its children, in the middle of any run."""
    module = sys.modules.get("multiprocessing")
    return module is not None and getattr(module.current_process(), "_inheriting", False)


def leave_behind(service: Service) -> None:
    """The caller has waited as long as it wants to, so the exit does not wait again."""
    _running.discard(service)


def stop_all(timeout: float = math.inf, heartbeat: Callable[[], object] = lambda: None) -> None:
    deadline = time.monotonic() + timeout
    services = list(_running)
    _running.clear()
    for service in services:
        service.halt()
    for service in services:
        while not service.stop(min(0.25, deadline - time.monotonic())):
            if time.monotonic() >= deadline:
                log.warning("exiting after %g s with runs unfinished; they count as crashed",
                            timeout)
                return
            heartbeat()


def _attend(worker: Any) -> None:
    """Takes fires while a gunicorn worker serves: after its hooks, monkey patches and change of
    user. Then drains for as long as gunicorn lets requests."""
    if worker is None or "run" in vars(worker):
        return
    serve = worker.run

    def run() -> None:
        try:
            for service in list(_services):
                service.take_fires()
            serve()
            stop_all(worker.cfg.graceful_timeout, worker.notify)
        finally:
            stop_all(worker.cfg.graceful_timeout)  # a hung worker must not feign health

    worker.run = run


def _before_fork() -> None:
    for_gunicorn = _gunicorn.worker_being_forked() is not None
    for service in list(_services):
        if for_gunicorn or (service.plan is not None and service.plan.prefork):
            service.become_master()


def _after_fork() -> None:
    _running.clear()
    worker = _gunicorn.worker_being_forked()
    caller = sys._getframe().f_back
    about_to_exec = caller is not None and caller.f_globals.get("__name__") == "subprocess"
    for service in list(_services):
        prefork = service.plan is not None and service.plan.prefork and not about_to_exec
        service.after_fork(is_worker=prefork or worker is not None)
        if worker is None:
            service.take_fires()
    _attend(worker)


def _when_main_thread_ends() -> None:
    """Drains while executors, which asyncio needs, still take work; by atexit they refuse it. If
    the program lives on in other threads, it keeps firing until then."""
    passive = {threading.main_thread(), *concurrent.futures.thread._threads_queues}
    if all(thread.daemon or thread in passive for thread in threading.enumerate()):
        stop_all()


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
atexit.register(stop_all)
getattr(threading, "_register_atexit")(_when_main_thread_ends)

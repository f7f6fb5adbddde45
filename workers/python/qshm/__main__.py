"""python -m qshm worker MODULE: runs an application's handlers outside its web server."""

from __future__ import annotations

import argparse
import importlib
import logging
import os
import signal
import socket
import sys
import time

from . import _service
from ._connection import log
from ._errors import Error, NotFoundError
from ._native import VERSION
from ._store import MAX_THREADS, Store

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
ECHO_SECONDS = 0.1  # timeout(1) and sudo can deliver one signal twice


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m qshm")
    parser.add_argument("--version", action="version", version=f"qshm {VERSION}")
    worker = parser.add_subparsers(required=True, dest="command").add_parser(
        "worker",
        help="run the handlers of a module",
        description="Imports MODULE, declares its jobs and takes their fires. SIGTERM or Ctrl-C "
        "stops claiming and waits for the runs; a second one exits at once.",
        epilog="example: python -m qshm worker myapp.jobs --prune",
    )
    worker.add_argument("module", metavar="MODULE[:STORE]", help="by default, each Store in it")
    worker.add_argument("--prune", action="store_true", help="remove jobs no longer declared")
    worker.add_argument("--max-threads", type=int, metavar="N",
                        help=f"runs at once in this process ({MAX_THREADS})")
    worker.add_argument("--log-level", type=str.upper, default="INFO",
                        choices=["DEBUG", "INFO", "WARNING", "ERROR"],
                        help="unless MODULE sets up logging (INFO)")
    return parser.parse_args()


def find_stores(target: str) -> list[Store]:
    name, _, attribute = target.partition(":")
    if name.endswith(".py") and os.path.isfile(name):
        sys.path.insert(0, os.path.dirname(os.path.abspath(name)))
        name = os.path.basename(name).removesuffix(".py")
    hint = "Name it as for import, such as myapp.jobs, and run from the folder that holds it."
    if not name or name.startswith("."):
        raise NotFoundError(f"{name!r} is not the name of a module", hint)
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # one of the module's own imports: its traceback says where
        raise NotFoundError(f"there is no module {name!r}", hint) from None
    values = [getattr(module, attribute, None)] if attribute else vars(module).values()
    stores = list(dict.fromkeys(value for value in values if isinstance(value, Store)))
    if not any(store._handlers.by_name for store in stores):
        raise NotFoundError(
            f"{target!r} has no qshm.Store with handlers",
            "Name a module that holds or imports the store, and imports its jobs.",
        )
    return stores


def work(arguments: argparse.Namespace) -> None:
    stores = find_stores(arguments.module)
    logging.basicConfig(level=arguments.log_level, format="%(asctime)s %(levelname)s %(message)s")
    # Any thread may be given a signal; the descriptor wakes this one.
    signals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno())
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    os.register_at_fork(after_in_child=restore_signals)
    for store in stores:
        plan = store._service.plan  # set if the module has called start() itself
        threads = MAX_THREADS if plan is None else plan.max_threads
        store.start(
            prune=arguments.prune,
            max_threads=threads if arguments.max_threads is None else arguments.max_threads,
        )
        log.info("running %s from %s", ", ".join(store._handlers.by_name), store.path)
    while signals.recv(1)[0] not in STOP_SIGNALS:
        continue
    for store in stores:
        store._service.halt()
    time.sleep(ECHO_SECONDS)
    restore_signals()
    log.info("stopping: waiting for the runs that have started")
    _service.stop_all()


def restore_signals() -> None:
    signal.set_wakeup_fd(-1)
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


def main() -> None:
    try:
        work(parse_arguments())
    except Error as error:
        sys.exit(f"qshm: {error}")


if __name__ == "__main__":
    main()

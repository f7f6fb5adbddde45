"""Tells gunicorn's master, workers and forks from others by the calls on the stack.

Nothing else can, without a hook in the user's configuration: a preloaded application is imported
before the master has any child, and a worker's fork looks like that of any helper.
"""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import Any

LAUNCHERS = ("gunicorn.arbiter", "gunicorn.app.base")


def _innermost_launcher() -> FrameType | None:
    frame: FrameType | None = sys._getframe() if LAUNCHERS[0] in sys.modules else None
    while frame is not None and not (
        frame.f_globals.get("__name__") in LAUNCHERS and frame.f_code.co_name != "wsgi"
    ):
        frame = frame.f_back
    return frame


def _worker_on_stack() -> Any:
    frame = _innermost_launcher()
    if frame is None or frame.f_code.co_name != "spawn_worker":
        return None
    return frame.f_locals.get("worker")


def this_worker() -> Any:
    """gunicorn's Worker object for this process, or None."""
    worker = _worker_on_stack()
    return worker if worker is not None and worker.pid == os.getpid() else None


def worker_being_forked() -> Any:
    """The Worker that the present fork is for, or None. It has no pid until the fork returns."""
    worker = _worker_on_stack()
    return worker if worker is not None and not isinstance(worker.pid, int) else None


def in_master() -> bool:
    frame = _innermost_launcher()
    return frame is not None and frame.f_code.co_name != "spawn_worker"


def workers_change_user() -> bool:
    """Whether this is a master whose workers will be another user, as with --user."""
    frame = _innermost_launcher()
    config = getattr(frame.f_locals.get("self"), "cfg", None) if frame is not None else None
    return config is not None and config.uid != os.geteuid()

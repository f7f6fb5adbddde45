"""Keeps a store open: attaches on first use, and again after a fork or the segment's retirement."""

from __future__ import annotations

import logging
import os
import threading
from typing import Any, Callable, NamedTuple, TypeVar

from . import _native
from ._errors import Error, FullError, RetiredError

log = logging.getLogger("qshm")
T = TypeVar("T")


class Options(NamedTuple):
    """As native/convert.c reads them. 0 and None are the library's defaults."""

    durability: str | None
    timeout_ms: int
    sizes: tuple[int, ...]  # jobs, triggers, workers, groups, data_bytes


class Connection:
    def __init__(self, path: str, options: Options) -> None:
        self.path = path
        self._options = options
        self._lock = threading.RLock()
        self._handle: _native.Handle | None = None
        self.durability: str | None = None  # known once the store has been opened

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls function(handle, *arguments)."""
        try:
            handle = self._handle or self.handle()
            try:
                return function(handle, *arguments)
            except RetiredError:
                self.retire(handle)
            return function(self.handle(), *arguments)
        except FullError as error:
            error.hint += (
                " From Python, give Store() a larger jobs=, triggers=, groups=, workers= or"
                " data_bytes=, stop every process that uses the store, and start them again."
            )
            raise

    def handle(self) -> _native.Handle:
        with self._lock:
            if self._handle is None:
                self._handle = self._open()
            return self._handle

    def retire(self, handle: _native.Handle) -> None:
        with self._lock:
            if self._handle is handle:
                log.warning("the segment of %s is out of service; attaching again", self.path)
                self.release()

    def release(self) -> None:
        """The handle closes as soon as its calls, workers and cursors have ended."""
        with self._lock:
            handle, self._handle = self._handle, None
        if handle is not None:
            handle.close()

    def after_fork(self) -> None:
        """A child that never uses the store must not keep it from being rebuilt or resized."""
        self._lock = threading.RLock()
        self.release()

    def _open(self) -> _native.Handle:
        handle = _native.Handle(os.fsencode(self.path), self._options)
        durability, sizes = handle.settings()
        if self.durability is None:
            handle = self._fit(handle, durability, sizes)
        self.durability = durability
        return handle

    def _fit(
        self, handle: _native.Handle, durability: str, sizes: tuple[int, ...]
    ) -> _native.Handle:
        """Enlarges a store that is smaller than was asked for. It never shrinks one."""
        asked = self._options
        if asked.durability is not None and asked.durability.lower() != durability:
            log.warning(
                "%s was made with durability %s, and keeps it: change that with qctl resize",
                self.path, durability,
            )
        larger = tuple(want if want > have else 0 for want, have in zip(asked.sizes, sizes))
        if not any(larger):
            return handle
        handle.close()
        try:
            _native.resize(os.fsencode(self.path), asked._replace(durability=None, sizes=larger))
        except Error as error:
            log.warning("%s keeps its size for now: %s", self.path, error)
        return _native.Handle(os.fsencode(self.path), asked)

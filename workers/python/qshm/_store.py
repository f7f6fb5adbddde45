"""The public face of a store."""

from __future__ import annotations

import abc
import asyncio
import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Callable, TypeVar, overload

from . import _definitions, _gunicorn, _native, _records, _service
from ._connection import Connection, Options, log
from ._definitions import NO_POLICY, Definition, Entry, Policy, Schedule
from ._errors import ExistsError, InvalidError, NotFoundError
from ._handlers import Function, Handlers
from ._records import Job, RunRecord, Trigger
from ._values import (
    Data, Duration, Time, Zone, duration_ms, flag, full_key, integer, optional_text, pack, text,
    wrong_type,
)

F = TypeVar("F", bound=Function)
MAX_THREADS = 64


def _check(schedule: Schedule) -> None:
    """Raises if the schedule is not valid, and logs if it is seldom meant."""
    if warning := _native.schedule_warning(schedule):
        log.warning("%s", warning)


class _Adder(abc.ABC):
    _handlers: Handlers

    @abc.abstractmethod
    def _put(self, definition: Definition) -> None: ...

    def add(
        self,
        key: str,
        handler: Function | str,
        *,
        at: Time | None = None,
        delay: Duration | None = None,
        data: Data | None = None,
        every: Duration | None = None,
        cron: str | None = None,
        tz: Zone | None = None,
        until: Time | None = None,
        count: int | None = None,
        misfire: str | None = None,
        jitter: Duration | None = None,
        priority: int = 5,
        description: str | None = None,
        recover: bool | None = None,
        timeout: Duration | None = None,
        retries: int | None = None,
    ) -> None:
        """Schedules a job in place of any that has this key. Unless it repeats, it runs once: `at`
        a time, after a `delay`, or else now. It takes the options that its handler was registered
        with; a handler that only other processes have is given by name."""
        name = handler if isinstance(handler, str) else self._handlers.name_of(handler)
        if name is None:
            raise InvalidError(
                f"{handler!r:.100} is not a handler of this store",
                "Decorate the function with @store.handler, or give the name of a handler.",
            )
        known = self._handlers.by_name.get(text("handler", name))
        policy = NO_POLICY if known is None else known.policy
        if recover is not None or timeout is not None or retries is not None:
            policy = _definitions.overridden(policy, recover, timeout, retries)
        schedule = _definitions.schedule(
            cron=cron, every=every, at=at, delay=delay, tz=tz, until=until, count=count,
            misfire=misfire, jitter=jitter, priority=priority,
        )
        if cron is not None:
            _check(schedule)
        description = optional_text("description", description)
        self._put(((text("key", key), name, description, pack(data), policy), schedule))


class Batch(_Adder):
    """Changes that are made together or not at all. See Store.batch()."""

    def __init__(self, handlers: Handlers) -> None:
        self._handlers = handlers
        self._entries: dict[str, Entry] | None = {}

    def _put(self, definition: Definition) -> None:
        self._note(definition[0][0], definition)

    def remove(self, key: str) -> None:
        """Removes the job, if there is one."""
        self._note(text("key", key), key)

    def _note(self, key: str, entry: Entry) -> None:
        if self._entries is None:
            raise RuntimeError("the batch has ended: use it inside its with block")
        self._entries[full_key(key)] = entry  # the last word counts, as it would one by one


class Store(_Adder):
    """A schedule that every process which opens the same directory shares.

    `path` defaults to the store of qctl and qstat. `durability` ("sync" or "memory") applies when
    the store is made. So do the sizes; a smaller store that nobody is using is enlarged to them.
    `source` names this program's declarations, and defaults to the calling module's name.
    `timeout` bounds every wait for another process.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        durability: str | None = None,
        jobs: int | None = None,
        triggers: int | None = None,
        workers: int | None = None,
        groups: int | None = None,
        data_bytes: int | None = None,
        source: str | None = None,
        timeout: Duration | None = None,
    ) -> None:
        counts = {"jobs": jobs, "triggers": triggers, "workers": workers, "groups": groups}
        options = Options(
            optional_text("durability", durability),
            duration_ms("timeout", timeout),
            (
                *(0 if size is None else integer(name, size, 1) for name, size in counts.items()),
                0 if data_bytes is None else integer("data_bytes", data_bytes, 1, 2**63 - 1),
            ),
        )
        directory = _native.default_dir() if path is None else text("path", os.fsdecode(path))
        if not directory:
            raise InvalidError("the path of the store is empty", "Give a directory, or None.")
        self.path = os.path.abspath(os.path.expanduser(directory))
        self.source = optional_text("source", source) or _source_of(sys._getframe(1).f_globals)
        self._handlers = Handlers()
        self._declarations: dict[object, Entry] = {}
        self._connection = Connection(self.path, options)
        self._call = self._connection.call
        self._service = _service.Service(self._connection, self._handlers.by_name)
        if not _gunicorn.workers_change_user():  # the store must be theirs
            self._connection.handle()

    def __repr__(self) -> str:
        return f"qshm.Store({self.path!r})"

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # Defining

    def job(
        self,
        key: str | None = None,
        *,
        cron: str | None = None,
        every: Duration | None = None,
        at: Time | None = None,
        after: str | None = None,
        after_on: str | None = None,
        tz: Zone | None = None,
        until: Time | None = None,
        count: int | None = None,
        calendar: str | None = None,
        misfire: str | None = None,
        misfire_threshold: Duration | None = None,
        jitter: Duration | None = None,
        priority: int = 5,
        data: Data | None = None,
        description: str | None = None,
        name: str | None = None,
        recover: bool = False,
        allow_overlap: bool = False,
        persist_data: bool = False,
        timeout: Duration | None = None,
        retries: int = 0,
        retry_delay: Duration | None = None,
        retry_max_delay: Duration | None = None,
        limit: int | None = None,
    ) -> Callable[[F], F]:
        """Decorates a function as a job, which start() declares. `key` defaults to the function's
        name. With `cron` or `every`, `at` is when the schedule begins. A job with no schedule runs
        only by run_now()."""
        if callable(key):
            raise TypeError('@store.job needs its schedule, as in @store.job(every="5m")')
        optional_text("key", key)
        policy = _definitions.policy(
            allow_overlap, persist_data, recover, timeout, retries, retry_delay, retry_max_delay
        )
        packed, description = pack(data), optional_text("description", description)
        schedule = None
        if all(given is None for given in (cron, every, at, after)):
            _definitions.none_without_schedule(
                tz=tz, until=until, count=count, calendar=calendar, misfire=misfire, jitter=jitter,
                misfire_threshold=misfire_threshold, after_on=after_on,
            )
        else:
            schedule = _definitions.schedule(
                cron=cron, every=every, at=at, tz=tz, until=until, count=count, misfire=misfire,
                jitter=jitter, priority=priority, after=after, after_on=after_on,
                calendar=calendar, misfire_threshold=misfire_threshold,
            )
            _check(schedule)

        def decorate(function: F) -> F:
            handler = self._handlers.choose_name(function, key) if name is None else name
            fields = (handler if key is None else key, handler, description, packed, policy)
            self._register(handler, function, policy, limit, (fields, schedule))
            return function

        return decorate

    @overload
    def handler(self, function: F, *, name: str | None = None) -> F: ...

    @overload
    def handler(
        self,
        *,
        name: str | None = None,
        recover: bool = False,
        persist_data: bool = False,
        timeout: Duration | None = None,
        retries: int = 0,
        retry_delay: Duration | None = None,
        retry_max_delay: Duration | None = None,
        limit: int | None = None,
    ) -> Callable[[F], F]: ...

    def handler(
        self,
        function: F | None = None,
        *,
        name: str | None = None,
        recover: bool = False,
        persist_data: bool = False,
        timeout: Duration | None = None,
        retries: int = 0,
        retry_delay: Duration | None = None,
        retry_max_delay: Duration | None = None,
        limit: int | None = None,
    ) -> F | Callable[[F], F]:
        """Decorates a function that runs jobs made by add(). `limit` caps its runs at any one
        time, over all processes."""
        policy = _definitions.policy(
            False, persist_data, recover, timeout, retries, retry_delay, retry_max_delay
        )

        def decorate(function: F) -> F:
            handler = self._handlers.choose_name(function, None) if name is None else name
            self._register(handler, function, policy, limit, None)
            return function

        return decorate if function is None else decorate(function)

    def _register(
        self, name: str, function: Function, policy: Policy, limit: int | None,
        definition: Definition | None,
    ) -> None:
        entries: dict[object, Entry] = {}
        if limit is not None:
            entries["limit", name] = (name, integer("limit", limit, 0))
        is_new = name not in self._handlers.by_name
        reloaded = self._handlers.register(name, function, policy)
        if definition is not None:
            key = full_key(definition[0][0])
            if not reloaded and self._declarations.get(key, definition) != definition:
                raise ExistsError(
                    f"job {key!r} is defined twice",
                    'Give each schedule a key of its own: @store.job("key", ...).',
                )
            entries[key] = definition
        if self._service.plan is not None and self._service.plan.prepare is None:
            self._declare(entries, False)
        self._declarations.update(entries)
        if is_new and (runner := self._service.runner) is not None:
            runner.handlers_changed()

    # Running

    def declare(self, *, prune: bool = False) -> None:
        """Stores the decorated jobs, all or none, without taking fires. With `prune`, it removes
        those that this source declared before and does not now."""
        self._declare(self._declarations, flag("prune", prune))

    def _declare(self, entries: dict[object, Entry], prune: bool) -> None:
        if entries or prune:
            for change in self._call(_native.commit, tuple(entries.values()), self.source, prune):
                log.info("%s %s %s", *change)

    def start(
        self,
        *,
        prune: bool = False,
        max_threads: int = MAX_THREADS,
        loop: asyncio.AbstractEventLoop | None = None,
        prefork: bool = False,
    ) -> None:
        """Declares the jobs, and takes fires in background threads until stop() or the exit.

        Forked children take none, unless they call start() too. But in gunicorn's master, or with
        `prefork`, this process takes none and its workers do. Coroutines run on `loop`, or else on
        a loop of the store's own.
        """
        if loop is not None and not isinstance(loop, asyncio.AbstractEventLoop):
            raise wrong_type("loop", loop, "an asyncio event loop")
        prune, prefork = flag("prune", prune), flag("prefork", prefork)
        plan = _service.Plan(integer("max_threads", max_threads, 1), loop, prefork, None)
        if _service.is_repeating_parents_imports():
            return
        if _gunicorn.workers_change_user():
            plan = plan._replace(prepare=lambda: self.declare(prune=prune))
        else:
            self.declare(prune=prune)
        self._service.start(plan)

    def stop(self, timeout: Duration | None = None) -> bool:
        """Stops taking fires, then waits for this process's runs. Returns False if some outlast
        `timeout`; they go on, but the program's exit no longer waits for them."""
        seconds = None if timeout is None else duration_ms("timeout", timeout, least=0) / 1000
        drained = self._service.stop(seconds)
        if not drained:
            _service.leave_behind(self._service)
        return drained

    def close(self) -> None:
        """Stops, and lets go of the store until it is used again. Its jobs stay."""
        self.stop()
        self._connection.release()

    # Changing

    def _put(self, definition: Definition) -> None:
        self._call(_native.add, definition, True)

    @contextlib.contextmanager
    def batch(self) -> Iterator[Batch]:
        """Makes the block's add() and remove() calls at its end: all or none, with one flush."""
        batch = Batch(self._handlers)
        entries = batch._entries
        try:
            yield batch
        finally:
            batch._entries = None
        if entries:
            self._call(_native.commit, tuple(entries.values()), None, False)

    def remove(self, key: str) -> bool:
        """Removes a job, and returns whether there was one. A run that has started goes on."""
        try:
            self._call(_native.remove_job, text("key", key))
        except NotFoundError:
            return False
        return True

    def cancel(self, key: str) -> bool:
        """Asks a job's runs to stop, and removes the job if add() made it: a declared job keeps
        its schedule. Returns whether there was anything to call off."""
        try:
            stopped = self._call(_native.cancel_runs, text("key", key)) > 0
        except NotFoundError:
            return False
        fields = self._call(_native.get_job, key)
        return (fields is not None and _records.is_added(fields) and self.remove(key)) or stopped

    def run_now(self, key: str, data: Data | None = None) -> None:
        """Fires a job once more, even if it is paused, with `data` laid over its own."""
        self._call(_native.run_now, text("key", key), pack(data))

    def pause(self, key: str | None = None, *, group: str | None = None) -> None:
        """Pauses a job, or a group, in which later jobs then start paused."""
        self._set_paused(key, group, True)

    def resume(self, key: str | None = None, *, group: str | None = None) -> None:
        """What was missed meanwhile follows each job's misfire policy."""
        self._set_paused(key, group, False)

    def _set_paused(self, key: str | None, group: str | None, paused: bool) -> None:
        if key is not None and group is None:
            self._call(_native.pause_job if paused else _native.resume_job, text("key", key))
        elif group is not None and key is None:
            self._call(_native.set_group_paused, text("group", group), paused)
        else:
            raise TypeError("give either a job's key or group=")

    # Looking

    def get(self, key: str) -> Job | None:
        fields = self._call(_native.get_job, text("key", key))
        return None if fields is None else self._job(fields)

    def jobs(self, *, group: str | None = None) -> Iterator[Job]:
        """In no set order. Listings stream, and hold up no other process."""
        return map(self._job, self._list("job", group, None))

    def triggers(self, job: str | None = None, *, group: str | None = None) -> Iterator[Trigger]:
        return map(_records.trigger, self._list("trigger", group, job))

    def runs(self, job: str | None = None, *, group: str | None = None) -> Iterator[RunRecord]:
        """Those going on, then the latest first."""
        return map(_records.run, self._list("run", group, job))

    def _list(self, subject: str, group: str | None, job: str | None) -> _native.Cursor:
        return self._call(
            _native.Cursor, subject, optional_text("group", group), optional_text("job", job)
        )

    def _job(self, fields: tuple[Any, ...]) -> Job:
        paused = _records.may_be_paused(fields) and any(
            trigger.state.startswith("paused") for trigger in self.triggers(fields[0])
        )
        return _records.job(fields, paused)


def _source_of(module: dict[str, Any]) -> str:
    """The name under which the module is imported, also when it runs as a script."""
    name = getattr(module.get("__spec__"), "name", None) or module.get("__name__")
    if name in ("__main__", "__mp_main__") and "__file__" in module:
        path = Path(module["__file__"]).absolute()
        name = path.stem
        for package in path.parents:
            if not (package / "__init__.py").exists():
                break
            name = f"{package.name}.{name}"
    return f"python:{name}"

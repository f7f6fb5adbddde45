"""What listings return, made from the tuples of native/listing.c. Times are aware, in UTC."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from ._values import MILLISECOND, optional_moment, unpack


class Job(NamedTuple):
    key: str  # in full: "group/name"
    handler: str | None  # None for a command
    description: str | None
    source: str | None  # None unless it was declared
    data: dict[str, Any]
    paused: bool
    running: int
    failures: int  # since the last success
    next_fire: datetime | None
    last_success: datetime | None
    last_failure: datetime | None


class Trigger(NamedTuple):
    key: str
    job: str
    state: str
    cron: str | None
    tz: str | None
    times_fired: int
    every: timedelta | None
    next_fire: datetime | None
    previous_fire: datetime | None


class RunRecord(NamedTuple):
    id: int
    job: str
    outcome: str  # running, ok, failed, timeout, cancelled, crashed or skipped
    cause: str
    attempt: int
    pid: int
    message: str | None  # such as a traceback
    scheduled: datetime | None
    started: datetime | None
    ended: datetime | None


def may_be_paused(job_fields: tuple[Any, ...]) -> bool:
    """Whether the job has triggers and yet no next fire."""
    return bool(job_fields[5] and not job_fields[8])


def is_added(job_fields: tuple[Any, ...]) -> bool:
    """Whether it is a handler's job that no source declared."""
    return job_fields[1] is not None and job_fields[3] is None


def job(fields: tuple[Any, ...], paused: bool) -> Job:
    return Job._make(
        (*fields[:4], unpack(fields[4]), paused, *fields[6:8], *map(optional_moment, fields[8:]))
    )


def trigger(fields: tuple[Any, ...]) -> Trigger:
    every = MILLISECOND * fields[6] if fields[6] else None
    return Trigger._make((*fields[:6], every, *map(optional_moment, fields[7:])))


def run(fields: tuple[Any, ...]) -> RunRecord:
    return RunRecord._make((*fields[:7], *map(optional_moment, fields[7:])))

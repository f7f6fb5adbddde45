"""Jobs and schedules as the tuples that native/convert.c reads, field by field in this order."""

from __future__ import annotations

from typing import NamedTuple, Optional, Union

from . import _values
from ._errors import InvalidError
from ._values import Duration, Time, Zone, duration_ms, integer, optional_text


class Policy(NamedTuple):
    allow_overlap: bool = False
    persist_data: bool = False
    recover: bool = False
    timeout_ms: int = 0
    retries: int = 0
    retry_delay_ms: int = 0
    retry_max_delay_ms: int = 0


class Schedule(NamedTuple):
    cron: str | None
    zone: str | None
    calendar: str | None
    after: str | None
    after_on: str | None
    start_ms: int
    end_ms: int
    interval_ms: int
    fires: int
    misfire: str | None
    misfire_threshold_ms: int
    jitter_ms: int
    priority: int


JobFields = tuple[str, str, Optional[str], bytes, Policy]  # key, handler, description, data
Definition = tuple[JobFields, Optional[Schedule]]
Entry = Union[Definition, tuple[str, int], str]  # or a queue's limit, or a key to remove


def policy(
    allow_overlap: bool,
    persist_data: bool,
    recover: bool,
    timeout: Duration | None,
    retries: int,
    retry_delay: Duration | None,
    retry_max_delay: Duration | None,
) -> Policy:
    return Policy(
        allow_overlap,
        persist_data,
        recover,
        duration_ms("timeout", timeout),
        integer("retries", retries, 0),
        duration_ms("retry_delay", retry_delay),
        duration_ms("retry_max_delay", retry_max_delay),
    )


def at_most_one(**given: object) -> None:
    names = [name for name, value in given.items() if value is not None]
    if len(names) > 1:
        raise InvalidError(f"{' and '.join(names)} cannot be combined", "Give one of them.")


def none_without_schedule(**given: object) -> None:
    for name, value in given.items():
        if value is not None:
            raise InvalidError(f"{name} needs a schedule", "Add cron, every, at or after.")


def schedule(
    *,
    cron: str | None,
    every: Duration | None,
    at: Time | None,
    tz: Zone | None,
    until: Time | None,
    count: int | None,
    misfire: str | None,
    jitter: Duration | None,
    priority: int,
    delay: Duration | None = None,
    after: str | None = None,
    after_on: str | None = None,
    calendar: str | None = None,
    misfire_threshold: Duration | None = None,
) -> Schedule:
    at_most_one(cron=cron, every=every, after=after)
    zone = _values.zone_name(tz)
    if delay is None:
        start_ms = _values.time_ms("at", at, zone)  # 0 is "now", and the same at every declaration
    else:
        at_most_one(at=at, delay=delay)
        start_ms = _values.now_ms() + duration_ms("delay", delay, least=0)
    return Schedule(
        optional_text("cron", cron),
        zone,
        optional_text("calendar", calendar),
        optional_text("after", after),
        optional_text("after_on", after_on),
        start_ms,
        _values.time_ms("until", until, zone),
        duration_ms("every", every),
        0 if count is None else integer("count", count, 1),
        optional_text("misfire", misfire),
        duration_ms("misfire_threshold", misfire_threshold),
        duration_ms("jitter", jitter, least=0),
        integer("priority", priority, -32768, 32767),
    )

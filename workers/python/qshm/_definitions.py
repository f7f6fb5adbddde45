"""Jobs and schedules as the tuples that native/convert.c reads, field by field in this order."""

from __future__ import annotations

from typing import Optional, Union

from . import _values
from ._errors import InvalidError
from ._values import Duration, Time, Zone, duration_ms, flag, integer, text

# Plain tuples of plain values: the garbage collector looks at one of those only once, but would
# look at a named tuple, and all that holds one, again and again while a large batch grows.
Policy = tuple[bool, bool, bool, int, int, int, int]  # as policy() makes it
NO_POLICY: Policy = (False, False, False, 0, 0, 0, 0)
Word = Optional[str]
Schedule = tuple[Word, Word, Word, Word, Word, int, int, int, int, Word, int, int, int]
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
    return (
        flag("allow_overlap", allow_overlap),
        flag("persist_data", persist_data),
        flag("recover", recover),
        duration_ms("timeout", timeout),
        integer("retries", retries, 0),
        duration_ms("retry_delay", retry_delay),
        duration_ms("retry_max_delay", retry_max_delay),
    )


def overridden(
    usual: Policy, recover: bool | None, timeout: Duration | None, retries: int | None
) -> Policy:
    overlap, persist, usual_recover, timeout_ms, usual_retries, delay_ms, max_delay_ms = usual
    return (
        overlap,
        persist,
        usual_recover if recover is None else flag("recover", recover),
        timeout_ms if timeout is None else duration_ms("timeout", timeout),
        usual_retries if retries is None else integer("retries", retries, 0),
        delay_ms,
        max_delay_ms,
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
    """Spends no call on an option that is not given: add() comes here for every job."""
    if cron is not None or after is not None:
        at_most_one(cron=cron, every=every, after=after)
    zone = None if tz is None else _values.zone_name(tz)
    if delay is None:
        start_ms = _values.time_ms("at", at, zone)  # 0 is "now", and the same at every declaration
    else:
        if at is not None:
            at_most_one(at=at, delay=delay)
        # A delay until a deadline is negative once that has passed.
        start_ms = _values.now_ms() + max(duration_ms("delay", delay, least=-_values.LAST_MS), 0)
    return (
        None if cron is None else text("cron", cron),
        zone,
        None if calendar is None else text("calendar", calendar),
        None if after is None else text("after", after),
        None if after_on is None else text("after_on", after_on),
        start_ms,
        0 if until is None else _values.time_ms("until", until, zone),
        0 if every is None else duration_ms("every", every),
        0 if count is None else integer("count", count, 1),
        None if misfire is None else text("misfire", misfire),
        0 if misfire_threshold is None else duration_ms("misfire_threshold", misfire_threshold),
        0 if jitter is None else duration_ms("jitter", jitter, least=0),
        integer("priority", priority, -32768, 32767),
    )

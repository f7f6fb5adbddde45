"""Turns the values that users pass into the library's milliseconds, names and bytes, and back."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping
from datetime import date, datetime, timedelta, timezone, tzinfo
from typing import Any, Union

from . import _native
from ._errors import InvalidError

Duration = Union[timedelta, str, float]  # a number is seconds
Time = Union[datetime, date, str, float]  # a number is Unix seconds
Zone = Union[str, tzinfo]
Data = Mapping[str, Any]

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
MILLISECOND = timedelta(milliseconds=1)
LAST_MS = (datetime.max.replace(tzinfo=timezone.utc) - EPOCH) // MILLISECOND


def wrong_type(name: str, value: object, expected: str) -> TypeError:
    return TypeError(f"{name} must be {expected}, not {type(value).__name__}: {value!r:.100}")


def text(name: str, value: str) -> str:
    if not isinstance(value, str):
        raise wrong_type(name, value, "a str")
    if "\0" in value:
        raise InvalidError(f"{name}={value!r:.100} has a NUL character")
    return value


def optional_text(name: str, value: str | None) -> str | None:
    return None if value is None else text(name, value)


def integer(name: str, value: int, low: int, high: int = 2**31 - 1) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        raise wrong_type(name, value, "an int")
    if not low <= value <= high:
        raise InvalidError(f"{name}={value} is out of range", f"Use {low} to {high}.")
    return value


def flag(name: str, value: bool) -> bool:
    """Text from a setting, such as "0" or "no", would count as true."""
    if value not in (False, True, None):
        raise wrong_type(name, value, "a bool")
    return bool(value)


def full_key(key: str) -> str:
    return key if "/" in key else f"DEFAULT/{key}"


def now_ms() -> int:
    return -(-time.time_ns() // 1_000_000)


def _ms_of_seconds(name: str, value: object, expected: str) -> float:
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return round(value * 1000, 3)
    raise wrong_type(name, value, expected)


def duration_ms(name: str, value: Duration | None, *, least: int = 1) -> int:
    """Rounds up, so that nothing is early. None is 0, the library's default."""
    if value is None:
        return 0
    if isinstance(value, str):
        ms: float = _native.parse_duration(text(name, value))
    elif isinstance(value, timedelta):
        ms = value / MILLISECOND
    else:
        ms = _ms_of_seconds(name, value, 'a timedelta, seconds or a str such as "90s"')
    if not least <= ms <= LAST_MS:
        raise InvalidError(
            f"{name}={value!r:.100} is out of range",
            f"Use {max(least, 0)} ms or more, up to 8,000 years.",
        )
    return -int(-ms // 1)


def time_ms(name: str, value: Time | None, zone: str | None) -> int:
    """A time with no offset is one in `zone`, or else a local one. None is 0."""
    if value is None:
        return 0
    ms: float
    if isinstance(value, str):
        ms = _native.parse_time(text(name, value), zone, now_ms())
    elif isinstance(value, date):
        ms = _ms_of_date(value, zone)
    else:
        ms = _ms_of_seconds(name, value, "a datetime, a date, Unix seconds or a str")
    if not 0 < ms <= LAST_MS:
        raise InvalidError(
            f"{name}={value!r:.100} is not between the years 1970 and 9999",
            "A number is Unix time in seconds, as from time.time().",
        )
    return -int(-ms // 1)


def _ms_of_date(value: date, zone: str | None) -> float:
    when = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    if when.utcoffset() is not None:
        return (when - EPOCH) / MILLISECOND
    if zone is None:
        return round(when.timestamp() * 1000, 3)
    return _native.parse_time(when.isoformat(timespec="seconds"), zone, 0) + when.microsecond / 1000


@functools.lru_cache(maxsize=1024)
def _known_zone(name: str) -> str:
    """Raises if there is no such zone. Finding that out reads its file."""
    _native.parse_time("2000-01-01", text("tz", name), 0)
    return name


def zone_name(zone: Zone) -> str:
    if isinstance(zone, str):
        return _known_zone(zone)
    if not isinstance(zone, tzinfo):
        raise wrong_type("tz", zone, "a zone's name or a ZoneInfo")
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # zoneinfo, pytz
    if isinstance(name, str):
        return name
    if zone.utcoffset(None) == timedelta(0):
        return "UTC"
    raise InvalidError(
        f"tz={zone!r:.100} has no IANA name", 'Use a name such as "Europe/Berlin", or a ZoneInfo.'
    )


def moment(ms: int) -> datetime:
    return EPOCH + MILLISECOND * ms


def optional_moment(ms: int) -> datetime | None:
    return moment(ms) if ms else None


def _to_microseconds(value: object) -> int:
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise TypeError(f"it holds {value!r:.100}")
    # An instant outside the years of a datetime in UTC raises here, and not in every run.
    return (value.astimezone(timezone.utc) - EPOCH) // timedelta(microseconds=1)


def _to_datetime(seconds: int, microseconds: int) -> datetime:
    return EPOCH + timedelta(0, seconds, microseconds)


def unpack(data: bytes) -> dict[str, Any]:
    return _native.unpack(data, _to_datetime)


def pack(data: Data | None) -> bytes:
    if data is None:
        return b""
    if not isinstance(data, dict):
        if not isinstance(data, Mapping):
            raise wrong_type("data", data, "a dict")
        data = dict(data)
    try:
        return _native.pack(data, _to_microseconds)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidError(
            f"the data cannot be stored as MessagePack: {error}",
            "Use up to 64 KiB of None, bool, int, float, str, bytes, aware datetimes, and lists and"
            " dicts of them.",
        ) from None

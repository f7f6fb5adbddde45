"""Instants (Unix milliseconds) and the system's time zones."""
import functools
from datetime import datetime
from zoneinfo import ZoneInfo

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000


def instant(zone, *fields):
    return int(datetime(*fields, tzinfo=ZoneInfo(zone)).timestamp()) * SECOND


def local(zone, time):
    return datetime.fromtimestamp(time // SECOND, ZoneInfo(zone))


def offset(zone, time):
    return int(local(zone, time).utcoffset().total_seconds()) * SECOND


def time_of_day(zone, time):
    return (time + offset(zone, time)) % DAY


HORIZON = instant("UTC", 2046, 1, 1)


@functools.cache
def transitions(zone):
    """The instants from 2011 to just past HORIZON at which the zone's offset changes."""
    found = []
    for low in range(instant("UTC", 2011, 1, 1), HORIZON + 7 * DAY, 7 * DAY):
        high = low + 7 * DAY
        if offset(zone, low) != offset(zone, high):
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (
                    (middle, high) if offset(zone, middle) == offset(zone, low) else (low, middle)
                )
            found.append(high)
    return found

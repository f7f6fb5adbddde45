"""Cron by brute force, as README.md defines it. Takes valid expressions only."""
import functools
import re
from calendar import monthrange
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from times import DAY, HORIZON, SECOND, local, transitions

MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC".split()
WEEKDAYS = "SUN MON TUE WED THU FRI SAT".split()
MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def numbered(field, names, first):
    for number, name in enumerate(names, first):
        field = field.replace(name, str(number))
    return field


@functools.cache
def values(field, low, high):
    found = set()
    for item in field.split(","):
        span, _, step = item.partition("/")
        if span in ("*", "?"):
            first, last = low, high
        elif "-" in span:
            first, last = map(int, span.split("-"))
        else:
            first, last = int(span), high if step else int(span)
        run = (
            range(first, last + 1)
            if first <= last
            else [*range(first, high + 1), *range(low, last + 1)]
        )
        found.update(run[:: int(step or 1)])
    return sorted(found)


class Cron:
    def __init__(self, expr):
        fields = MACROS.get(expr, expr).upper().split()
        self.unix = len(fields) == 5
        second, minute, hour, self.dom, month, dow, year = (["0"] * self.unix + fields + ["*"])[:7]
        self.seconds, self.minutes, self.hours = (
            values(second, 0, 59),
            values(minute, 0, 59),
            values(hour, 0, 23),
        )
        self.months = values(numbered(month, MONTHS, 1), 1, 12)
        self.years = set(values(year, 1970, 2199))
        self.dow = numbered(dow, WEEKDAYS, 0 if self.unix else 1)
        self.fixed_time = not (
            minute.startswith(("*", "0/"))
            or len(self.minutes) == 60
            or hour.startswith(("*", "0/"))
            or len(self.hours) == 24
        )

    def dom_matches(self, day):
        special = re.fullmatch(r"(?:L(?:-(\d+))?|(\d+)(?=W))(W?)", self.dom)
        if not special:
            return day.day in values(self.dom, 1, 31)
        last = monthrange(day.year, day.month)[1]
        target = int(special[2]) if special[2] else last - int(special[1] or 0)
        if special[3] and 1 <= target <= last:
            workdays = [d for d in range(1, last + 1) if day.replace(day=d).weekday() < 5]
            return day.day == min(workdays, key=lambda d: abs(d - target))
        return day.day == target

    def dow_matches(self, day):
        weekday = day.isoweekday() % 7
        if self.unix:
            return weekday in [d % 7 for d in values(self.dow, 0, 7)]
        if self.dow == "L":
            return weekday == 6
        if self.dow.endswith("L"):
            return weekday + 1 == int(self.dow[:-1]) and (day + timedelta(7)).month != day.month
        if "#" in self.dow:
            return self.dow == f"{weekday + 1}#{(day.day + 6) // 7}"
        return weekday + 1 in values(self.dow, 1, 7)

    def day_matches(self, day):
        if day.month not in self.months or day.year not in self.years:
            return False
        if self.unix and not self.dom.startswith("*") and not self.dow.startswith("*"):
            return self.dom_matches(day) or self.dow_matches(day)
        return self.dom_matches(day) and self.dow_matches(day)

    def fires_on(self, zone, day):
        """The instants, in order, that one local day's matching times give rise to."""
        minutes = []  # (instant, seconds after it at which to fire)
        for hour in self.hours:
            for minute in self.minutes:
                wall = datetime(day.year, day.month, day.day, hour, minute, tzinfo=ZoneInfo(zone))
                first, second = (
                    int(wall.replace(fold=fold).timestamp()) * SECOND for fold in (0, 1)
                )
                if first <= second:
                    minutes += [
                        (t, self.seconds) for t in ({first} if self.fixed_time else {first, second})
                    ]
                elif self.fixed_time:  # skipped: the jump lies between the two readings
                    minutes += [(t, [0]) for t in transitions(zone) if second < t <= first]
        return (time + s * SECOND for time, seconds in sorted(minutes) for s in seconds)

    def fires(self, zone, start):
        """Every fire time from start to HORIZON."""
        day, last_day = local(zone, start - DAY).date(), local(zone, HORIZON).date()
        while day <= last_day:
            if self.day_matches(day):
                for time in self.fires_on(zone, day):
                    if start <= time < HORIZON:
                        yield time
                        start = time + 1
            day += timedelta(1)

"""The cases of schedules.jsonl, cron_invalid.jsonl, unix_cron.jsonl and dst.jsonl."""
from calendar import monthrange
from itertools import islice

import cron_text
from cron_model import MACROS, WEEKDAYS, Cron
from times import DAY, HORIZON, HOUR, MINUTE, SECOND, instant, local, offset, transitions

ZONES = [
    "UTC",
    "UTC",
    "UTC",
    "Asia/Tokyo",
    "Asia/Kolkata",
    "Asia/Kathmandu",
    "Pacific/Kiritimati",
    "Pacific/Honolulu",
    "America/New_York",
    "America/Los_Angeles",
    "America/St_Johns",
    "Europe/Berlin",
    "Europe/London",
    "Australia/Sydney",
    "Pacific/Chatham",
]
DST_ZONES = [
    "America/New_York",
    "Europe/Berlin",
    "Europe/Dublin",
    "Australia/Sydney",
    "Australia/Lord_Howe",
    "America/Sao_Paulo",
    "America/Santiago",
    "America/Havana",
    "Africa/Cairo",
    "Africa/Casablanca",
    "Pacific/Apia",
    "Pacific/Chatham",
    "America/Nuuk",
    "Antarctica/Troll",
]
KINDS = ["simple", "cron", "calendar_interval", "daily_interval"]
CALENDAR_KINDS = ["annual", "monthly", "weekly", "daily", "holiday", "cron"]
COUNT = 10


def random_start(rng, zone):
    year, month = rng.randint(2027, 2044), rng.randint(1, 12)
    clock = rng.choice(
        [
            (0, 0, 0),
            (rng.randrange(24), 0, 0),
            (rng.randrange(24), rng.randrange(60), rng.randrange(60)),
        ]
    )
    return instant(zone, year, month, rng.randint(1, monthrange(year, month)[1]), *clock)


def near_transition(zones, first, last):
    return any(first - DAY <= t <= last + DAY for zone in zones for t in transitions(zone))


def random_trigger(rng, kind, zone):
    start = random_start(rng, zone)
    if kind == "simple":
        interval = rng.choice(
            [
                rng.randint(1, 5000),
                rng.randint(1, 90) * MINUTE,
                rng.randint(1, 30) * HOUR,
                DAY,
                rng.randint(2, 60) * DAY,
            ]
        )
        repeat = rng.choice([-1, -1, -1, 0, rng.randint(1, 12), rng.randint(1, 12)])
        return {
            "kind": kind,
            "start": start + rng.choice([0, 0, rng.randrange(1000)]),
            "interval": interval if repeat else 0,
            "repeat_count": repeat,
        }
    if kind == "cron":
        return {
            "kind": kind,
            "start": start,
            "zone": zone,
            "expr": " ".join(cron_text.quartz(rng, local(zone, start).year)),
        }
    if kind == "calendar_interval":
        unit = rng.choice(["day", "week", "month", "month", "year"])
        if unit in ("month", "year") and rng.random() < 0.6:  # month ends and leap days
            year, month = rng.choice(
                [(rng.randint(2027, 2042), rng.randint(1, 12)), (rng.randrange(2028, 2041, 4), 2)]
            )
            start = instant(
                zone,
                year,
                month,
                monthrange(year, month)[1] - rng.choice([0, 0, 0, 1, 2]),
                rng.randrange(24),
            )
        every = rng.choice(
            [1, 1, 2, 3, 4] + ([] if unit == "year" else [6, 12, rng.randint(5, 45)])
        )
        return {"kind": kind, "start": start, "zone": zone, "every": every, "unit": unit}
    interval = rng.choice(
        [rng.randint(1, 600) * SECOND, rng.randint(1, 180) * MINUTE, rng.randint(1, 12) * HOUR]
    )
    opens = rng.choice([0, rng.randrange(24) * HOUR, rng.randrange(86400) * SECOND])
    closes = (
        opens + rng.randint(0, 5) * interval + rng.choice([0, rng.randrange(0, interval, SECOND)])
    )
    return {
        "kind": kind,
        "start": start,
        "zone": zone,
        "interval": interval,
        "from": opens,
        "to": min(closes, DAY - SECOND),
        "weekdays": rng.choice(
            [[*range(7)], [1, 2, 3, 4, 5], sorted(rng.sample(range(7), rng.randint(1, 6)))]
        ),
        "repeat_count": rng.choice([-1, -1, -1, rng.randint(0, 12)]),
    }


def add_end(trigger, end):
    """Sets an end at or just after the given time, keeping clear of end_tie and daily_end in
    DEPARTURES.md."""
    if trigger["kind"] == "daily_interval" and trigger["to"] + trigger["interval"] >= DAY:
        return
    if trigger["kind"] in ("simple", "calendar_interval"):
        grid = trigger.get("interval", SECOND) or DAY
        if grid == 1:
            return
        end += (end - trigger["start"]) % grid == 0
    trigger["end"] = max(end, trigger["start"] + 1)


def random_calendar(rng, zone, targets, depth=0):
    """A calendar that bears on some of the target instants."""
    kind = rng.choice(CALENDAR_KINDS)
    hits = [local(zone, t) for t in rng.sample(targets, min(len(targets), rng.randint(1, 3)))]
    hit = hits[0]
    calendar = {"kind": kind, "zone": zone}
    if kind == "annual":
        calendar["days"] = sorted(
            {(d.month, d.day) for d in hits} | {rng.choice([(1, 1), (2, 29), (12, 25)])}
        )
    elif kind == "monthly":
        calendar["days"] = sorted({d.day for d in hits} | {rng.randint(1, 31)})
    elif kind == "weekly":
        calendar["weekdays"] = sorted({d.isoweekday() % 7 for d in hits})
    elif kind == "holiday":
        calendar["dates"] = sorted(
            {
                (d.year + rng.choice([0, 0, 0, 1]), d.month, min(d.day, 28 if d.month == 2 else 31))
                for d in hits
            }
        )
    elif kind == "daily":
        middle = hit.hour * HOUR + hit.minute * MINUTE + hit.second * SECOND
        reach = [0, 1, MINUTE, 5 * MINUTE, HOUR, 5 * HOUR]
        calendar["from"] = max(0, middle - rng.choice(reach))
        calendar["to"] = min(DAY - 1, middle + rng.choice(reach[1:]))
        calendar["invert"] = rng.random() < 0.3
    else:
        calendar["expr"] = rng.choice(
            [
                f"* * {hit.hour}-{(hit.hour + rng.randint(1, 8)) % 24} ? * *",
                f"* {hit.minute % 2}/2 * ? * *",
                f"{hit.second} {hit.minute} * * * ?",
                f"* * * ? * {WEEKDAYS[hit.isoweekday() % 7]}",
                f"* * * {hit.day},{rng.randint(1, 31)} * ?",
                f"* * * ? {hit.month} *",
                "0-29 * * ? * *",
                "* * * L * ?",
            ]
        )
    if depth < 2 and rng.random() < 0.3:
        calendar["base"] = random_calendar(rng, zone, targets, depth + 1)
    return calendar


def jvm_agrees(quartz, zone):
    first = instant("UTC", 2026, 12, 1)
    times = [
        *range(first, HORIZON, 7 * DAY),
        *(t + d for t in transitions(zone) if t > first for d in (-1, 0)),
    ]
    return quartz({"op": "offsets", "zone": zone, "times": times})["result"] == [
        offset(zone, t) for t in times
    ]


def schedule_case(quartz, rng, zones, kind):
    """One case, or the reason why this draw is left out."""
    zone = rng.choice(zones)
    trigger = random_trigger(rng, kind, zone)
    case, involved = {"trigger": trigger}, {trigger.get("zone", "UTC")}
    plain = quartz({"op": "fires", **case, "count": COUNT})["result"]
    if kind == "cron":
        model = list(islice(Cron(trigger["expr"]).fires(zone, trigger["start"]), COUNT))
        if any(
            near_transition(involved, t, t) for t in model
        ):  # including those that Quartz would skip
            return "near_transition"
        if "W " in trigger["expr"] and model and model[0] - trigger["start"] < 4 * DAY:
            return "cron_w"
        if model != [t for t in plain if t < HORIZON]:
            return "cron_model_differs"
    if plain and rng.random() < 0.25:
        add_end(trigger, rng.choice(plain) + rng.choice([0, 0, -1, 1, 30 * SECOND]))
    if plain and rng.random() < 0.5:
        calendar_zone = rng.choice([zone, zone, rng.choice(zones)])
        case["calendar"] = random_calendar(rng, calendar_zone, plain)
        involved.add(calendar_zone)

    reply = quartz({"op": "fires", **case, "count": COUNT})
    if "unusable" in reply:
        return reply["unusable"]
    fires = [t for t in reply["result"] if t < HORIZON]
    ended = len(fires) == len(reply["result"]) < COUNT
    if not fires and (not ended or rng.random() < 0.7):
        return "no_fires"
    if any(t > trigger.get("end", t) for t in fires):
        return "daily_end"
    if any(near_transition(involved, t, t) for t in [trigger["start"], *fires]):
        return "near_transition"
    if "calendar" in case:  # the excluded times in between count as well
        last = trigger.get("end", HORIZON) if ended else fires[-1]
        if near_transition(involved, trigger["start"], last):
            return "near_transition"
    return {**case, "fires": fires, "ends": ended}


def schedules(quartz, rng, size, left_out):
    zones = [zone for zone in ZONES if jvm_agrees(quartz, zone)]
    left_out.update(f"tzdata of {zone}" for zone in ZONES if zone not in zones)
    for kind, share in zip(KINDS, (15, 50, 15, 20)):
        wanted = size * share // 100
        while wanted:
            case = schedule_case(quartz, rng, zones, kind)
            if isinstance(case, str):
                left_out[case] += 1
            else:
                wanted -= 1
                yield case


def cron_invalid(quartz, rng, size, left_out):
    seen = set()
    while len(seen) < size:
        expr, reason = cron_text.invalid(rng)
        if quartz({"op": "cron_valid", "expr": expr})["result"]:
            left_out["cron_lenient"] += 1
        elif expr not in seen:
            seen.add(expr)
            yield {"expr": expr, "reason": reason}


def model_case(expr, zone, start, count):
    return {
        "trigger": {"kind": "cron", "start": start, "zone": zone, "expr": expr},
        "fires": list(islice(Cron(expr).fires(zone, start), count)),
        "ends": False,
    }


def unix_cron(rng, size):
    fixed = [
        *MACROS,
        "* * * * *",
        "0 0 13 * 5",
        "0 0 */2 * 1",
        "0 0 1-7 * */2",
        "0 0 29 2 *",
        "30 4 1,15 * 5",
    ] * 2
    while size:
        zone = rng.choice(ZONES)
        case = model_case(
            fixed[-1] if fixed else cron_text.unix(rng), zone, random_start(rng, zone), COUNT
        )
        if case["fires"] and not any(near_transition([zone], t, t) for t in case["fires"]):
            del fixed[-1:]
            size -= 1
            yield case


def dst_case(rng, zone, at):
    """An expression aimed at the local times that one transition skips or repeats."""
    before, after = offset(zone, at - 1), offset(zone, at)
    low, high = sorted((at + before, at + after))
    wall = local(
        "UTC",
        rng.choice(
            [low, high, low - MINUTE, high - MINUTE, *4 * [rng.randrange(low, high, MINUTE)]]
        ),
    )
    h, m, unix = wall.hour, wall.minute, rng.random() < 0.5
    hours = f"{max(h - 1, 0)}-{min(h + 1, 23)}"
    forms = [f"{m} {h}"] * 4 + [
        f"{m} {hours}",
        f"0,20,40 {h}",
        f"15,45 {hours}",
        f"0-59/30 {h}",
        f"{m} {h % 2}-23/2",
        f"{m} *",
        f"*/20 {h}",
        "*/30 *",
        f"{m} */2",
        f"{m} 0-23",
        f"* {h}",
        f"0-59 {h}",
    ]
    clock = rng.choice(
        forms
        + (
            []
            if unix
            else [f"0/20 {h}", f"{m} 0/2", f"{m} 0/1", f"10/20 {h}", f"{m} 1/2", f"{m} 22-3"]
        )
    )
    weekday = WEEKDAYS[wall.isoweekday() % 7]
    if unix:
        expr = f"{clock} " + rng.choice(
            ["* * *"] * 3 + [f"{wall.day} * *", f"* * {weekday}", f"{wall.day} * WED"]
        )
    else:
        day = rng.choice(
            ["* * ?"] * 3
            + [f"{wall.day} * ?", f"? * {weekday}", f"? * {weekday}#{(wall.day + 6) // 7}"]
        )
        expr = f"{rng.choice(['0', '0', '0', '30', '0,30'])} {clock} {day}"
    # Start a few fires before the jump, or on it, or within the hour after it.
    earlier = [t for t in islice(Cron(expr).fires(zone, at - 26 * HOUR), 2000) if t < at]
    start = rng.choice(
        [
            *3 * (earlier[-3:] or [at - DAY]),
            at - SECOND,
            at,
            at + SECOND,
            at + rng.randrange(60) * MINUTE,
        ]
    )
    return {
        **model_case(expr, zone, start, 8),
        "transition": {"at": at, "before": before, "after": after},
    }


def dst(rng, size):
    skipped_day = next(
        t
        for t in transitions("Pacific/Apia")
        if offset("Pacific/Apia", t) - offset("Pacific/Apia", t - 1) == DAY
    )
    for _ in range(size // 25):
        yield dst_case(rng, "Pacific/Apia", skipped_day)
    for i in range(size - size // 25):
        zone = DST_ZONES[i % len(DST_ZONES)]
        usable = [t for t in transitions(zone) if t < HORIZON - 366 * DAY]
        yield dst_case(rng, zone, rng.choice(usable))

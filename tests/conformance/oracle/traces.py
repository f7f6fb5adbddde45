"""Records traces against RAMJobStore, and makes the random ones."""
import departures
from schedules import KINDS, add_end, random_calendar
from times import DAY, HOUR, MINUTE, SECOND, instant, time_of_day

SIMPLE_MISFIRES = [
    "smart",
    "ignore",
    "fire_now",
    "now_with_existing_count",
    "now_with_remaining_count",
    "next_with_existing_count",
    "next_with_remaining_count",
]
OTHER_MISFIRES = ["smart", "ignore", "fire_once_now", "do_nothing"]
GROUPS = ["DEFAULT", "Billing", "etl", "etl-eu", "mail-eu"]
NAMES = ["a", "b", "B", "a10", "a9"]
PATTERNS = [
    ("starts_with", "etl"),
    ("starts_with", "e"),
    ("starts_with", "b"),
    ("ends_with", "-eu"),
    ("ends_with", "l"),
    ("contains", "l-"),
    ("contains", "il"),
    ("contains", "E"),
    ("contains", "%"),
    ("starts_with", "et_"),
]


class Trace:
    def __init__(self, quartz, name, now, threshold=5000, zone="UTC"):
        self.quartz, self.name, self.zone = quartz, name, zone
        self.requests = [
            {"op": "begin", "trace": name, "now": now, "misfire_threshold": threshold, "zone": zone}
        ]
        self.lines = [{k: v for k, v in self.requests[0].items() if k != "zone"}]
        self.view = quartz(self.requests[0])["view"]

    @property
    def now(self):
        return self.view["now"]

    def attempt(self, step, tolerate=None):
        """Records the step and returns None, or takes it back and returns the departure that it ran
        into."""
        reply = self.quartz(step)
        found = (
            [reply["unusable"]]
            if "unusable" in reply
            else departures.find(self.view, step, reply["outcome"], reply["view"])
        )
        problem = next((name for name in found if name != tolerate), None)
        if problem:
            for request in self.requests:
                self.view = self.quartz(request)["view"]
            return problem
        self.requests.append(step)
        self.lines.append({**step, **reply["outcome"]})
        self.view = reply["view"]
        return None


class Walk:
    """Chooses random steps that are likely to matter in the trace's present state."""

    def __init__(self, rng, trace, kinds, calendars):
        self.rng, self.trace, self.kinds, self.calendars = rng, trace, kinds, calendars
        self.groups = rng.sample(GROUPS, 3)

    def chance(self, p):
        return self.rng.random() < p

    def key(self, among=(), p=0.9):
        """Usually one of the given keys, otherwise any."""
        if among and self.chance(p):
            return self.rng.choice(list(among))
        return f"{self.rng.choice(self.groups)}/{self.rng.choice(NAMES)}"

    def keys(self, among, p=0.8):
        return list(dict.fromkeys(self.key(among, p) for _ in range(self.rng.randint(1, 3))))

    def matcher(self):
        match, text = self.rng.choice(
            [("equals", self.rng.choice(self.groups))] * 5 + PATTERNS + [("any", None)] * 2
        )
        return {"match": match} if match == "any" else {"match": match, "group": text}

    def job(self, key):
        return {
            "key": key,
            "durable": self.chance(0.4),
            "disallow_concurrent": self.chance(0.5),
            "persist_data": self.chance(0.4),
            "data": f"d{self.rng.randrange(1000)}",
        }

    def trigger(self, key, job):
        rng, zone, kind = self.rng, self.trace.zone, self.rng.choice(self.kinds)
        start = (
            self.trace.now // (10 * SECOND) * 10 * SECOND
            + rng.choice([-120, -20, 0, 0, 10, 10, 10, 20, 30, 60]) * SECOND
        )
        spec = {"key": key, "job": job, "kind": kind, "start": start}
        interval = rng.choice([10, 10, 20, 30, 45, 60, 300]) * SECOND
        if kind == "simple":
            repeat = rng.choice([-1, -1, -1, 0, 0, 1, 2, 5, 40])
            spec.update(interval=interval if repeat else 0, repeat_count=repeat)
        elif kind == "cron":
            clock = rng.choice(
                ["0/10 * *", "0/30 * *", "0 * *", "10,50 * *", "0 0/2 *", "20 1/3 *", "0 0 *"]
            )
            spec.update(zone=zone, expr=f"{clock} {rng.choice(['* * ?', '? * *', '? * MON-SAT'])}")
        elif kind == "calendar_interval":
            spec.update(
                zone=zone,
                every=rng.randint(1, 2),
                unit=rng.choice(["day", "day", "day", "week", "month", "year"]),
            )
        else:
            opens = min(
                max(0, time_of_day(zone, start) + rng.choice([-60, 0, 30]) * SECOND), DAY - HOUR
            )
            spec.update(
                {
                    "zone": zone,
                    "interval": interval,
                    "from": opens,
                    "to": opens + rng.choice([1, 3, 30]) * MINUTE,
                    "weekdays": sorted(rng.sample(range(7), rng.choice([5, 7, 7]))),
                    "repeat_count": rng.choice([-1, -1, 1, 4]),
                }
            )
        if self.chance(0.15):  # off the clock's grid, so that no rescheduled fire lands on the end
            add_end(spec, start + rng.choice([1, 5, 60, 3000]) * MINUTE + 500)
        spec["misfire"] = rng.choice(SIMPLE_MISFIRES if kind == "simple" else OTHER_MISFIRES)
        if self.chance(0.4):
            spec["priority"] = rng.choice([-3, 0, 4, 6, 10])
        if self.trace.view["calendars"] and self.chance(0.4):
            spec["calendar"] = rng.choice(self.trace.view["calendars"])
        return spec

    def clock(self):
        rng, view, now = self.rng, self.trace.view, self.trace.now
        due = min(
            (
                t["next"]
                for t in view["triggers"].values()
                if t["state"] == "waiting" and t["next"] > now
            ),
            default=now,
        )
        due = min(due, now + 2 * DAY)
        tick = SECOND if "daily_interval" in self.kinds else 1  # see sub_second in DEPARTURES.md
        whole = now // SECOND * SECOND
        return max(
            now + tick,
            rng.choice(
                [
                    due,
                    due,
                    due,
                    due,
                    due + view["threshold"] - tick,
                    due + view["threshold"],
                    whole + 10 * SECOND,
                    whole + rng.randint(1, 60) * SECOND,
                    whole + rng.randint(60, 400) * SECOND,
                    whole + rng.choice([MINUTE, 10 * MINUTE, HOUR, DAY, 3 * DAY]),
                ]
            ),
        )

    def execution(self):
        rng, view, now = self.rng, self.trace.view, self.trace.now
        near = any(
            t["state"] == "waiting" and t["next"] <= now + 10 * SECOND
            for t in view["triggers"].values()
        )
        early = {
            key: t["next"]
            for key, t in view["triggers"].items()
            if t["state"] == "acquired" and t["next"] > now
        }
        ripe = [key for key in view["held"] if key not in early]
        if early and not ripe and self.chance(0.6):
            return {"op": "clock", "now": rng.choice(list(early.values()))}
        weights = {
            "clock": 2 if near else 4,
            "acquire": 6 if near else 0.5,
            "fire": 12 * bool(ripe),
            "release": bool(view["held"]),
            "complete": 2 * min(len(view["runs"]), 3),
        }
        [op] = rng.choices(list(weights), weights.values())
        if op == "clock":
            return {"op": op, "now": self.clock()}
        if op == "acquire":
            return {
                "op": op,
                "no_later_than": now + rng.choice([0, 10, 10, 30]) * SECOND,
                "max_count": rng.choice([1, 1, 2, 3, 10]),
                "window": rng.choice([0, 0, 0, 9999, 10_000, 60_000]),
            }
        if op == "fire":
            return {"op": op, "keys": rng.sample(ripe, rng.choice([1, len(ripe)]))}
        if op == "release":
            return {"op": op, "key": rng.choice(view["held"])}
        run = rng.choice(view["runs"])
        unusual = [
            "delete_trigger",
            "set_trigger_complete",
            "set_trigger_error",
            "set_all_job_triggers_complete",
            "set_all_job_triggers_error",
        ]
        instruction = (
            rng.choice(unusual)
            if self.chance(0.25)
            else "delete_trigger"
            if run["last"]
            else "noop"
        )
        return {"op": op, "run": run["run"], "instruction": instruction, "data": f"r{run['run']}"}

    def addition(self):
        rng, jobs, triggers = self.rng, self.trace.view["jobs"], self.trace.view["triggers"]
        op = rng.choice(
            ["store_job", "store_job_and_trigger", "store_batch"]
            + ["store_calendar"] * 2 * self.calendars
            + ["store_trigger"] * 4 * bool(jobs)
            + ["replace_trigger"] * bool(triggers)
        )
        replace = self.chance(0.6)
        if op == "store_job":
            return {"op": op, "job": self.job(self.key(jobs, 0.4)), "replace": replace}
        if op == "store_job_and_trigger":
            job = self.job(self.key())
            return {"op": op, "job": job, "trigger": self.trigger(self.key(), job["key"])}
        if op == "store_batch":
            keys = self.keys(jobs, 0.2)[:2]
            return {
                "op": op,
                "jobs": [self.job(key) for key in keys],
                "replace": replace,
                "triggers": [
                    self.trigger(key, rng.choice(keys)) for key in self.keys(triggers, 0.1)
                ],
            }
        if op == "store_calendar":
            targets = [self.trace.now + d * SECOND for d in (10, 30, 60, 120, 86400, 2 * 86400)]
            return {
                "op": op,
                "name": rng.choice(["c1", "c1", "c2"]),
                "replace": self.chance(0.85),
                "update_triggers": self.chance(0.7),
                "calendar": random_calendar(rng, self.trace.zone, targets, depth=1),
            }
        if op == "store_trigger":
            key = self.key(triggers, 0.15)
            job = self.key(jobs, 1 if key in triggers else 0.93)  # never two reasons to fail
            return {"op": op, "trigger": self.trigger(key, job), "replace": replace}
        old = self.key(triggers)
        return {
            "op": op,
            "key": old,
            "trigger": self.trigger(self.key([old], 0.5), triggers.get(old, {"job": old})["job"]),
        }

    def removal(self):
        jobs, triggers = self.trace.view["jobs"], self.trace.view["triggers"]
        return (
            {"op": "clear"}
            if self.chance(0.03)
            else self.rng.choice(
                [
                    {"op": "remove_job", "key": self.key(jobs, 0.7)},
                    {"op": "remove_jobs", "keys": self.keys(jobs, 0.4)},
                    *2 * [{"op": "remove_trigger", "key": self.key(triggers)}],
                    {"op": "remove_triggers", "keys": self.keys(triggers)},
                    *self.calendars
                    * [{"op": "remove_calendar", "name": self.rng.choice(["c1", "c2"])}],
                ]
            )
        )

    def pausing(self):
        rng, view = self.rng, self.trace.view
        paused = [key for key, t in view["triggers"].items() if t["state"].startswith("paused")]
        failed = [key for key, t in view["triggers"].items() if t["state"] == "error"]
        if self.chance(0.5 if failed else 0.03):
            return {"op": "reset_error", "key": self.key(failed or view["triggers"])}
        verb = "resume" if self.chance(0.75 if paused else 0.1) else "pause"
        key = self.key(paused if verb == "resume" else view["triggers"])
        return rng.choice(
            [
                *2 * [{"op": f"{verb}_trigger", "key": key}],
                {"op": f"{verb}_job", "key": view["triggers"].get(key, {"job": key})["job"]},
                *2 * [{"op": f"{verb}_triggers", **self.matcher()}],
                *2 * [{"op": f"{verb}_jobs", **self.matcher()}],
                *(2 if verb == "resume" else 1) * [{"op": f"{verb}_all"}],
            ]
        )

    def query(self):
        job, trigger = self.key(self.trace.view["jobs"], 0.7), self.key(
            self.trace.view["triggers"], 0.7
        )
        return self.rng.choice(
            [
                {"op": "get_job", "key": job},
                {"op": "job_exists", "key": job},
                {"op": "triggers_of_job", "key": job},
                {"op": "get_trigger", "key": trigger},
                {"op": "trigger_exists", "key": trigger},
                {"op": "job_keys", **self.matcher()},
                {"op": "trigger_keys", **self.matcher()},
                {"op": "job_groups"},
                {"op": "trigger_groups"},
                {"op": "counts"},
            ]
        )

    def step(self):
        states = [t["state"] for t in self.trace.view["triggers"].values()]
        live = sum(state not in ("complete", "error") for state in states)
        running = any(state in ("waiting", "acquired", "blocked") for state in states)
        weights = [60 if live < 3 else 12 if live < 7 else 3, 70 if running else 10, 3, 14, 5]
        return self.rng.choices(
            [self.addition, self.execution, self.removal, self.pausing, self.query], weights
        )[0]()

    def unstick(self):
        """After acquire ran into a departure, which it would do again: removes one trigger that may
        be the cause."""
        due = [
            key
            for key, t in self.trace.view["triggers"].items()
            if t["state"] == "error" or t["state"] == "waiting" and t["next"] <= self.trace.now
        ]
        return {"op": "remove_trigger", "key": self.key(due, 1)}


def random_traces(quartz, rng, size, left_out):
    profiles = [
        ("simple", ["simple"], False),
        ("cron", ["simple", "cron"], True),
        ("mixed", KINDS, False),
        ("mixed", KINDS, True),
    ]
    for number in range(size):
        profile, kinds, calendars = profiles[number % len(profiles)]
        zone = rng.choice(["UTC", "UTC", "Asia/Kolkata", "Pacific/Honolulu"])  # no transitions
        now = instant(
            zone, rng.randint(2027, 2044), rng.randint(1, 12), rng.randint(1, 28), rng.randrange(24)
        )
        name = f"random/{profile}{'_calendars' * calendars}/{number}"
        trace = Trace(quartz, name, now, rng.choice([1000, 5000, 5000, 60_000]), zone)
        walk, changes, stuck = Walk(rng, trace, kinds, calendars), 0, False
        while len(trace.lines) < 110:
            before, step = trace.view, walk.unstick() if stuck else walk.step()
            problem = trace.attempt(step)
            stuck = (
                problem
                and step["op"] == "acquire"
                and problem != "lazy_misfire"
                and walk.chance(0.5)
            )
            if problem:
                left_out[problem] += 1
                continue
            changes += step["op"] != "clock" and trace.view != before
            if changes == 4:
                trace.attempt({"op": "state"})
                changes = 0
        if changes:
            trace.attempt({"op": "state"})
        yield from trace.lines

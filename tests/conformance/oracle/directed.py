"""Short traces that each show one rule. Times are in seconds from the trace's beginning, a midnight
in UTC."""
from functools import partial

from times import DAY, HOUR, SECOND, instant
from traces import OTHER_MISFIRES, SIMPLE_MISFIRES, Trace

SCRIPTS = {}


def script(function):
    SCRIPTS[function.__name__] = function


def job(key, durable=False, exclusive=False, persist=False, data="old"):
    return {
        "key": key,
        "durable": durable,
        "disallow_concurrent": exclusive,
        "persist_data": persist,
        "data": data,
    }


class Script(Trace):
    """Any unknown method is the step of that name. A departure here is a mistake in the script."""

    def __init__(self, quartz, name, origin):
        super().__init__(quartz, name, origin)
        self.origin, self.unsettled = origin, False

    def __getattr__(self, op):
        return partial(self.do, op)

    def do(self, op, key=None, tolerate=None, **fields):
        """With tolerate, the step's outcome holds for qshm but the state after it does not: the
        trace ends there."""
        assert not self.unsettled, self.name
        problem = self.attempt({"op": op, **({"key": key} if key else {}), **fields}, tolerate)
        assert not problem, (self.name, op, problem)
        self.unsettled = bool(tolerate)
        return self.lines[-1].get("result")

    def time(self, seconds):
        return self.origin + round(seconds * SECOND)

    def at(self, seconds):
        self.clock(now=self.time(seconds))

    def trigger(self, key, job_key, start=10, repeat=-1, misfire="smart", **schedule):
        if "kind" not in schedule:
            schedule = {
                "kind": "simple",
                "interval": 60 * SECOND if repeat else 0,
                "repeat_count": repeat,
                **schedule,
            }
        return {
            "key": key,
            "job": job_key,
            "start": self.time(start),
            **schedule,
            "misfire": misfire,
        }

    def add(self, spec, *triggers, **options):
        """Stores a job and triggers for it, each given as a key or as (key, start)."""
        pairs = [(t, 10) if isinstance(t, str) else t for t in triggers]
        self.store_batch(
            jobs=[spec],
            triggers=[self.trigger(k, spec["key"], s, **options) for k, s in pairs],
            replace=False,
        )

    def put(self, key, job_key, replace=False, tolerate=None, **options):
        self.store_trigger(
            trigger=self.trigger(key, job_key, **options), replace=replace, tolerate=tolerate
        )

    def window(self, first, last, **options):
        """Stores calendar "c", which excludes the given seconds of every day."""
        calendar = {
            "kind": "daily",
            "zone": "UTC",
            "from": first * SECOND,
            "to": last * SECOND,
            "invert": False,
        }
        self.store_calendar(
            name="c", calendar=calendar, **{"replace": False, "update_triggers": False, **options}
        )

    def take(self, ahead=0, count=10, window=0, **options):
        return self.acquire(
            no_later_than=self.now + round(ahead * SECOND),
            max_count=count,
            window=round(window * SECOND),
            **options,
        )

    def run(self, seconds):
        """Moves the clock, then acquires and fires one trigger. Returns the run."""
        if self.time(seconds) != self.now:
            self.at(seconds)
        return self.fire(keys=self.take(count=1))[0]["run"]

    def finish(self, run, instruction="noop", **fields):
        self.complete(run=run, instruction=instruction, **fields)


# Storing and removing


@script
def empty_store(s):
    s.take(ahead=30)
    s.counts()
    s.get_job("g/j")
    s.get_trigger("g/t")
    s.job_exists("g/j")
    s.trigger_exists("g/t")
    s.remove_job("g/j")
    s.remove_trigger("g/t")
    s.remove_calendar(name="c")
    s.triggers_of_job("g/j")
    s.pause_trigger("g/t")
    s.resume_trigger("g/t")
    s.pause_job("g/j")
    s.resume_job("g/j")
    s.reset_error("g/t")


@script
def store_job_twice(s):
    s.add(job("g/j"), "g/t")
    s.store_job(job=job("g/j", data="refused"), replace=False)
    s.get_job("g/j")
    s.store_job(job=job("g/j", durable=True, data="new"), replace=True)
    s.get_job("g/j")
    s.store_job_and_trigger(job=job("g/j"), trigger=s.trigger("g/u", "g/j"))


@script
def store_trigger_twice(s):
    s.store_job_and_trigger(job=job("g/j"), trigger=s.trigger("g/t", "g/j"))
    s.put("g/t", "g/j", start=20)
    s.pause_trigger("g/t")
    s.state()
    s.put("g/t", "g/j", start=30, replace=True)


@script
def store_trigger_without_job(s):
    s.put("g/t", "g/none")
    s.state()
    s.add(job("g/j"), "g/t")
    s.put("g/t", "g/none", replace=True, tolerate="partial_failure")


@script
def store_job_and_existing_trigger(s):
    s.add(job("g/j"), "g/t")
    s.store_job_and_trigger(
        job=job("g/k"), trigger=s.trigger("g/t", "g/k"), tolerate="partial_failure"
    )


@script
def batch_is_all_or_nothing(s):
    s.add(job("g/j"), "g/t")
    s.store_batch(jobs=[job("g/k"), job("g/j")], triggers=[s.trigger("g/u", "g/k")], replace=False)
    s.store_batch(
        jobs=[job("g/k")],
        triggers=[s.trigger("g/u", "g/k"), s.trigger("g/t", "g/k")],
        replace=False,
    )
    s.state()
    s.store_batch(
        jobs=[job("g/k"), job("g/j", data="new")],
        triggers=[s.trigger("g/t", "g/j", 99)],
        replace=True,
    )


@script
def last_trigger_takes_non_durable_job(s):
    s.add(job("g/j"), "g/t", "h/u")
    s.add(job("h/k", durable=True), "g/v")
    s.remove_trigger("g/t")
    s.state()
    s.remove_triggers(keys=["h/u", "g/none", "g/v"])
    s.job_groups()
    s.trigger_groups()


@script
def remove_job_takes_its_triggers(s):
    s.add(job("g/j", durable=True), "g/t", "h/u")
    s.add(job("g/k"), "g/v")
    s.add(job("g/l"), "g/w")
    s.remove_job("g/j")
    s.state()
    s.remove_jobs(keys=["g/none", "g/k"])
    s.remove_jobs(keys=["g/l"])


@script
def replace_trigger(s):
    s.add(job("g/j"), "g/t")
    s.add(job("g/k"), "g/other")
    s.replace_trigger("g/none", trigger=s.trigger("g/u", "g/j"))
    s.replace_trigger("g/t", trigger=s.trigger("h/u", "g/j", 20))
    s.replace_trigger("h/u", trigger=s.trigger("g/other", "g/j"))
    s.state()
    s.replace_trigger("h/u", trigger=s.trigger("h/u", "g/k"), tolerate="partial_failure")


@script
def clear(s):
    s.window(60, 80)
    s.add(job("g/j", durable=True), "g/t", calendar="c")
    s.clear()
    s.take(ahead=60)


@script
def queries_by_group(s):
    s.add(job("etl/j"), "etl/t", "etl-eu/t")
    s.add(job("mail-eu/j"), "mail-eu/t", "ETL/t")
    for match, group in (
        ("equals", "etl"),
        ("starts_with", "etl"),
        ("ends_with", "-eu"),
        ("contains", "l-"),
        ("contains", "_"),
    ):
        s.job_keys(match=match, group=group)
        s.trigger_keys(match=match, group=group)
    s.job_keys(match="any")
    s.trigger_keys(match="any")
    s.triggers_of_job("etl/j")
    s.counts()


# Calendars


@script
def calendar_lifetime(s):
    s.window(5, 80)
    s.window(1, 2)
    s.add(job("g/j"), "g/t", calendar="c")
    s.remove_calendar(name="c")
    s.state()
    s.remove_trigger("g/t")
    s.remove_calendar(name="c")


@script
def calendar_skips_fires_and_uses_up_repeats(s):
    s.window(70, 130)
    s.add(job("g/j"), "g/t", calendar="c", repeat=3)
    s.finish(s.run(10))
    s.run(190)


@script
def calendar_replaced_without_update(s):
    s.window(900, 999)
    s.add(job("g/j"), "g/t", calendar="c")
    s.window(5, 80, replace=True)
    s.state()
    s.run(10)


@script
def calendar_update_keeps_states(s):
    s.window(900, 999)
    s.add(job("g/j"), "g/t", "g/u", calendar="c")
    s.pause_trigger("g/u")
    s.window(5, 80, replace=True, update_triggers=True)
    s.state()
    s.window(900, 999, replace=True, update_triggers=True)
    s.take(ahead=60)


# Pausing


@script
def pause_and_resume_trigger(s):
    s.add(job("g/j"), "g/t", "g/u")
    s.pause_trigger("g/t")
    s.pause_trigger("g/t")
    s.at(10)
    s.take()
    s.state()
    s.resume_trigger("g/t")
    s.resume_trigger("g/u")
    s.take()


@script
def pause_job_spares_later_triggers(s):
    s.add(job("g/j"), "g/t", "h/u")
    s.add(job("g/k"), "g/v")
    s.pause_job("g/j")
    s.put("g/w", "g/j")
    s.state()
    s.resume_job("g/j")


@script
def paused_trigger_group_covers_later_triggers(s):
    s.pause_triggers(match="equals", group="g")
    s.add(job("g/j"), "g/t", "g/u", "h/v")
    s.resume_trigger("g/u")
    s.state()
    s.remove_job("g/j")
    s.state()
    s.add(job("g/j"), "g/t")
    s.resume_triggers(match="equals", group="g")


@script
def paused_job_group_covers_later_jobs(s):
    s.pause_jobs(match="equals", group="g")
    s.add(job("g/j"), "x/t")
    s.add(job("h/j"), "x/u")
    s.resume_triggers(match="equals", group="x")
    s.state()
    s.resume_jobs(match="equals", group="g")


@script
def pattern_pauses_existing_groups_only(s):
    s.add(job("g/j"), "etl/t", "etl-eu/t", "mail-eu/t")
    s.pause_triggers(match="starts_with", group="et")
    s.put("etl-us/t", "g/j")
    s.put("etl/u", "g/j")
    s.state()
    s.resume_triggers(match="ends_with", group="-eu")


@script
def pause_all_and_resume_all(s):
    s.add(job("g/j"), "g/t", "h/u")
    s.pause_triggers(match="equals", group="empty")
    s.pause_jobs(match="any")
    s.pause_all()
    s.put("g/v", "g/j")
    s.take(ahead=60)
    s.state()
    s.resume_all()
    s.put("new/w", "g/j")


@script
def resume_applies_misfire(s):
    s.add(job("g/j"), ("g/late", 10), ("g/barely", 96))
    s.pause_job("g/j")
    s.at(100)
    s.state()
    s.resume_job("g/j")


@script
def resume_while_job_runs(s):
    s.add(job("g/j", exclusive=True), "g/t", ("g/u", 20), ("g/v", 900))
    run = s.run(10)
    s.pause_job("g/j")
    s.state()
    s.at(100)
    s.resume_trigger("g/u")
    s.resume_trigger("g/v")
    s.state()
    s.finish(run)
    s.state()
    s.resume_job("g/j")


# Acquiring and firing


@script
def order_is_time_priority_key(s):
    s.add(job("g/j"), "etl-eu/a", "etl/b", "etl/a9", "etl/a10", "etl/B", "Billing/z", "DEFAULT/z")
    s.put("z/high", "g/j", priority=6)
    s.put("DEFAULT/low", "g/j", priority=-1)
    s.put("z/early", "g/j", start=9.999, priority=-9)
    s.at(10)
    s.take(count=20)


@script
def no_later_than_bounds_the_first(s):
    s.add(job("g/j"), "g/t")
    s.take(ahead=9.999, window=60)
    s.take(ahead=10)


@script
def window_counts_from_the_first(s):
    s.add(job("g/j"), ("g/t", 10), ("g/u", 15), ("g/v", 15.001), ("g/w", 16))
    s.take(ahead=10, window=5)
    s.take(ahead=60)


@script
def window_counts_from_now_when_late(s):
    s.add(job("g/j"), ("g/t", 10), ("g/u", 12), ("g/v", 14), ("g/w", 15))
    s.at(13)
    s.take(window=1)


@script
def max_count(s):
    s.add(job("g/j"), "g/t", "g/u", "g/v")
    s.at(10)
    s.take(count=2)
    s.take(count=2)
    s.take(count=2)


@script
def release(s):
    s.add(job("g/j"), "g/t", "g/u", "g/v")
    s.at(10)
    s.take()
    s.pause_trigger("g/u")
    s.remove_trigger("g/v")
    s.release("g/t")
    s.release("g/u")
    s.release("g/v")
    s.state()
    s.take()


@script
def fire_refuses_what_changed_since_acquire(s):
    s.add(job("g/j"), "g/kept", "g/paused", "g/removed", "g/replaced", "g/resumed")
    s.at(10)
    keys = s.take()
    s.pause_trigger("g/paused")
    s.remove_trigger("g/removed")
    s.put("g/replaced", "g/j", replace=True)
    s.pause_trigger("g/resumed")
    s.resume_trigger("g/resumed")
    s.fire(keys=keys)


@script
def acquired_trigger_does_not_misfire(s):
    s.add(job("g/j"), "g/t")
    keys = s.take(ahead=10)
    s.at(500)
    s.take()
    s.fire(keys=keys)


@script
def concurrent_job_overlaps_itself(s):
    s.add(job("g/j"), "g/t")
    first, second = s.run(10), s.run(70)
    s.state()
    s.finish(second)
    s.finish(first)


@script
def exclusive_job_once_per_batch(s):
    s.add(job("g/j", exclusive=True), "g/a", "g/b")
    s.add(job("g/k"), "g/c", "g/d")
    s.at(10)
    s.take(count=3)


@script
def exclusive_job_blocks_its_triggers(s):
    s.add(job("g/j", exclusive=True), "g/t", "g/u", "g/v")
    s.pause_trigger("g/v")
    run = s.run(10)
    s.take(ahead=99)
    s.state()
    s.at(100)
    s.finish(run)
    s.state()
    s.take()


@script
def trigger_stored_while_job_runs(s):
    s.add(job("g/j", exclusive=True), "g/t")
    run = s.run(10)
    s.pause_triggers(match="equals", group="p")
    s.put("g/u", "g/j")
    s.put("p/v", "g/j")
    s.state()
    s.finish(run)


@script
def job_removed_while_it_runs(s):
    s.add(job("g/j", exclusive=True, persist=True), "g/t")
    run = s.run(10)
    s.remove_job("g/j")
    s.finish(run, "delete_trigger", data="lost")
    s.state()
    s.add(job("g/j", exclusive=True), "g/t")


@script
def job_stored_again_while_it_runs(s):
    s.add(job("g/j", exclusive=True), "g/t")
    run = s.run(10)
    s.remove_job("g/j")
    s.add(job("g/j", exclusive=True), "g/u")
    s.state()
    s.finish(run)


# Completing


@script
def job_data(s):
    s.add(job("g/kept", persist=True), "g/t")
    s.add(job("g/lost"), "g/u")
    s.finish(s.run(10), data="new")
    s.finish(s.run(10), data="new")
    s.finish(s.run(70))
    s.run(70)


@script
def one_shot(s):
    s.add(job("g/j"), "g/t", repeat=0)
    run = s.run(10)
    s.take(ahead=999)
    s.pause_trigger("g/t")
    s.state()
    s.resume_trigger("g/t")
    s.take(ahead=999)
    s.finish(run, "delete_trigger")


@script
def one_shot_of_exclusive_job(s):
    s.add(job("g/j", exclusive=True, durable=True), "g/t", "g/u", repeat=0)
    run = s.run(10)
    s.state()
    s.finish(run, "set_trigger_complete")
    s.finish(s.run(10), "delete_trigger")


@script
def one_shot_rescheduled_by_its_own_run(s):
    s.add(job("g/j"), "g/t", repeat=0)
    run = s.run(10)
    s.replace_trigger("g/t", trigger=s.trigger("g/t", "g/j", 50, repeat=0))
    s.finish(run, "delete_trigger")


@script
def reset_error(s):
    s.add(job("g/j"), "g/t", "p/u")
    run = s.run(10)
    s.pause_triggers(match="equals", group="p")
    s.finish(run, "set_all_job_triggers_error")
    s.resume_trigger("g/t")
    s.at(200)
    s.take()
    s.state()
    s.reset_error("g/t")
    s.reset_error("p/u")
    s.state()
    s.take()


@script
def complete_trigger_ignores_pause_and_reset(s):
    s.add(job("g/j"), "g/t")
    s.finish(s.run(10), "set_trigger_complete")
    s.pause_trigger("g/t")
    s.state()
    s.resume_trigger("g/t")
    s.reset_error("g/t")
    s.take(ahead=999)


def instruction(name, s):
    s.add(job("g/j"), "g/t", ("g/u", 20))
    s.add(job("g/k", exclusive=True), "g/v", ("g/w", 20))
    first, second = s.run(10), s.run(10)
    s.finish(first, name)
    s.finish(second, name)
    s.take(ahead=30)


for name in (
    "noop",
    "re_execute_job",
    "delete_trigger",
    "set_trigger_complete",
    "set_trigger_error",
    "set_all_job_triggers_complete",
    "set_all_job_triggers_error",
):
    SCRIPTS[f"complete_{name}"] = partial(instruction, name)


# Misfires


@script
def misfire_threshold(s):
    s.add(job("g/j"), ("g/missed", 10), ("g/late", 10.001))
    s.at(15)
    s.take()


@script
def misfire_skips_excluded_times(s):
    s.window(120, 200)
    s.add(job("g/j"), "g/t", calendar="c", misfire="next_with_remaining_count")
    s.put(
        "g/u",
        "g/j",
        calendar="c",
        misfire="do_nothing",
        kind="cron",
        zone="UTC",
        expr="0 * * * * ?",
    )
    s.at(100)
    s.take()


@script
def misfire_leaves_nothing_to_fire(s):
    s.add(job("g/j"), "g/spent", repeat=1, misfire="next_with_existing_count")
    s.put("g/live", "g/j", start=100)
    s.put("g/ended", "g/j", misfire="now_with_existing_count", end=s.time(80))
    s.at(100)
    s.take(tolerate="misfire_ends")


def misfires(names, period, schedule, s):
    """A trigger for each instruction fires once on time, is next seen in its fourth period, then
    fires again."""
    s.store_batch(
        jobs=[job("g/j")],
        replace=False,
        triggers=[s.trigger(f"g/{name}", "g/j", 0, misfire=name, **schedule) for name in names],
    )
    if schedule.get("repeat") != 0:
        s.fire(keys=s.take())
    s.at(3.5 * period)
    keys = s.take()
    s.state()
    s.fire(keys=keys)


for name, names, period, schedule in [
    ("simple_once", SIMPLE_MISFIRES[:5], 60, {"repeat": 0}),
    ("simple_counted", SIMPLE_MISFIRES, 60, {"repeat": 5}),
    ("simple_count_used_up", SIMPLE_MISFIRES[:5], 60, {"repeat": 2}),
    ("simple_forever", SIMPLE_MISFIRES, 60, {}),
    ("cron", OTHER_MISFIRES, 60, {"kind": "cron", "zone": "UTC", "expr": "0 * * * * ?"}),
    (
        "calendar_interval",
        OTHER_MISFIRES,
        86400,
        {"kind": "calendar_interval", "zone": "UTC", "every": 1, "unit": "day"},
    ),
    (
        "daily_interval",
        OTHER_MISFIRES,
        3600,
        {
            "kind": "daily_interval",
            "zone": "UTC",
            "interval": HOUR,
            "from": 0,
            "to": 3 * HOUR,
            "weekdays": [*range(7)],
            "repeat_count": 5,
        },
    ),
]:
    SCRIPTS[f"misfire_{name}"] = partial(misfires, names, period, schedule)


def directed_traces(quartz, rng):
    for name, play in SCRIPTS.items():
        s = Script(
            quartz, f"directed/{name}", instant("UTC", 2027, 1, 1) + rng.randrange(6500) * DAY
        )
        play(s)
        if not s.unsettled:
            s.state()
        yield from s.lines

"""Fires per second through Python, beside APScheduler, and the time of each call of the binding.

Both schedulers get the same work in one process: many jobs, all due, with a handler that only
counts. The clock runs from the start of the scheduler until it has stopped after the last fire.
APScheduler runs with its defaults and tuned (handlers called inline; SQLite on one connection, in
WAL mode with synchronous=FULL). Exits 1 if a job ran twice or not at all.
"""
import argparse
import contextlib
import pathlib
import random
import statistics
import sys
import tempfile
import threading
import time
from datetime import datetime, timedelta, timezone

import sqlalchemy
from apscheduler.executors.debug import DebugExecutor
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler

import qshm

DAY = timedelta(days=1)
fired, expected, finished = [], 0, threading.Event()


def count(n):
    fired.append(n)
    if len(fired) == expected:
        finished.set()


def rate(jobs, start, stop):
    global expected
    expected = jobs
    fired.clear()
    finished.clear()
    began = time.perf_counter()
    start()
    finished.wait(600)
    stop()
    seconds = time.perf_counter() - began
    if sorted(fired) != list(range(jobs)):
        sys.exit(f"{len(fired)} fires of {len(set(fired))} jobs, where {jobs} were due")
    return jobs / seconds


def due_times(jobs):
    first = datetime.now(timezone.utc) - timedelta(hours=1)
    return enumerate(first + timedelta(milliseconds=n) for n in range(jobs))


@contextlib.contextmanager
def temporary_store(**options):
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "store")
        try:
            with qshm.Store(path, **options) as store:
                yield store
        finally:
            pathlib.Path("/dev/shm", (path / "segment").read_text().strip().lstrip("/")).unlink()


def qshm_rate(durability, jobs, recurring):
    with temporary_store(durability=durability, jobs=jobs) as store:
        store.handler(lambda run: count(run.data["n"]), name="count")
        with store.batch() as batch:
            for n, due in due_times(jobs):
                batch.add(f"job-{n}", "count", at=due, every=DAY if recurring else None,
                          data={"n": n})
        return rate(jobs, store.start, store.stop)


def sqlite_store(folder, tuned):
    url = f"sqlite:///{folder}/jobs.sqlite"
    if not tuned:
        return SQLAlchemyJobStore(url)
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.pool.StaticPool,
                                      connect_args={"check_same_thread": False})
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        connection.exec_driver_sql("PRAGMA synchronous=FULL")
    return SQLAlchemyJobStore(engine=engine)


def apscheduler_rate(durability, jobs, recurring, tuned):
    with tempfile.TemporaryDirectory() as folder:
        scheduler = BackgroundScheduler(timezone="UTC", job_defaults={"misfire_grace_time": None})
        if tuned:
            scheduler.add_executor(DebugExecutor())
        if durability == "sync":
            scheduler.add_jobstore(sqlite_store(folder, tuned))
        scheduler.start(paused=True)
        for n, due in due_times(jobs):
            trigger = {"trigger": "interval", "days": 1} if recurring else {"run_date": due}
            scheduler.add_job(count, args=[n], id=f"job-{n}", next_run_time=due, **trigger)

        def stop():
            scheduler.get_jobs(jobstore="none")  # waits for the round that is under way
            scheduler.shutdown()

        return rate(jobs, scheduler.resume, stop)


def median_rate(seconds, measure, *arguments):
    deadline, rates = time.monotonic() + seconds, []
    while len(rates) < 3 or time.monotonic() < deadline:
        rates.append(measure(*arguments))
    return statistics.median(rates)


def compare(seconds):
    # A round on SQLite is shorter only to save time: each of its fires is a commit of its own.
    for durability, jobs, theirs, their_jobs in (("memory", 20_000, "memory", 20_000),
                                                 ("sync", 4_000, "sqlite", 200)):
        for recurring, note in ((True, ""), (False, ", one-off jobs")):
            ours = median_rate(seconds, qshm_rate, durability, jobs, recurring)
            print(f"qshm_{durability}{note}={ours:.0f}")
            for tuned, how in ((False, note), (True, f"{note}, tuned")):
                other = median_rate(seconds, apscheduler_rate, durability, their_jobs, recurring,
                                    tuned)
                print(f"apscheduler_{theirs}{how}={other:.0f}")
                print(f"ratio, {durability}{how}={ours / other:.1f}", flush=True)


def call_times(durability, jobs):
    """Yields (call, microseconds), on keys in random order."""
    keys = [f"reminder/{n}" for n in random.Random(jobs).sample(range(10**9), jobs)]
    sample = keys[:300]

    def timed(name, action, arguments=(None,), per=1):
        began = time.perf_counter()
        for argument in arguments:
            action(argument)
        return name, (time.perf_counter() - began) * 1e6 / len(arguments) / per

    def add(target, key):
        target.add(key, "remind", delay=DAY, data={"user": key, "text": "Your trial ends soon."})

    def load(_):
        with store.batch() as batch:
            for key in keys:
                add(batch, key)

    with temporary_store(durability=durability, jobs=jobs + 2000) as store:
        store.job("nightly", cron="0 3 * * *", tz="Europe/Berlin")(lambda: None)
        yield timed("batch, per job", load, per=jobs)
        yield timed("add", lambda key: add(store, key + "-new"), sample)
        yield timed("add, replacing", lambda key: add(store, key), sample)
        for name in ("get", "pause", "resume"):
            yield timed(name, getattr(store, name), sample)
        for name in ("jobs", "triggers"):
            yield timed(f"{name}, per item", lambda _: sum(1 for _ in getattr(store, name)()),
                        per=jobs + len(sample))
        yield timed("runs of one job", lambda key: list(store.runs(key)), sample[:20])
        yield timed("pause a group, per job", lambda _: store.pause(group="reminder"), per=jobs)
        yield timed("resume a group, per job", lambda _: store.resume(group="reminder"), per=jobs)
        yield timed("run_now", store.run_now, sample[:100])
        yield timed("cancel", store.cancel, sample)
        yield timed("remove", store.remove, [key + "-new" for key in sample])
        yield timed("Store and close", lambda _: qshm.Store(store.path).close(), range(20))
        yield timed("declare", lambda _: store.declare(), range(20))
        yield timed("declare, pruning", lambda _: store.declare(prune=True), range(20))
        yield timed("start and stop", lambda _: (store.start(), store.stop()), range(20))


def time_calls():
    for durability, jobs in (("memory", 2_000), ("memory", 200_000), ("sync", 200_000)):
        for name, microseconds in call_times(durability, jobs):
            print(f"{name}, {durability}, {jobs:,} jobs, us={microseconds:.1f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["fires", "calls"], help="(both)")
    parser.add_argument("--seconds", type=float, default=1,
                        help="each rate is the median of rounds over this long, at least three")
    arguments = parser.parse_args()
    if arguments.part != "calls":
        compare(arguments.seconds)
    if arguments.part != "fires":
        time_calls()


if __name__ == "__main__":
    main()

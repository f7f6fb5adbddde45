"""Handlers in the threads of this process."""
import asyncio
import gc
import logging
import os
import queue
import sys
import threading
import time
import weakref
from datetime import datetime, timedelta, timezone

import pytest

import qshm


def test_a_one_off_runs_once_with_its_data_and_is_gone(jobs, ended):
    seen = []

    @jobs.handler
    def remind(run):
        seen.append((run, datetime.now(timezone.utc)))

    jobs.start()
    jobs.add("reminder/1", remind, delay="1h", data={"n": 1})
    jobs.add("reminder/2", remind, delay="1h")
    due = datetime.now(timezone.utc) + timedelta(milliseconds=50)
    jobs.add("reminder/1", remind, at=due, data={"n": 2})
    (record,), ((run, when),) = ended("reminder/1"), seen
    assert (run.job, run.data, run.attempt, run.cause) == ("reminder/1", {"n": 2}, 1, "schedule")
    assert due <= run.scheduled <= when and not run.recovering and not run.should_stop
    assert (record.id, record.outcome, record.pid) == (run.id, "ok", os.getpid())
    assert [job.key for job in jobs.jobs()] == ["reminder/2"]


def test_a_run_is_freed_even_if_its_data_leads_back_to_it(jobs, ended):
    witnesses = []

    @jobs.job(every="1h")
    def tangled(run):
        run.data.update(run=run, witness=threading.Event())
        witnesses.append(weakref.ref(run.data["witness"]))

    jobs.start()
    ended("tangled")
    jobs.stop()
    gc.collect()
    assert [witness() for witness in witnesses] == [None]


def test_a_handler_can_put_its_own_job_off(jobs, ended):
    @jobs.handler
    def snooze(run):
        if run.data["left"]:
            jobs.add(run.job, snooze, delay="5ms", data={"left": run.data["left"] - 1})

    jobs.add("alarm", snooze, data={"left": 2})
    jobs.start()
    assert [run.outcome for run in ended("alarm", 3)] == ["ok"] * 3


@pytest.mark.parametrize("error", [ValueError("no \0 such \udcff customer"), SystemExit(3)])
def test_an_exception_is_a_failed_run_with_its_traceback(jobs, ended, qstat, monkeypatch, error):
    records = []  # kept from pytest, whose reports cannot hold such text
    monkeypatch.setattr(logging.getLogger("qshm"), "filters", [records.append])

    @jobs.job(every="1h", retries=1, retry_delay="10ms")
    def invoice():
        raise error

    jobs.start()
    runs = ended("invoice", 2)
    assert [(run.outcome, run.attempt) for run in runs] == [("failed", 1), ("failed", 2)]
    shown = qstat("show", "invoice").stdout
    for text in ("Traceback", "in invoice", "raise error", type(error).__name__):
        assert text in runs[0].message and text in shown
    assert "_runner.py" not in runs[0].message
    assert [record.exc_info[1] for record in records] == [error, error]


def test_long_handlers_hold_up_no_other(jobs, ended, wait_until):
    gate, inside = threading.Event(), []

    @jobs.handler
    def slow(run):
        inside.append(run.job)
        gate.wait(60)

    jobs.job("tick", every="20ms")(lambda: None)
    for n in range(20):
        jobs.add(f"slow/{n}", slow)
    jobs.start()
    wait_until(lambda: len(inside) == 20)
    ended("tick", len(ended("tick")) + 3)
    gate.set()


@pytest.mark.parametrize("handler_options, start_options",
                         [({"limit": 2}, {}), ({}, {"max_threads": 2})])
def test_runs_at_once_can_be_capped(jobs, wait_until, handler_options, start_options):
    pair, inside, counts = threading.Barrier(2), set(), []

    @jobs.handler(**handler_options)
    def capped(run):
        inside.add(run.job)
        pair.wait(30)
        time.sleep(0.03)
        counts.append(len(inside))
        inside.remove(run.job)

    for n in range(6):
        jobs.add(f"capped/{n}", capped)
    jobs.start(**start_options)
    wait_until(lambda: len(counts) == 6)
    assert max(counts) == 2


def test_stop_takes_no_more_and_waits_for_what_has_started(jobs, ended):
    began, gate = threading.Event(), threading.Event()

    @jobs.handler
    def slow(run):
        began.set()
        gate.wait(60)

    jobs.add("first", slow)
    jobs.start()
    assert began.wait(30) and not jobs.stop(timeout="20ms")
    jobs.add("second", slow)
    gate.set()
    assert jobs.stop()
    assert [(run.job, run.outcome) for run in jobs.runs()] == [("DEFAULT/first", "ok")]
    jobs.start()
    assert ended("second")[0].outcome == "ok"


def test_a_handler_can_stop_its_store(jobs, ended):
    jobs.job("last", every="1h")(lambda: jobs.stop())
    jobs.start()
    assert ended("last")[0].outcome == "ok"


def test_a_job_defined_after_start_runs(jobs, ended):
    jobs.start()
    for key in ("one", "two"):
        jobs.job(key, every="1h")(lambda: None)
        assert ended(key)[0].outcome == "ok"


def test_timeout_and_cancel_reach_a_handler(jobs, ended):
    began = queue.Queue()

    @jobs.handler
    def patient(run):
        began.put(run.job)
        while not run.should_stop:
            time.sleep(0.005)

    jobs.start()
    jobs.add("cancelled", patient)
    assert jobs.cancel(began.get(timeout=30))
    jobs.add("timeout", patient, timeout="30ms")
    for key in ("cancelled", "timeout"):
        assert ended(key)[0].outcome == key


def test_a_handler_that_finishes_unaware_of_its_timeout_has_succeeded(jobs, ended):
    jobs.job("late", every="1h", timeout="1ms", retries=1)(lambda: time.sleep(0.02))
    jobs.start()
    assert ended("late")[0].outcome == "ok"


def test_persisted_data_leaves_out_what_was_laid_over_it_and_what_a_failure_did(jobs, ended):
    @jobs.job(persist_data=True, data={"total": 0, "step": 1, "first": True})
    def tally(run):
        run.data["total"] += run.data["step"]
        run.data.pop("first", None)
        assert run.data["step"] > 0

    jobs.start()
    for count, data in enumerate([None, {"step": 10}, {"step": -5}, None], 1):
        jobs.run_now("tally", data)
        ended("tally", count)
    assert jobs.get("tally").data == {"total": 12, "step": 1}


def test_a_job_follows_another(jobs, ended):
    jobs.job("alert", after="export", after_on="failure")(lambda: None)
    jobs.job("export", every="1h")(lambda: 1 / 0)
    jobs.start()
    assert ended("alert")[0].cause == "after"


def test_coroutines_share_a_loop_and_run_at_once(jobs, ended):
    loops = []

    @jobs.handler
    async def meet(run):
        loops.append(asyncio.get_running_loop())
        while len(loops) < 3:
            await asyncio.sleep(0.005)
        if run.data:
            sys.exit("from a coroutine")

    jobs.start()
    for n in range(3):
        jobs.add(f"meet/{n}", meet, data={"fail": True} if n == 0 else None)
    assert [ended(f"meet/{n}")[0].outcome for n in range(3)] == ["failed", "ok", "ok"]
    assert "from a coroutine" in ended("meet/0")[0].message and len(set(loops)) == 1


def test_a_coroutine_that_times_out_is_cancelled_and_waited_for(jobs, ended):
    steps = []

    @jobs.job(every="1h", timeout="30ms")
    async def hang(run):
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(0.1)
            steps.append("cleaned up")

    jobs.start()
    assert ended("hang")[0].outcome == "timeout" and steps == ["cleaned up"]


def test_coroutines_can_run_on_the_applications_loop(jobs):
    async def main():
        ran = asyncio.get_running_loop().create_future()

        @jobs.job(every="1h")
        async def report():
            ran.set_result(threading.current_thread())

        jobs.start(loop=asyncio.get_running_loop())
        assert await asyncio.wait_for(ran, 30) is threading.current_thread()
        with pytest.raises(RuntimeError, match="to_thread"):
            jobs.stop()
        assert await asyncio.to_thread(jobs.stop)

    asyncio.run(main())
    assert [run.outcome for run in jobs.runs()] == ["ok"]


def test_a_flood_from_many_threads_runs_each_job_once(store, wait_until):
    seen = []
    with qshm.Store(store, durability="memory") as jobs:
        jobs.handler(lambda run: seen.append(run.data["n"]), name="count")
        jobs.start()

        def produce(first):
            for n in range(first, 4000, 4):
                jobs.add(f"count/{n}", "count", data={"n": n})

        producers = [threading.Thread(target=produce, args=[first]) for first in range(4)]
        for thread in producers:
            thread.start()
        wait_until(lambda: len(seen) >= 4000)
    assert sorted(seen) == list(range(4000))

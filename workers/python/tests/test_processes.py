"""Forks, exits, deploys and `python -m qshm worker`, in real processes."""
import json
import pathlib
import signal

import pytest

TICK = """
    store = qshm.Store(source="app")

    @store.job(every="20ms", misfire="ignore")
    def tick(run):
        note("tick", run)
"""
SLOW = """
    store = qshm.Store()

    @store.job(every="1h", recover=True)
    async def slow(run):
        note("began", run)
        await asyncio.to_thread(wait_for, "finish")
        await asyncio.to_thread(note, "finished", run)
"""


@pytest.fixture
def more_ticks(ledger, wait_until):
    def wait(count=5, **fields):
        wanted = len(ledger("tick", **fields)) + count
        wait_until(lambda: len(ledger("tick", **fields)) >= wanted)

    return wait


def assert_each_time_once(ticks, interval=20):
    times = sorted(tick["at"] for tick in ticks)
    assert times == list(range(times[0], times[-1] + 1, interval))


def test_helpers_take_no_fires_and_their_parent_goes_on(write, python, ledger, more_ticks,
                                                        wait_until, qstat):
    parent = python(write("app.py", TICK, """
        import multiprocessing, subprocess

        def helper():
            store.add(f"from/{os.getpid()}", "elsewhere", delay="1h")
            note("helper")
            wait_for("end")

        store.start()
        wait_for("fork")
        subprocess.run(["true"], preexec_fn=os.setsid)
        multiprocessing.get_context("fork").Process(target=helper).start()
        if os.fork() == 0:
            helper()
            sys.exit()
        note("reaped", status=os.wait()[1] + os.wait()[1])
        wait_for("exit")
    """))
    more_ticks()
    ledger.open_gate("fork")
    wait_until(lambda: len(ledger("helper")) == 2)
    more_ticks()
    assert {worker["pid"] for worker in qstat.json("workers")} == {parent.pid}
    ledger.open_gate("end")
    assert wait_until(lambda: ledger("reaped"))[0]["status"] == 0
    more_ticks()
    assert {tick["pid"] for tick in ledger("tick")} == {parent.pid}
    assert {run["outcome"] for run in qstat.json("runs")} <= {"ok", "running"}
    assert len(qstat.json("jobs")) == 3


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_helper_that_imports_the_program_again_takes_no_fires(write, run_python, method):
    run_python(write("app.py", TICK, f"""
        import multiprocessing

        store.start()

        def threads():
            return [thread.name for thread in threading.enumerate()]

        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(1) as pool:
                assert pool.apply(threads) == ["MainThread"] and "qshm-watch" in threads()
    """))


@pytest.mark.parametrize("before, after", [("store.start(prefork=True)", "pass"),
                                           ("pass", "store.start()")])
def test_a_prefork_server_of_ones_own(write, python, ledger, more_ticks, wait_until, qstat,
                                      before, after):
    master = python(write("app.py", TICK, f"""
        {before}
        for _ in range(3):
            if os.fork() == 0:
                {after}
                wait_for("end")
                sys.exit()
        sys.exit(sum(os.wait()[1] for _ in range(3)))
    """))
    more_ticks()
    wait_until(lambda: len({worker["pid"] for worker in qstat.json("workers")}) == 3)
    more_ticks()
    ledger.open_gate("end")
    assert master.wait(30) == 0 and not ledger("tick", pid=master.pid)
    assert_each_time_once(ledger("tick"))


def test_the_child_of_a_handler_does_not_end_its_run(write, run_python):
    write("app.py", """
        store, done = qshm.Store(), threading.Event()

        @store.job(every="1h")
        def forking(run):
            if os.fork() == 0:
                sys.exit(7)
            print(os.waitstatus_to_exitcode(os.wait()[1]), next(store.runs()).outcome)
            done.set()

        def dawdle(frame, event, argument):  # so that the fork comes before start() has returned
            if event == "return" and frame.f_code is threading.Thread.start.__code__:
                done.wait(10)

        sys.setprofile(dawdle)
        store.start()
        done.wait()
        store.stop()
        print([run.outcome for run in store.runs()])
    """)
    assert run_python("app.py").stdout == "7 running\n['ok']\n"


def test_the_exit_stops_claiming_and_drains(write, python, ledger, wait_until, qstat):
    program = python(write("app.py", SLOW, """
        store.start()
        wait_for("exit")
    """))
    wait_until(lambda: ledger("began") and len(qstat.json("workers")) > 1)
    ledger.open_gate("exit")
    wait_until(lambda: len(qstat.json("workers")) == 1)
    ledger.open_gate("finish")
    assert (program.wait(30), program.output()) == (0, "")
    assert [run["outcome"] for run in qstat.json("runs")] == ["ok"]


def test_the_exit_does_not_wait_for_a_loop_that_has_stopped(write, run_python, jobs):
    run_python(write("app.py", """
        store, loop = qshm.Store(), asyncio.new_event_loop()

        @store.job(every="1h")
        async def stranded():
            loop.stop()
            await asyncio.sleep(3600)

        store.start(loop=loop)
        loop.run_forever()
    """))
    assert [(run.outcome, "loop stopped" in run.message) for run in jobs.runs()] == [
        ("failed", True)]


def test_a_failing_disk_is_logged_and_outlasted(write, run_python):
    write("app.py", """
        import queue, resource
        store, times, complaints = qshm.Store(), [], queue.Queue()
        logging.getLogger("qshm").addFilter(complaints.put)
        store.job("tick", every="10ms", misfire="ignore")(
            lambda run: times.append({"at": run.scheduled_ms}))

        def more_ticks():
            wanted = len(times) + 5
            while len(times) < wanted:
                time.sleep(0.01)

        store.start()
        more_ticks()
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        assert "keep trying" in complaints.get().getMessage()
        try:
            store.add("refused", "elsewhere")
            sys.exit("a change was acknowledged")
        except (qshm.UnavailableError, qshm.InDoubtError):
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        more_ticks()
        store.stop()
        assert {run.outcome for run in store.runs()} == {"ok"}
        print(json.dumps(times))
    """)
    assert_each_time_once(json.loads(run_python("app.py").stdout), interval=10)


def test_fires_go_on_while_the_program_lives_in_another_thread(write, python, ledger, more_ticks,
                                                               wait_until):
    program = python(write("app.py", TICK, """
        def serve():
            threading.main_thread().join()
            note("alone")
            wait_for("exit")

        store.start()
        threading.Thread(target=serve).start()
    """))
    wait_until(lambda: ledger("alone"))
    more_ticks()
    ledger.open_gate("exit")
    assert program.wait(30) == 0


def test_old_workers_leave_a_new_job_alone(write, python, ledger, more_ticks, wait_until, jobs):
    write("old.py", TICK)
    write("new.py", TICK, """
        @store.job(every="1h")
        def added(run):
            note("added", run)

        store.declare()
        wait_for("serve")
    """)
    old = python("-m", "qshm", "worker", "old")
    more_ticks()
    new = python("-m", "qshm", "worker", "new:store")
    wait_until(lambda: jobs.get("added"))
    more_ticks()
    assert [trigger.state for trigger in jobs.triggers("added")] == ["waiting"]
    assert not list(jobs.runs("added"))
    ledger.open_gate("serve")
    assert [note["pid"] for note in wait_until(lambda: ledger("added"))] == [new.pid]
    old.terminate()
    assert old.wait(30) == 0
    more_ticks(pid=new.pid)
    assert_each_time_once(ledger("tick"))


def test_a_damaged_segment_is_left_to_be_rebuilt_also_by_masters_and_helpers(
        write, python, ledger, more_ticks, qctl, qstat, wait_until):
    master = python(write("app.py", TICK, """
        store.start(prefork=True)
        store.get("tick")
        if os.fork() == 0:
            wait_for("fork")
            if os.fork() == 0:
                note("helper")
        wait_for("never")
    """))
    more_ticks()
    ledger.open_gate("fork")
    wait_until(lambda: ledger("helper"))
    first = qstat.json()["segment"]
    with pathlib.Path("/dev/shm", first.lstrip("/")).open("ab") as segment:
        segment.write(bytes(4096))
    qctl("add", "new", "--in", "1h", "--", "true")
    more_ticks()
    assert qstat.json()["segment"] != first and "attaching again" in master.output()
    assert_each_time_once(ledger("tick"))


def test_the_worker_command_drains_on_one_signal_and_exits_on_two(write, python, ledger,
                                                                  wait_until, jobs):
    write("app.py", SLOW)
    for attempt in (1, 2):
        worker = python("-m", "qshm", "worker", "app")
        wait_until(lambda: ledger("began", attempt=attempt))
        worker.terminate()
        wait_until(lambda: "stopping" in worker.output())
        if attempt == 1:
            worker.send_signal(signal.SIGINT)
            assert worker.wait(30) == -signal.SIGINT
    ledger.open_gate("finish")
    assert worker.wait(30) == 0
    assert [run.outcome for run in sorted(jobs.runs())] == ["crashed", "ok"]


def test_the_worker_command_takes_a_signal_that_arrives_twice_as_one(write, run_python, jobs):
    write("app.py", """
        import signal
        store = qshm.Store()

        @store.job(every="1h")
        def echo():
            for _ in range(2):
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(0.002)
            time.sleep(0.3)
    """)
    run_python("-m", "qshm", "worker", "app")
    assert [run.outcome for run in jobs.runs()] == ["ok"]


@pytest.mark.parametrize("target, words", [("missing.module", "no module 'missing.module'"),
                                           ("json", "no qshm.Store"), ("app:other", "app:other")])
def test_the_worker_command_names_what_it_cannot_find(write, run_python, target, words):
    write("app.py", TICK)
    complaint = run_python("-m", "qshm", "worker", target, status=1).stderr
    assert words in complaint and "hint: " in complaint and "Traceback" not in complaint


def test_a_store_that_is_not_private_is_refused(store, run_python):
    store.mkdir()
    store.chmod(0o777)
    complaint = run_python("-c", "import qshm; qshm.Store()", status=1).stderr
    assert str(store) in complaint and "hint: " in complaint

"""One schedule for all the workers of a real gunicorn on loopback."""
import http.client
import os
import pwd
import re
import shutil
import signal

import pytest

import qshm

INTERVAL = 100
APP = f"""
    store = qshm.Store()

    @store.job(every="{INTERVAL}ms", misfire="ignore", recover=True)
    def tick(run):
        note("tick", run, uid=os.geteuid())

    @store.handler(recover=True)
    def slow(run):
        note("began", run)
        wait_for(run.data["gate"])
        note("finished", run)

    def application(environ, respond):
        gate = environ["PATH_INFO"].strip("/")
        store.add(gate, slow, data={{"gate": gate}})
        respond("204 No Content", [])
        return []
"""
START = "store.start()\n"


class Server:
    def __init__(self, python, qstat, ledger, wait_until):
        self.python, self.qstat, self.ledger, self.wait_until = python, qstat, ledger, wait_until

    def start(self, *arguments, **options):
        self.master = self.python(*arguments, **options)
        self.port = self.wait_until(
            lambda: re.findall(r"Listening at: http://127.0.0.1:(\d+)", self.master.output()))[0]
        self.more_ticks()

    def serve(self, *arguments, workers=4, **options):
        self.start("-m", "gunicorn", "--bind", "127.0.0.1:0", "--workers", workers, *arguments,
                   "app", **options)

    def begin_slow_run(self, key):
        """Returns the pid that runs it."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        connection.request("POST", f"/{key}")
        assert connection.getresponse().status == 204
        connection.close()
        return self.wait_until(lambda: self.ledger("began", job=f"DEFAULT/{key}"))[0]["pid"]

    def pids(self):
        return {worker["pid"] for worker in self.qstat.json("workers")}

    def wait_for_pids(self, count, without=()):
        def settled():
            pids = self.pids()
            return len(pids) == count and not pids & {self.master.pid, *without} and pids

        return self.wait_until(settled)

    def more_ticks(self):
        wanted = len(self.ledger("tick")) + 3
        self.wait_until(lambda: len(self.ledger("tick")) >= wanted)

    def outcomes(self, key):
        runs = [run for run in self.qstat.json("runs") if run["job"] == f"DEFAULT/{key}"]
        return [run["outcome"] for run in sorted(runs, key=lambda run: run["started_ms"])]

    def stop(self):
        self.master.terminate()
        assert self.master.wait(30) == 0 and "Traceback" not in self.master.output()

    def assert_each_time_started_once(self):
        """A second attempt is right only after a crash on record."""
        ticks = self.ledger("tick")
        runs = [run for run in self.qstat.json("runs") if run["job"] == "DEFAULT/tick"]
        crashed = {run["scheduled_ms"] for run in runs if run["outcome"] == "crashed"}
        times = sorted({tick["at"] for tick in ticks})
        assert times == list(range(times[0], times[-1] + 1, INTERVAL))
        assert len({(tick["at"], tick["attempt"]) for tick in ticks}) == len(ticks)
        assert {tick["at"] for tick in ticks if tick["attempt"] > 1} == crashed
        assert sorted(run["scheduled_ms"] for run in runs if run["outcome"] == "ok") == times


@pytest.fixture
def server(python, qstat, ledger, wait_until):
    return Server(python, qstat, ledger, wait_until)


@pytest.mark.parametrize("options", [[], ["--preload"], ["--preload", "--worker-class", "gevent"]],
                         ids=["plain", "preload", "gevent"])
def test_four_workers_through_sigkill_and_reload(server, write, ledger, wait_until, qstat, qctl,
                                                 options):
    write("app.py", APP, START)
    server.serve(*options)
    server.wait_for_pids(4)
    assert [job["key"] for job in qstat.json("jobs")] == ["DEFAULT/tick"]

    victim = server.begin_slow_run("killed")
    os.kill(victim, signal.SIGKILL)
    wait_until(lambda: ledger("began", job="DEFAULT/killed", cause="recovery", attempt=2))
    assert len({note["at"] for note in ledger("began")}) == 1
    ledger.open_gate("killed")
    old = server.wait_for_pids(4, without=[victim])

    drainer = server.begin_slow_run("reloaded")
    server.master.send_signal(signal.SIGHUP)
    server.wait_for_pids(5, without=old - {drainer})
    server.more_ticks()
    ledger.open_gate("reloaded")
    server.wait_for_pids(4, without=old)
    server.more_ticks()
    server.stop()

    server.assert_each_time_started_once()
    assert not ledger("tick", pid=server.master.pid)
    assert server.outcomes("killed") == ["crashed", "ok"]
    assert server.outcomes("reloaded") == ["ok"] and ledger("finished", pid=drainer)
    assert not qstat.json("workers")
    qctl("check")


def test_a_reload_deploys_changed_new_and_removed_jobs(server, write, ledger, wait_until, qstat):
    def job(name, version):
        return f"""
            @store.job(every="50ms", misfire="ignore", data={{"version": {version}}})
            def {name}(run):
                note("{name}", run, **run.data)
        """

    write("app.py", APP, job("changed", 1), job("removed", 1), START)
    server.serve(workers=2)
    old = server.wait_for_pids(2)
    write("app.py", APP, job("changed", 2), job("added", 2), "store.start(prune=True)")
    server.master.send_signal(signal.SIGHUP)
    server.wait_for_pids(2, without=old)
    wait_until(lambda: ledger("added") and ledger("changed", version=2))
    server.stop()
    server.assert_each_time_started_once()
    times = sorted(note["at"] for note in ledger("changed"))
    assert times == list(range(times[0], times[-1] + 1, 50))
    assert {job["key"].split("/")[1] for job in qstat.json("jobs")} == {"tick", "changed", "added"}
    assert not {note["pid"] for note in ledger("added")} & old


def test_a_graceful_stop_drains(server, write, ledger, wait_until, qstat):
    write("app.py", APP, START)
    server.serve("--preload", "--threads", 2, workers=1)
    server.begin_slow_run("drained")
    server.more_ticks()
    server.master.terminate()
    wait_until(lambda: len(qstat.json("workers")) == 1)
    ledger.open_gate("drained")
    assert server.master.wait(30) == 0 and server.outcomes("drained") == ["ok"]


def test_a_run_that_outlasts_the_graceful_timeout_is_recovered(server, write, ledger, wait_until):
    write("app.py", APP, START)
    server.serve("--graceful-timeout", 1, workers=1)
    server.begin_slow_run("cut")
    server.master.send_signal(signal.SIGHUP)
    wait_until(lambda: ledger("began", cause="recovery"))
    ledger.open_gate("cut")
    server.stop()
    assert server.outcomes("cut") == ["crashed", "ok"]


def test_a_program_that_starts_the_store_and_then_gunicorn_hands_over(server, write):
    server.start(write("app.py", APP, START, """
        from gunicorn.app.base import BaseApplication

        class Application(BaseApplication):
            def load_config(self):
                self.cfg.set("bind", "127.0.0.1:0")
                self.cfg.set("workers", 2)

            def load(self):
                return application

        Application().run()
    """))
    server.wait_for_pids(2)
    server.more_ticks()
    server.stop()
    server.assert_each_time_started_once()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
def test_under_another_user_the_store_and_every_run_are_theirs(server, write, ledger, scratch):
    user, home = pwd.getpwnam("nobody"), scratch / "home"
    home.mkdir()
    os.chown(home, user.pw_uid, user.pw_gid)
    shutil.copytree(os.path.dirname(qshm.__file__), scratch / "qshm")  # where they can read it
    write("app.py", APP, START)
    server.serve("--preload", "--user", user.pw_uid, "--group", user.pw_gid, workers=2,
                 env={"QSHM_STORE": str(home / "store")})
    server.stop()
    assert {tick["uid"] for tick in ledger("tick")} == {user.pw_uid}
    assert {path.stat().st_uid for path in home.rglob("*")} == {user.pw_uid}

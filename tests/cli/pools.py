"""What the tests of qpool share: jobs that report through files, and a look at processes."""
import contextlib
import os
import pathlib
import re
import signal

import pytest

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def state(pid):
    """The letter that ps shows, or None if there is no such process."""
    try:
        return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return None


def alive(pid):
    return state(pid) not in (None, "Z", "X")


class Site:
    """A store whose jobs run in the scratch directory."""

    def __init__(self, scratch, qctl, qstat, spawn, wait_until):
        self.dir, self.qctl, self.qstat = scratch, qctl, qstat
        self.spawn, self.wait = spawn, wait_until
        self.watched = []

    def add(self, name, script, *options, every="1h"):
        """A shell script that is due now."""
        self.qctl("add", name, "--every", every, *options, "--", "sh", "-c", script, cwd=self.dir)

    def pool(self, *options, **popen):
        pool = self.spawn("qpool", "--workers", "2", *options, **popen)
        self.wait(lambda: "ready: " in pool.output() or pool.poll() is not None)
        return pool

    def runs(self, job):
        """Oldest first."""
        runs = [run for run in self.qstat.json("runs")
                if run["job"] == f"DEFAULT/{job}" and run["outcome"] != "skipped"]
        return sorted(runs, key=lambda run: run["run_id"])

    def ended(self, job, count=1):
        """Waits until so many runs have ended, and returns them."""
        def enough():
            runs = [run for run in self.runs(job) if run["outcome"] != "running"]
            return runs[:count] if len(runs) >= count else None
        return self.wait(enough)

    def lines(self, name, count=1):
        """Waits until a job has written so many lines to a file."""
        def enough():
            path = self.dir / name
            lines = path.read_text().split("\n")[:-1] if path.exists() else []
            return lines if len(lines) >= count else None
        return self.wait(enough)

    def pids(self, name, count=1):
        """The same for process ids. Those processes do not outlive the test."""
        pids = [int(line) for line in self.lines(name, count)]
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                self.watched.append(os.pidfd_open(pid))
        return pids

    def output(self, job):
        """What was kept of its latest run's output."""
        return re.sub(r"^--- run .*\n", "", self.qstat("logs", job).stdout)

    def workers(self):
        return [worker["pid"] for worker in self.qstat.json("workers")]


@pytest.fixture(name="site")
def site_fixture(scratch, qctl, qstat, spawn, wait_until):
    site = Site(scratch, qctl, qstat, spawn, wait_until)
    yield site
    for pidfd in site.watched:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(pidfd, signal.SIGKILL)
        os.close(pidfd)

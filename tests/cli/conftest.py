"""Fixtures for the tests of qctl, qpool and qstat. Every test has a store of its own.

    def test_tick(qctl, qstat, spawn, wait_until):
        qctl("add", "tick", "--every", "1s", "--", "true")    # fails the test unless it exits 0
        assert "no job" in qctl("rm", "tock", status=1).stderr
        pool = spawn("qpool", "--workers", "2")
        wait_until(lambda: qstat.json("runs"))
"""
import contextlib
import json
import os
import pathlib
import shutil
import signal
import subprocess
import tempfile
import time

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("QSHM_BUILD", "build")).resolve()
DEADLINE = 30


def command_line(program, arguments):
    """The project's programs go by their bare names, which never mean an installed copy."""
    ours = str(program).startswith(("qctl", "qpool", "qstat", "qshm-"))
    words = [BUILD / "bin" / program if ours else program, *arguments]
    return [word if isinstance(word, bytes) else str(word) for word in words]


class Program:
    """Runs a program to its end. `status=None` accepts any; `env` adds to the environment."""

    def __init__(self, program, env):
        self.program, self.env = program, env

    def __call__(self, *arguments, status=0, env=None, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("timeout", DEADLINE)
        done = subprocess.run(command_line(self.program, arguments), capture_output=True,
                              encoding="utf-8", errors="surrogateescape",
                              env={**self.env, **(env or {})}, **options)
        assert status in (None, done.returncode), f"{done.args}:\n{done.stdout}{done.stderr}"
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


def remove_store(directory):
    """Works on a store in any state, which `qctl destroy` may rightly refuse."""
    with contextlib.suppress(OSError):
        name = (directory / "segment").read_text().strip().lstrip("/")
        pathlib.Path("/dev/shm", name).unlink()


@pytest.fixture
def scratch():
    """A directory that, unlike tmp_path, other users can enter. Stores in it are destroyed."""
    path = pathlib.Path(tempfile.mkdtemp(prefix="qshm-test-")).resolve()
    path.chmod(0o755)
    yield path
    for name_file in path.rglob("segment"):
        remove_store(name_file.parent)
    shutil.rmtree(path)


@pytest.fixture
def store(scratch):
    """The directory of the test's store, which does not exist yet."""
    return scratch / "store"


@pytest.fixture
def env(store):
    """The environment of every program that the test starts."""
    return {**os.environ, "QSHM_STORE": str(store), "TZ": "UTC", "LC_ALL": "C.UTF-8"}


@pytest.fixture
def bin_dir():
    return BUILD / "bin"


@pytest.fixture
def qctl(env):
    return Program("qctl", env)


@pytest.fixture
def qstat(env):
    return Program("qstat", env)


@pytest.fixture
def qpool(env):
    """For a qpool that exits by itself; `spawn` starts one that stays."""
    return Program("qpool", env)


@pytest.fixture
def spawn(env, scratch):
    """Starts a program in a session of its own, and returns its Popen, whose `output()` is what it
    has written to both streams. Its process group is ended and reaped after the test."""
    started = []
    base_env = env

    def start(program, *arguments, env=None, **options):
        log = scratch / f"spawned-{len(started)}.log"
        with log.open("wb") as output:
            defaults = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output,
                        "start_new_session": True}
            process = subprocess.Popen(command_line(program, arguments),
                                       env={**base_env, **(env or {})}, **{**defaults, **options})
        process.output = lambda: log.read_text(errors="surrogateescape")
        started.append(process)
        return process

    yield start
    for process in reversed(started):
        # A pool drains on the first SIGTERM and cancels its runs on the second.
        for patience in (0.1, 0.2, 10):
            process.send_signal(signal.SIGCONT)
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(patience)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(process.args, process.output(), sep="\n")


@pytest.fixture
def wait_until():
    """Polls until `condition()` is true, and returns what it gave."""

    def wait(condition, timeout=DEADLINE):
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
            time.sleep(0.02)
        return value

    return wait


@pytest.fixture
def stage(spawn, wait_until):
    """Plays a scene of stage.c to its end, or until it stays, and returns the process."""

    def play(*scene, ago=None):
        process = spawn("qshm-stage", *scene, env=ago and {"STAGE_AGO": ago})
        wait_until(lambda: process.poll() is not None or "ready" in process.output())
        assert not process.returncode, process.output()
        return process

    return play

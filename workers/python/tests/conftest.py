"""The fixtures of tests/cli, and those for Python programs that keep a ledger of their runs."""
import json
import os
import pathlib
import runpy
import sys
import textwrap
import time

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[3]
CLI = runpy.run_path(str(ROOT / "tests/cli/conftest.py"))
scratch, store, qctl, qstat, spawn, wait_until = (
    CLI[name] for name in ("scratch", "store", "qctl", "qstat", "spawn", "wait_until"))
PACKAGE = CLI["BUILD"] / "python"
sys.path.insert(0, str(PACKAGE))

PRELUDE = """\
import asyncio, json, logging, os, sys, threading, time
import qshm

def note(what, run=None, **more):
    if run:
        more.update(job=run.job, at=run.scheduled_ms, attempt=run.attempt, cause=run.cause)
    with open(os.environ["LEDGER"], "a") as ledger:
        ledger.write(json.dumps({"what": what, "pid": os.getpid(), **more}) + "\\n")

def wait_for(gate):
    while not os.path.exists(os.environ["LEDGER"] + "." + gate):
        time.sleep(0.01)

"""


class Ledger:
    """What programs have noted, and gates at which they wait for the test."""

    def __init__(self, path):
        self.path = path
        path.touch()
        path.chmod(0o666)

    def __call__(self, what, **fields):
        notes = map(json.loads, self.path.read_text().split("\n")[:-1])
        return [note for note in notes if {"what": what, **fields}.items() <= note.items()]

    def open_gate(self, gate):
        pathlib.Path(f"{self.path}.{gate}").touch()


@pytest.fixture
def ledger(scratch):
    return Ledger(scratch / "ledger")


@pytest.fixture
def env(store, ledger):
    return {**os.environ, "QSHM_STORE": str(store), "TZ": "UTC", "LC_ALL": "C.UTF-8",
            "LEDGER": str(ledger.path), "PYTHONPATH": str(PACKAGE), "PYTHONDONTWRITEBYTECODE": "1"}


@pytest.fixture
def write(scratch):
    """Writes a module that has qshm, note() and wait_for() at hand."""

    def write_module(name, *parts):
        path = scratch / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(PRELUDE + "".join(map(textwrap.dedent, parts)))
        return path

    return write_module


@pytest.fixture
def python(spawn, scratch):
    return lambda *arguments, **options: spawn(sys.executable, *arguments, cwd=scratch, **options)


@pytest.fixture
def run_python(env, scratch):
    program = CLI["Program"](sys.executable, env)
    return lambda *arguments, **options: program(*arguments, cwd=scratch, **options)


@pytest.fixture
def jobs(store):
    """A Store in this process."""
    import qshm

    opened = qshm.Store(store, source="test")
    yield opened
    assert opened.stop(timeout=30)
    opened.close()


@pytest.fixture
def ended(jobs, wait_until):
    """Waits for so many finished runs of a job, and returns them, oldest first."""

    def wait(key, count=1):
        def finished():
            runs = [run for run in jobs.runs(key) if run.outcome not in ("running", "skipped")]
            return len(runs) >= count and sorted(runs)

        return wait_until(finished)

    return wait


@pytest.fixture
def local_zone():
    """Sets this process's zone for the test."""
    with pytest.MonkeyPatch.context() as patch:
        yield lambda name: (patch.setenv("TZ", name), time.tzset())
    time.tzset()

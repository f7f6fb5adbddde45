"""The demonstration and the benchmark, which are what people try first."""
import pathlib
import re
import subprocess
import time

import pytest


@pytest.fixture
def temporary(tmp_path):
    """A TMPDIR that must be empty again afterwards."""
    path = tmp_path / "temporary"
    path.mkdir()
    yield path
    wait_until(lambda: not list(path.iterdir()))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_demo_shows_a_recovery(root, build, run, temporary):
    shown = run(root / "tools/demo", build / "bin", env={"TMPDIR": str(temporary)})
    assert re.search(r"backup.*crashed", shown.partition("kill -9")[2])


@pytest.mark.parametrize("shape", ["spread", "aligned", "cron"])
def test_fires_ends_with_its_rate(shape, build, run, temporary):
    said = run(build / "bin/qshm-bench", "fires", "--triggers", 100, "--processes", 2, "--shape",
               shape, "--durability", "memory", "--seconds", 0.1, env={"TMPDIR": str(temporary)})
    assert re.fullmatch(r"fires_per_s=\d+", said.splitlines()[-1])


def test_a_killed_benchmark_leaves_no_store(build, run, temporary):
    if run("stat", "-f", "-c%T", temporary).strip() == "tmpfs":
        pytest.skip("the benchmark would not use this directory")
    with subprocess.Popen([build / "bin/qshm-bench", "fires", "--seconds", "60"],
                          stdout=subprocess.PIPE, env={"TMPDIR": str(temporary)}) as bench:
        bench.stdout.readline()  # the store is loaded
        names = [path.read_text().strip() for path in temporary.glob("*/store/segment")]
        segments = [pathlib.Path("/dev/shm", name.lstrip("/")) for name in names]
        existed = [segment.exists() for segment in segments]
        bench.kill()
    assert existed == [True]
    wait_until(lambda: not segments[0].exists())

"""qpool as a service: options, signals, crontabs, systemd and containers; and the C examples."""
import os
import pathlib
import re
import signal
import socket
import subprocess
import time

import pytest

from pools import site_fixture  # noqa: F401

HOLD = "echo $$ >>held; until [ -e go ]; do sleep 0.05; done"
SOURCES = pathlib.Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("arguments, words", [
    (["--workers", "0"], '"0"'),
    (["--workers", "4x"], '"4x"'),
    (["--workers", "5", "--max-workers", "2"], "--max-workers 2"),
    (["--wokers", "2"], "--workers"),
    (["--kill-after", "5"], "unit"),
    (["--log-size", "100"], "unit"),
    (["--log-format", "xml"], "text or json"),
    (["jobs.crontab"], "--crontab"),
])
def test_misuse_is_named_and_creates_no_store(qpool, store, arguments, words):
    assert words in qpool(*arguments, status=2).stderr
    assert not store.exists()


@pytest.mark.parametrize("file", ["docs/qpool.md", "docs/man/qpool.1", "workers/qpool/qpool.bash"])
def test_every_option_is_documented_and_completed(qpool, file):
    options = set(re.findall(r"--[a-z-]+", qpool("--help").stdout)) - {"--help", "--version"}
    assert options <= set(re.findall(r"--[a-z-]+", (SOURCES / file).read_text().replace("\\", "")))


def test_long_jobs_do_not_delay_others_by_default(site):
    for number in range(7):
        site.add(f"long{number}", HOLD)
    site.pool("--shrink-after", "100ms")
    site.lines("held", 7)
    (site.dir / "go").touch()
    site.wait(lambda: len(site.workers()) == 2)


def test_b13_a_pool_takes_only_its_own_queues(site):
    for queue in "big", "commands", "a", "b":
        site.add(queue, "true", "--queue", queue)
    site.pool("--queue", "a", "--queue", "b")
    site.ended("a"), site.ended("b")
    assert not site.runs("big") and not site.runs("commands")


def test_sigterm_drains(site):
    site.add("job", HOLD)
    pool = site.pool()
    site.lines("held")
    os.killpg(pool.pid, signal.SIGTERM)
    site.wait(lambda: len(site.workers()) == 1)
    site.add("late", "true")
    (site.dir / "go").touch()
    assert pool.wait() == 0
    assert [run["outcome"] for run in site.qstat.json("runs")] == ["ok"]
    assert not site.workers()


def test_a_second_sigterm_cancels_even_the_run_of_a_removed_job(site):
    site.add("job", "trap '' TERM; " + HOLD)
    pool = site.pool("--kill-after", "100ms")
    site.lines("held")
    site.qctl("rm", "job")
    pool.terminate()
    site.wait(lambda: "stopping" in pool.output())
    time.sleep(0.1)
    pool.terminate()
    assert pool.wait() == 0
    assert site.runs("job")[0]["outcome"] == "cancelled"


def test_a_crontab_is_reloaded_on_sighup_unless_it_is_bad(site, qpool, store):
    def jobs():
        return [job["key"].split("/")[1] for job in site.qstat.json("jobs")]
    crontab = site.dir / "crontab"
    crontab.write_text("61 * * * * true\n")
    assert "61" in qpool("--crontab", crontab, status=1).stderr
    assert not store.exists()
    crontab.write_text("# qshm: name=old\n@yearly true\n")
    pool = site.pool("--crontab", crontab)
    assert jobs() == ["old"]
    crontab.write_text("# qshm: name=new\n@reboot true\n61 * * * * true\n")
    pool.send_signal(signal.SIGHUP)
    site.wait(lambda: "keeping the old schedule" in pool.output())
    assert jobs() == ["old"]
    crontab.write_text("# qshm: name=new\n@yearly true\n")
    pool.send_signal(signal.SIGHUP)
    site.wait(lambda: jobs() == ["new"])


def test_a_crontab_from_a_pipe_is_not_taken_for_empty_on_sighup(site):
    pool = site.spawn("qpool", "--crontab", "/dev/stdin", stdin=subprocess.PIPE)
    with pool.stdin:
        pool.stdin.write(b"@yearly true\n")
    site.wait(lambda: "ready: " in pool.output())
    pool.send_signal(signal.SIGHUP)
    site.wait(lambda: "keeping the old schedule" in pool.output())
    assert len(site.qstat.json("jobs")) == 1


def test_a_pool_goes_on_when_its_segment_is_unlinked(site):
    site.add("long", HOLD)
    site.pool()
    site.lines("held")
    pathlib.Path("/dev/shm", site.qstat.json()["segment"].lstrip("/")).unlink()
    (site.dir / "go").touch()
    site.add("later", "true")
    assert site.ended("later")[0]["outcome"] == "ok"
    assert [run["outcome"] for run in site.ended("long")] == ["ok"]


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_hears_when_the_pool_is_ready_reloading_and_stopping(site, abstract):
    path = str(site.dir / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" + path if abstract else path)
        manager.settimeout(30)
        site.add("job", "echo ${NOTIFY_SOCKET-unset} >seen")
        pool = site.spawn("qpool", env={"NOTIFY_SOCKET": "@" + path if abstract else path})
        assert manager.recv(99) == b"READY=1"
        assert len(site.workers()) >= 4
        assert site.lines("seen") == ["unset"]
        pool.send_signal(signal.SIGHUP)
        assert [manager.recv(99), manager.recv(99)] == [b"RELOADING=1", b"READY=1"]
        pool.terminate()
        assert manager.recv(99) == b"STOPPING=1"


def test_it_is_pid_1_on_a_read_only_root(site, bin_dir):
    unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    unshare += ["--map-root-user"] if os.geteuid() else []
    prepare = "mount -t tmpfs -o size=64m shm /dev/shm && mount -o remount,bind,ro /"
    if subprocess.run([*unshare, "sh", "-c", prepare], capture_output=True).returncode:
        pytest.skip("needs PID and mount namespaces")
    (site.dir / "crontab").write_text(
        "HOME=/\n@reboot (sleep 0.1 & echo $! >/dev/shm/orphan); test -w / || echo read-only;"
        " while [ -e /proc/$(cat /dev/shm/orphan) ]; do sleep 0.05; done; echo reaped;"
        " kill -TERM 1; sleep 0.2; echo drained\n")
    container = site.spawn(*unshare, "sh", "-c", f'{prepare} && exec "$@"', "sh", bin_dir / "qpool",
                           "--store", "/dev/shm/jobs", "--crontab", "/dev/stdin",
                           stdin=(site.dir / "crontab").open())
    assert container.wait(30) == 0
    assert "ready: pid 1 " in container.output()
    assert re.findall(r"run 1 \| (.*)", container.output()) == ["read-only", "reaped", "drained"]


def test_the_pool_example_greets(site, bin_dir):
    example = site.spawn(str(bin_dir / "../examples/pool"))
    site.wait(lambda: "hello from run 1\n" in example.output())
    example.send_signal(signal.SIGINT)
    assert example.wait() == 0


def test_the_epoll_example_takes_five_fires(site, bin_dir):
    example = site.spawn(str(bin_dir / "../examples/epoll"))
    assert example.wait(30) == 0
    assert re.findall(r"tick (\d)", example.output()) == list("12345")

"""logs, events and top: the commands that stay."""
import json
import os
import pty
import subprocess

import pytest

from qstat_support import HOSTILE, YEARLY, assert_tame, segment_of


@pytest.fixture
def add(qctl):
    return lambda job, script: qctl("add", job, "--cron", YEARLY, "--", "sh", "-c", script)


def test_logs_are_oldest_first_and_tell_of_silent_failures(qctl, qstat, spawn, add):
    add("job", '[ $QSHM_RUN_ID = 2 ] && exit 3; printf "out $QSHM_RUN_ID"')
    assert "no run" in qstat("logs", "job").stderr
    spawn("qpool", "--workers", "1")
    for _ in range(3):
        qctl("run", "job", "--wait", status=None)
    lines = qstat("logs", "job").stdout.splitlines()
    assert [line[:9] for line in lines] == ["--- run 1", "out 1", "--- run 2", "--- run 3", "out 3"]
    assert "failed" in lines[2] and "3" in lines[2].split("failed")[1]
    assert qstat("logs", "job", "--raw", "-n", 1).stdout == "out 3"
    assert qstat("logs", "job", "--raw", "--run", 1, "--follow").stdout == "out 1"
    assert "no run 9" in qstat("logs", "job", "--run", 9, status=1).stderr


def test_output_is_tamed_and_characters_survive_a_split(qctl, qstat, spawn, add, scratch):
    output = HOSTILE.encode() + b"\xff" + "€".encode() * 50000 + b"\xe2"
    (scratch / "output").write_bytes(output)
    add("job", f"cat {scratch}/output")
    spawn("qpool", "--workers", "1")
    qctl("run", "job", "--wait")
    text = qstat("logs", "job").stdout
    assert_tame(text)
    assert text.endswith("\\xff" + "€" * 50000 + "\\xe2\n")
    raw = spawn("qstat", "logs", "job", "--raw", stdout=subprocess.PIPE)
    assert raw.communicate()[0] == output


def test_following_logs_shows_each_byte_once_as_it_comes(qctl, spawn, add, scratch, wait_until):
    add("job", f"echo start $QSHM_RUN_ID; until [ -e {scratch}/go ]; do sleep .02; done; echo end")
    spawn("qpool", "--workers", "1")
    qctl("run", "job")
    follower = spawn("qstat", "logs", "job", "-f", "--raw")
    wait_until(lambda: follower.output() == "start 1\n")
    (scratch / "go").touch()
    qctl("run", "job", "--wait")
    wait_until(lambda: follower.output() == "start 1\nend\nstart 2\nend\n")


def test_events_are_filtered_and_limited(qctl, qstat, add):
    add("a", "true")
    add("b", "true")
    for verb in ["pause", "resume", "pause", "rm"]:
        qctl(verb, "a")
    events = qstat.json("events")
    assert [event["sequence"] for event in events] == list(range(1, len(events) + 1))
    assert {event["uid"] for event in events} == {os.getuid()}
    assert qstat.json("events", "-n", 3) == events[-3:]
    assert qstat.json("events", "--after", 2) == events[2:]
    assert {event["kind"] for event in qstat.json("events", "b")} == {"scheduled"}
    pauses = [event for event in events if event["kind"] == "paused"]
    assert qstat.json("events", "a", "--kind", "paused", "-n", 1) == pauses[-1:]
    assert len(qstat("events").stdout.splitlines()) == 1 + len(events)


def test_a_follower_outlives_the_segment_and_the_store(qctl, qstat, spawn, add, wait_until):
    add("first", "true")
    follower = spawn("qstat", "events", "--follow", "--json", stderr=subprocess.DEVNULL)
    wait_until(lambda: "first" in follower.output())
    for job, upheaval in [("resized", lambda: qctl("resize", "--jobs", 5000)),
                          ("rebooted", lambda: segment_of(qstat).unlink()),
                          ("anew", lambda: qctl("destroy", "--yes"))]:
        upheaval()
        add(job, "true")
        wait_until(lambda: job in follower.output())
    events = [json.loads(line) for line in follower.output().splitlines()]
    assert [event["job"] for event in events if event["subject"] == "job"] == [
        "DEFAULT/first", "DEFAULT/resized", "DEFAULT/rebooted", "DEFAULT/anew"]


def test_a_slow_follower_is_told_what_it_missed(qstat, stage, wait_until):
    stage("fill", 1)
    churn = stage("churn", "g0/job-0")
    wait_until(lambda: qstat.json()["last_event"] > 100000)
    churn.kill()
    churn.wait()
    done = qstat("events", "--after", 1, "--json")
    first = json.loads(done.stdout.splitlines()[1].rstrip(","))
    assert first["missed"] == first["sequence"] - 2 > 0
    assert f"missed {first['missed']} events" in done.stderr


@pytest.mark.parametrize("extra, coloured", [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_is_for_terminals(qstat, spawn, add, extra, coloured):
    add("job", "true")
    assert "\x1b" not in qstat("jobs", env={"TERM": "xterm"}).stdout
    master, slave = pty.openpty()
    terminal = {"TERM": "xterm", "NO_COLOR": "", **extra}
    assert spawn("qstat", "jobs", stdout=slave, env=terminal).wait(30) == 0
    assert (b"\x1b[" in os.read(master, 4096)) == coloured
    os.close(master)
    os.close(slave)


@pytest.fixture
def tmux(env, scratch):
    def call(*words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", scratch / "tmux", *map(str, words)]
        return subprocess.check_output(command, env={**env, "SHELL": "/bin/sh"}, encoding="utf-8")

    yield call
    call("kill-server")


@pytest.mark.parametrize("locale, fire", [("C.UTF-8", "●"), ("C", "#")])
def test_top_in_a_terminal(qctl, qstat, stage, tmux, bin_dir, wait_until, locale, fire):
    stage("add", "slow", YEARLY)
    qctl("run", "slow")
    worker = stage("hold")
    qctl("add", "tick", "--every", "10s", "--", "true")
    assert "terminal" in qstat("top", status=2).stderr
    tmux("new-session", "-d", "-x", 100, "-y", 40,
         f"LC_ALL={locale} {bin_dir}/qstat top --interval 50ms; echo status $?; read line")

    def shows(*words):
        def screen_with_words():
            screen = tmux("capture-pane", "-p")
            return all(word in screen for word in words) and screen

        return wait_until(screen_with_words)

    screen = shows("Fire rate", "lateness", "Coming fires", "Latest runs", "q quit")
    assert any(line.count(str(worker.pid)) == 2 and "slow" in line for line in screen.split("\n"))
    [track] = [line for line in screen.split("\n") if line.startswith("tick") and fire in line]
    assert track.count(fire) in (6, 7)
    tmux("send-keys", "-")
    shows("10m")
    for columns, lines in [(20, 5), (3, 2), (80, 24)]:
        tmux("resize-window", "-x", columns, "-y", lines)
        shows("q q")
    worker.kill()
    worker.wait()
    qctl("destroy", "--yes")
    shows("Waiting for the store")
    qctl("add", "reborn", "--every", "10s", "--", "true")
    shows("reborn")
    tmux("send-keys", "q")
    shows("status 0")

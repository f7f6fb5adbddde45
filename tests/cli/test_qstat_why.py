"""show, health and metrics: did it run, and what keeps it from running?"""
import datetime
import os
import re
import resource
import shutil
import signal
import subprocess
import time

import pytest

from qstat_support import YEARLY, cells, problems, reasons, segment_of, stop

EACH_SECOND = "* * * * * ?"


def daily(hours_ago):
    """A cron expression that matched so long ago, and when that was."""
    then = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(hours=hours_ago)
    return f"{then.minute} {then.hour} * * *", then.strftime("%F %H:%M:00 UTC")


def test_b30_one_command_tells_of_last_nights_run(qstat, stage):
    cron, when = daily(hours_ago=8)
    stage("add", "backup", cron, ago="9h")
    worker = stage("end", "ok", "noop", "", ago="7h")
    [row] = cells(qstat("show", "backup").stdout.split("\n\n")[-1])
    assert (row["SCHEDULED"], row["WORKER"], row["OUTCOME"]) == (when, str(worker.pid), "ok")
    assert row["STARTED"] != "-" and row["TOOK"].endswith("s")
    assert len(qstat.json("runs", "--since", "8h")) == 1
    assert qstat.json("runs", "--since", "6h ago") == []


def test_b31_failures_are_counted_since_the_last_success(qctl, qstat, stage):
    stage("add", "sync", YEARLY)
    for outcome in ["failed", "ok", "failed", "timeout", "failed"]:
        qctl("run", "sync")
        stage("end", outcome, "noop", "Traceback:\n  line 7\nKeyError: 'x'\n")
    [job], [success] = qstat.json("jobs", "--failing"), qstat.json("runs", "--outcome", "ok")
    assert (job["failures"], job["last_success_ms"]) == (3, success["ended_ms"])
    assert "3 times in a row" in problems(qstat)["failing"]
    assert "    Traceback:\n      line 7\n    KeyError: 'x'\n" in qstat("show", "sync").stdout
    assert cells(qstat("runs").stdout)[0]["NOTE"].endswith("KeyError: 'x'")
    assert 'qshm_job_consecutive_failures{key="DEFAULT/sync"} 3\n' in qstat("metrics").stdout


def test_b11_an_error_is_shown_with_its_reason_and_remedy(qctl, qstat, stage):
    stage("add", "job", EACH_SECOND, ago="1s")
    stage("end", "ok", "set_trigger_error", "no such table")
    [trigger] = qstat.json("triggers")
    assert trigger["state"] == qstat.json("jobs")[0]["state"] == "error"
    assert trigger["reason"].endswith("; run 1 said: no such table")
    for words in [[], ["triggers"], ["show", "job"], ["health"]]:
        assert trigger["reason"] in qstat(*words, status=None).stdout
    qctl(*re.search("qctl (reset .*)", qstat("show", "job").stdout)[1].split())
    assert "error" not in problems(qstat)


def test_b13_a_queue_without_workers(qctl, qstat, spawn, wait_until):
    qctl("add", "heavy", "--cron", YEARLY, "--queue", "big", "--", "true")
    spawn("qpool", "--workers", "1")
    wait_until(lambda: qstat.json("workers"))
    assert '"big"' in reasons(qstat, "heavy")["unserved"]
    assert list(problems(qstat)) == ["unserved"]
    assert 'no worker serves queue "big"' in qstat().stdout
    spawn("qpool", "--workers", "1", "--queue", "big")
    wait_until(lambda: not problems(qstat))
    assert reasons(qstat, "heavy") == {}


def test_b10_a_dead_workers_trigger_is_overdue(qstat, stage):
    stage("add", "job", EACH_SECOND, ago="1m")
    worker = stage("acquire", ago="1m")
    worker.kill()
    worker.wait()
    found = problems(qstat)
    assert "acquired" in found["overdue"] and str(worker.pid) in found["worker"]
    assert "unserved" in found
    assert "overdue" not in problems(qstat, "--grace", "1h")
    [row] = cells(qstat("triggers").stdout)
    assert row["STATE"] == "acquired" and row["LEFT"].endswith("overdue")
    assert [w["state"] for w in qstat.json("workers")] == ["dead"]
    assert "acquired" in reasons(qstat, "job")["overdue"]


def test_a_pause_is_traced_to_its_group_and_its_author(qctl, qstat, spawn):
    for job in ["shop/mail", "lone", "other/job"]:
        qctl("add", job, "--cron", YEARLY, "--", "true")

    def pause(*words):
        process = spawn("qctl", "pause", *words)
        assert process.wait(30) == 0
        return f"(uid {os.getuid()}, pid {process.pid})"

    by_job, by_group, _ = pause("lone"), pause("--group", "sh*"), pause("--group", "other")
    assert by_job in reasons(qstat, "lone")["paused"]
    assert by_group in reasons(qstat, "shop/mail")["paused"]
    assert 'group "shop"' in reasons(qstat, "shop/mail")["paused"]
    qctl("add", "shop/mail", "--trigger", "second", "--cron", YEARLY)
    assert qstat("show", "shop/mail").stdout.count('group "shop" was paused') == 1
    assert [job["state"] for job in qstat.json()["jobs"]] == ["paused"] * 3
    assert problems(qstat) == {}
    for job in ["lone", "shop/mail"]:
        qctl(*re.search("qctl (resume .*)", qstat("show", job).stdout)[1].split())
        assert "paused" not in reasons(qstat, job)
    assert pause("--all") in reasons(qstat, "lone")["paused"]


def test_a_blocking_run_a_full_queue_and_busy_workers(qctl, qstat, stage):
    stage("add", "slow", EACH_SECOND, ago="1m")
    worker = stage("hold", ago="59s")
    stage("add", "next", EACH_SECOND, ago="1m")
    [run] = qstat.json("runs", "--outcome", "running")
    assert f"run {run['run_id']} " in reasons(qstat, "slow")["blocked"]
    assert run["ended_ms"] is None and run["pid"] == worker.pid
    assert "still going" in problems(qstat)["overdue"]
    assert set(reasons(qstat, "next")) == {"busy", "overdue"}
    stage("limit", 1)
    assert set(reasons(qstat, "next")) == {"limit", "overdue"}
    assert "stuck" not in problems(qstat)
    stop(worker)
    assert "stopped" in problems(qstat)["stuck"]


def test_a_run_of_more_than_a_day_is_stuck(qstat, stage):
    stage("add", "slow", EACH_SECOND, ago="26h")
    stage("hold", ago="25h")
    assert "1d 1h" in problems(qstat)["stuck"]


@pytest.mark.parametrize("dense", [False, True])
def test_a_calendar_that_excluded_last_nights_time(qstat, stage, dense):
    cron, when = daily(hours_ago=8)
    hour = cron.split()[1]
    day = int(when[8:10])
    stage("calendar", "holidays", f"* {hour} {day} * *")
    stage("add", "pay", f"* * {hour} * * ?" if dense else cron, "holidays", ago="12h")
    last = when[:14] + "59:59 UTC" if dense else when
    told = reasons(qstat, "pay")["calendar"]
    assert f'"holidays" excluded its last time, {last}' in told and "coming" not in told


def test_a_pending_retry_and_a_job_that_is_gone(qctl, qstat, spawn, wait_until):
    qctl("add", "flaky", "--cron", YEARLY, "--retries", 1, "--retry-delay", "1h", "--", "false")
    qctl("add", "once", "--in", "1ms", "--", "true")
    qctl("run", "flaky")
    spawn("qpool", "--workers", "1")
    wait_until(lambda: len(qstat.json("runs", "--outcome", "ok,failed")) == 2)
    assert "attempt 2 (retry)" in reasons(qstat, "flaky")["pending"]
    qctl("rm", "once", status=None)
    gone = qstat.json("show", "once")
    assert (gone["key"], gone["state"], len(gone["runs"])) == ("DEFAULT/once", "gone", 1)


def test_show_ends_with_the_end_of_a_failed_runs_output(qctl, qstat, spawn):
    qctl("add", "job", "--cron", YEARLY, "--", "sh", "-c", "seq 300000; exit 3")
    spawn("qpool", "--workers", "1")
    qctl("run", "job", "--wait", status=3)
    lines = "".join(f"    {n}\n" for n in range(299991, 300001))
    assert qstat("show", "job").stdout.endswith("(qstat logs job --run 1):\n" + lines)


def test_a_nearly_full_arena(qctl, qstat):
    qctl("init", "--jobs", 10)
    for i in range(qstat.json()["usage"]["jobs"]["limit"] * 9 // 10):
        assert "arena" not in problems(qstat)
        qctl("add", f"job-{i}", "--cron", YEARLY, "--", "true")
    assert "jobs is nearly full" in problems(qstat)["arena"]


def test_a_failing_disk(qctl, qstat, spawn):
    qctl("add", "job", "--cron", YEARLY, "--", "true")

    def no_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))

    assert spawn("qctl", "pause", "job", preexec_fn=no_room).wait(30) == 1
    assert "File too large" in problems(qstat)["disk"]
    assert "disk" in reasons(qstat, "job") and "the disk is failing" in qstat().stdout


def test_a_store_without_a_segment_is_shown_from_its_files(qctl, qstat, store):
    qctl("add", "job", "--cron", YEARLY, "--", "true")
    jobs = qstat.json("jobs")
    segment_of(qstat).unlink()

    def files():
        return {path: path.read_bytes() for path in store.iterdir() if path.is_file()}

    before = files()
    assert qstat.json("jobs") == jobs and qstat.json()["segment"] is None
    assert "no live segment" in qstat().stdout and "segment" in problems(qstat)
    assert files() == before


def test_everything_works_while_the_locks_holder_is_stopped(qstat, stage, wait_until):
    stage("fill", 3)
    holder = stage("churn", "g1/job-1")

    def stopped_inside():
        holder.send_signal(signal.SIGCONT)
        time.sleep(0.002)
        stop(holder)
        return qstat.json()["lock_holder"]

    for _ in range(3):
        assert wait_until(stopped_inside) == holder.pid
        assert f"process {holder.pid} (qshm-stage) is stopped" in qstat().stdout
        assert "lock" in problems(qstat) and "lock" in reasons(qstat, "g1/job-1")
        assert len(qstat.json("jobs")) == len(qstat.json("triggers")) == 3
        assert 'qshm_problem{kind="lock"} 1\n' in qstat("metrics").stdout
    holder.send_signal(signal.SIGCONT)
    wait_until(lambda: "lock" not in problems(qstat))


@pytest.fixture
def metrics(qctl, qstat, stage):
    stage("add", 'q"uo\\te', YEARLY)
    for outcome in ["ok", "failed"]:
        qctl("run", 'q"uo\\te')
        stage("end", outcome, "noop", "")
    return qstat("metrics").stdout


def test_metrics_count_what_happened(metrics):
    samples = dict(line.rsplit(" ", 1) for line in metrics.splitlines() if line[0] != "#")
    assert samples["qshm_fires_total"] == samples['qshm_lateness_seconds_bucket{le="+Inf"}'] == "2"
    assert samples['qshm_runs_total{outcome="failed"}'] == samples["qshm_up"] == "1"
    success = samples['qshm_job_last_success_timestamp_seconds{key="DEFAULT/q\\"uo\\\\te"}']
    assert abs(float(success) - time.time()) < 600


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_promtool_accepts_the_metrics(metrics):
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)


def test_the_series_of_a_large_store_are_bounded(qstat, stage):
    stage("fill", 1100)
    for options, count in [([], 1000), (["--all"], 1100), (["--group", "g0"], 69)]:
        text = qstat("metrics", *options).stdout
        assert text.count("\nqshm_job_running{") == count
        assert f"\nqshm_series_cut {int(not options)}\n" in text

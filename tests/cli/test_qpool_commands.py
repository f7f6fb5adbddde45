"""How a command is started, and where its output and its failures go."""
import contextlib
import email
import json
import os
import pwd
import signal
import subprocess

import pytest

from pools import needs_root, site_fixture  # noqa: F401


def variables(text):
    return dict(line.split("=", 1) for line in text.splitlines() if "=" in line)


def test_a_command_gets_its_arguments_directory_path_and_variables(site, env):
    (site.dir / "bin").mkdir()
    tool = site.dir / "bin/tool"
    tool.write_text('#!/bin/sh\nprintf "ARG=%s\\n" "$1"; echo "DIR=$(pwd -P)"; env\n')
    tool.chmod(0o755)
    site.qctl("add", "job", "--every", "1h", "--env", "BOTH=job's", "--", "tool", "$HOME; *",
              cwd=site.dir, env={"PATH": f"{site.dir}/bin:{env['PATH']}"})
    site.pool(env={"BOTH": "pool's", "POOLS": "inherited", "QSHM_JOB": "outer"})
    (run,) = site.ended("job")
    assert variables(site.output("job")).items() >= {
        "ARG": "$HOME; *", "DIR": str(site.dir), "BOTH": "job's", "POOLS": "inherited",
        "QSHM_JOB": "DEFAULT/job", "QSHM_TRIGGER": "DEFAULT/job", "QSHM_RUN_ID": "1",
        "QSHM_SCHEDULED_MS": str(run["scheduled_ms"]), "QSHM_ATTEMPT": "1", "QSHM_RECOVERING": "0",
    }.items()


def test_a_command_inherits_no_signal_state_input_or_descriptor(site):
    def spoil():
        signal.signal(signal.SIGQUIT, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTERM])
    site.qctl("add", "signals", "--every", "1h", "--", "grep", "^Sig[BI]", "/proc/self/status")
    site.add("files", "cat; ls /proc/$$/fd")
    with open(__file__) as stray:
        site.pool(preexec_fn=spoil, pass_fds=[stray.fileno()], stdin=stray)
    site.ended("signals"), site.ended("files")
    libcs_own = 3 << 31  # signals 32 and 33, which sigaction refuses to touch
    assert [int(mask, 16) & ~libcs_own for mask in site.output("signals").split()[1::2]] == [0, 0]
    assert site.output("files").split() == ["0", "1", "2", "57"]


def test_each_way_to_fail_is_on_record(site):
    site.add("status", "exit 3")
    site.add("signal", "kill -KILL $$")
    (site.dir / "gone").mkdir()
    (site.dir / "tool").touch(mode=0o755)
    site.qctl("add", "program", "--every", "1h", "--", "./tool", cwd=site.dir)
    site.qctl("add", "directory", "--every", "1h", "--", "true", cwd=site.dir / "gone")
    (site.dir / "gone").rmdir()
    (site.dir / "tool").unlink()
    site.pool()
    for job, code, words in [("status", 3, "exit status 3"), ("signal", 137, "signal 9"),
                             ("program", 127, "could not execute"),
                             ("directory", 126, "could not enter")]:
        (run,) = site.ended(job)
        assert (run["outcome"], run["exit_code"]) == ("failed", code)
        assert words in run["message"]


def test_b26_a_flood_of_output_is_bounded_and_marked_as_cut(site, store):
    flood = "head -c 100000000 /dev/zero"
    site.add("job", f"printf first; {flood}; {flood} >&2; printf last")
    pool = site.pool()
    assert site.ended("job")[0]["outcome"] == "ok"
    kept = site.output("job")
    assert kept.startswith("first") and kept.rstrip().endswith("last") and "bytes cut]" in kept
    assert sum(file.stat().st_size for file in (store / "logs").iterdir()) < 1_200_000
    assert len(pool.output()) < 1_200_000 and "further output is cut" in pool.output()


def test_kept_output_is_bounded_in_size_and_in_age(site, store):
    site.add("quiet", "echo precious")
    site.add("chatty", "echo $QSHM_RUN_ID", "--count", "60", "--misfire", "ignore", every="1ms")
    pool = site.pool("--log-size", "64K")
    site.ended("chatty", 60)
    assert len(list((store / "logs").glob("*.log"))) <= 16
    assert "precious" in site.output("quiet")
    pool.terminate()
    site.pool("--log-age", "100ms")
    site.wait(lambda: not list((store / "logs").glob("*.log")))


AWKWARD = r"printf 'one\r\n\033[2Jtwo\377\n'; printf 'no newline' >&2; exit 2"


def test_text_log_has_job_and_run_on_each_line_and_no_escapes(site):
    site.add("job", AWKWARD)
    pool = site.pool()
    site.ended("job")
    lines = [line.split(" ", 1)[1] for line in pool.output().splitlines() if " job " in line]
    assert lines[:4] == ["job run 1: started", "job run 1 | one", r"job run 1 | \x1b[2Jtwo\xff",
                         "job run 1 | no newline"]
    assert lines[4].startswith("job run 1: failed after ") and lines[4].endswith("exit status 2")


def test_json_log_is_one_object_to_a_line(site):
    site.add('a"b', AWKWARD)
    pool = site.pool("--log-format", "json")
    site.ended('a"b')
    entries = [entry for entry in map(json.loads, pool.output().splitlines()) if "job" in entry]
    assert {(entry["job"], entry["run_id"]) for entry in entries} == {('DEFAULT/a"b', 1)}
    assert [entry["message"] for entry in entries if entry["event"] == "output"] == [
        "one", "\x1b[2Jtwo\ufffd", "no newline"]
    assert (entries[-1]["outcome"], entries[-1]["exit_code"]) == ("failed", 2)


@pytest.mark.parametrize("reader", ["stalls", "is gone"])
def test_jobs_go_on_when_the_logs_reader(site, reader):
    site.add("job", "seq 100000")
    pool = site.spawn("qpool", "--workers", "1", "--max-workers", "1", stderr=subprocess.PIPE)
    with pool.stderr:
        if reader == "is gone":
            pool.stderr.close()
        assert site.ended("job")[0]["outcome"] == "ok"


def test_the_hook_hears_of_failures_timeouts_and_crashes(site):
    site.add("fine", "true")
    site.add("$(false)", "echo why; exit 4")
    site.add("slow", "sleep 600", "--timeout", "50ms")
    site.add("cut", "echo last words; until grep -qs last $QSHM_STORE/logs/*.log; do :; done;"
             "kill -KILL $PPID; sleep 600")
    site.pool("--on-failure", 'echo "$QSHM_JOB $QSHM_OUTCOME $QSHM_EXIT_CODE $(cat)" >>heard',
              cwd=site.dir)
    assert sorted(site.lines("heard", 3)) == [
        "DEFAULT/$(false) failed 4 why", "DEFAULT/cut crashed 0 last words",
        "DEFAULT/slow timeout 143 "]


def test_the_hook_hears_once_of_a_crash_at_any_moment(site):
    site.add("brief", "true", "--misfire", "ignore", "--start", "2020-01-01", every="1s")
    pool = site.pool("-w1", "--max-workers=1", "--quiet", "--on-failure",
                     "echo $QSHM_RUN_ID >>heard", cwd=site.dir)

    def crashed():
        return [run["run_id"] for run in site.qstat.json("runs", "--outcome", "crashed")]

    def kill_one():
        for pid in site.workers():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return len(crashed()) >= 8

    site.wait(kill_one)
    site.qctl("pause", "brief")
    site.wait(lambda: not site.qstat.json("runs", "--outcome", "running"))
    assert sorted(map(int, site.lines("heard", len(crashed())))) == sorted(crashed())
    assert pool.output().count(": crashed") == len(crashed())


HOOK = ("--on-failure", "echo $QSHM_JOB $QSHM_OUTCOME $QSHM_EXIT_CODE >>heard")


def kill_whole(pool):
    os.killpg(pool.pid, signal.SIGKILL)
    pool.wait()


def heard_by_next_pools(site):
    """The second must not hear of anything again."""
    for name in ("first", "second"):
        pool = site.pool(*HOOK, cwd=site.dir)
        site.lines("heard")
        site.add(name, "false")
        site.wait(lambda: f"DEFAULT/{name} failed 1" in site.lines("heard"))
        pool.terminate()
        assert pool.wait() == 0
    return [line for line in site.lines("heard") if line.startswith("DEFAULT/job ")]


@pytest.mark.parametrize("script, options", [("sleep 600", []), ("echo >ran; exit 3", ["--quiet"])],
                         ids=["before", "after"])
def test_the_next_pool_tells_of_a_crash_just_outside_the_command(site, script, options):
    """A full log holds the worker for a second at its first line: that the run starts, or ends."""
    reader, writer = os.pipe()
    with open(reader, "rb") as log, open(writer, "wb", buffering=0) as filler:
        pool = site.spawn("qpool", "-w1", *options, *HOOK, cwd=site.dir, stderr=writer)
        assert any(b"ready: " in line for line in log)
        os.set_blocking(writer, False)
        while filler.write(bytes(4096)):
            pass
        site.add("job", script)
        site.wait(lambda: (site.dir / "ran").exists() if options else site.runs("job"))
        site.runs("job")
        kill_whole(pool)
    heard, run = heard_by_next_pools(site), site.runs("job")[0]
    if run["outcome"] == "crashed":  # as it is, unless this test stalled for that second
        assert heard == ["DEFAULT/job crashed 0"]
    else:
        assert "DEFAULT/job failed 3" in heard


def test_the_next_pool_repeats_a_hook_that_died_with_its_worker(site):
    site.add("job", "exit 3")
    pool = site.pool("--on-failure", "echo $$ >pid; exec sleep 600", cwd=site.dir)
    site.pids("pid")
    kill_whole(pool)
    assert heard_by_next_pools(site) == ["DEFAULT/job failed 3"]


def fake_sendmail(site, env):
    """Returns the variables under which it is found."""
    sendmail = site.dir / "sendmail"
    sendmail.write_text(f'#!/bin/sh\n{{ printf "<%s>" "$@"; echo; cat; }} >>{site.dir}/mail\n')
    sendmail.chmod(0o755)
    return {"PATH": f"{site.dir}:{env['PATH']}"}


def test_mailfrom_is_the_sender(site, env):
    (site.dir / "crontab").write_text(
        "SITE=example.com\nMAILFROM=a;b@${SITE}\nMAILTO=ann@$SITE\n@reboot echo hello\n")
    site.pool("--crontab", site.dir / "crontab", env=fake_sendmail(site, env))
    assert site.lines("mail", 3)[:3] == ["<-i><-f><a;b@example.com><--><ann@example.com>",
                                         "From: a;b@example.com", "To: ann@example.com"]


def test_a_pools_crontab_knows_its_user_though_no_variable_names_it(site, env):
    """As in a container."""
    me = pwd.getpwuid(os.geteuid()).pw_name
    (site.dir / "crontab").write_text("MAILFROM=cron-$USER@x\nMAILTO=$LOGNAME@x\n"
                                      "@reboot echo $LOGNAME\n")
    site.pool("--crontab", site.dir / "crontab", env={**fake_sendmail(site, env), "LOGNAME": ""})
    mail = site.lines("mail", 10)
    assert (mail[0], mail[-1]) == (f"<-i><-f><cron-{me}@x><--><{me}@x>", me)


def test_the_to_header_lists_every_address_whole(site, env):
    team = [f"operator{i}@example.invalid" for i in range(60)]
    site.add("job", "echo hello", "--mail-to", " ".join(team) + ",\nBcc:\x1b")
    site.pool(env=fake_sendmail(site, env))
    site.wait(lambda: "hello" in site.lines("mail"))
    lines = site.lines("mail")[1:]
    mail = email.message_from_string("\n".join(lines))
    assert [address.strip() for address in mail["To"].split(",")] == [*team, "Bcc:\\x1b"]
    assert "Bcc" not in mail and max(map(len, lines)) < 998


def test_output_is_mailed_and_a_failing_sendmail_is_logged(site, env):
    sendmail = site.dir / "sendmail"
    sendmail.write_text(f'#!/bin/sh\n{{ echo "$@"; cat; }} >>{site.dir}/mail; echo busy; exit 75\n')
    sendmail.chmod(0o755)
    (site.dir / "crontab").write_text(
        'MAILTO=ann@example.com,bob\n@reboot true\n# qshm: name=job\n@reboot cat%a%b\n'
        'MAILTO=""\n@reboot echo unwanted\n')
    pool = site.pool("--crontab", site.dir / "crontab", env={"PATH": f"{site.dir}:{env['PATH']}"})
    site.wait(lambda: pool.output().count(": ok after") == 3)
    pool.terminate()
    assert pool.wait() == 0
    head, body = (site.dir / "mail").read_text().split("\n\n")
    assert head.splitlines()[:2] == ["-i -- ann@example.com bob", "To: ann@example.com, bob"]
    assert "job (run " in head and body.splitlines() == ["a", "b"]
    assert "sendmail: busy" in pool.output() and "sendmail failed: exit status 75" in pool.output()


@needs_root
def test_a_root_pool_runs_a_job_as_its_user_with_a_clean_environment(site):
    site.add("job", "id >/dev/stdout; env", "--user", "nobody", "--env", "OWN=1")
    site.pool(env={"SECRET": "root's"})
    assert site.ended("job")[0]["outcome"] == "ok"
    output = site.output("job")
    assert output.startswith(subprocess.check_output(["id", "nobody"], text=True))
    found = variables(output)
    assert "SECRET" not in found and "QSHM_STORE" not in found
    assert (found["USER"], found["OWN"]) == ("nobody", "1")


@needs_root
def test_a_root_pool_kills_another_users_tree(site):
    site.dir.chmod(0o777)
    site.add("job", "(setsid sleep 600 & echo $! >pid); sleep 600", "--user", "nobody")
    site.pool()
    (pid,) = site.pids("pid")
    site.qctl("cancel", "job")
    site.ended("job")
    site.wait(lambda: not os.path.exists(f"/proc/{pid}"))


@needs_root
def test_root_serves_a_users_store_as_that_user(site, store):
    nobody = pwd.getpwnam("nobody")
    store.mkdir(mode=0o700)
    os.chown(store, nobody.pw_uid, nobody.pw_gid)
    site.add("job", "id -u; env")
    site.add("grasping", "true", "--user", "root")
    site.pool(env={"SECRET": "root's"})
    assert "only a root pool" in site.ended("grasping")[0]["message"]
    site.ended("job")
    output = site.output("job")
    assert output.startswith(f"{nobody.pw_uid}\n") and "SECRET" not in output
    assert {file.stat().st_uid for file in store.rglob("*")} == {nobody.pw_uid}


def test_a_job_of_an_unknown_user_is_not_run(site):
    site.add("job", "touch ran", "--user", "no-such-user")
    site.pool()
    assert 'no user "no-such-user"' in site.ended("job")[0]["message"]
    assert not (site.dir / "ran").exists()


@pytest.mark.parametrize("pool_home, named", [(None, False), (None, True), ("/elsewhere", True)])
def test_a_command_has_its_users_home(site, bin_dir, pool_home, named):
    me = pwd.getpwuid(os.geteuid())
    site.add("job", 'echo "$HOME $USER $LOGNAME" >seen', *["--user", me.pw_name] * named)
    site.spawn("env", f"HOME={pool_home}" if pool_home else "-uHOME", bin_dir / "qpool", "-w1")
    assert site.lines("seen") == [f"{me.pw_dir} {me.pw_name} {me.pw_name}"]

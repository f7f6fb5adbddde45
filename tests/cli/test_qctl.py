"""The command line of qctl, and the commands that add and steer jobs."""
import os
import re
import shlex
import subprocess

import pytest
from conftest import ROOT
from qctl_support import LATER, has, listing, ms, on_terminal, refusal, states


def add(qctl, *keys):
    for key in keys:
        qctl("add", key, "--at", LATER, "--", "true")


def test_add_creates_the_store_and_records_where_it_was_added(qctl, qstat, scratch, store):
    done = qctl("add", "report", "--cron", "30 2 * * MON-FRI", "--tz", "Europe/Berlin", "--",
                "echo", "a b", "--store", "$x", cwd=scratch, env={"PATH": "/usr/bin:/bin"})
    assert done.stdout.startswith("added job report: ")
    assert f"created a store in {store}" in done.stderr
    assert 'no worker serves the queue "commands"' in done.stderr
    has(listing(qstat, "jobs")["report"], command=["echo", "a b", "--store", "$x"],
        directory=str(scratch), path="/usr/bin:/bin", allow_overlap=False)
    has(listing(qstat, "triggers")["report"], job="DEFAULT/report", zone="Europe/Berlin",
        cron="30 2 * * MON-FRI", misfire="once", priority=5)


def test_every_option_of_add_reaches_the_store(qctl, qstat):
    qctl("calendar", "add", "closed", "--weekly", "sun")
    qctl(*shlex.split("""
        add etl/load --every 1H30M --start '2090-03-01 09:00' --end 2091-01-01T00:00Z --count 7
        --tz Asia/Tokyo --priority 0 --misfire Do-Nothing --misfire-threshold 1m --jitter 5s
        --calendar closed --queue big --allow-overlap --recover --durable --persist-data
        --user nobody --env A=1 --env B=x=y --timeout 30s --retries 3 --retry-delay 2s
        --retry-max-delay 1m --directory /tmp --path /bin --input text --mail-to ops
        --description nightly --data '{"n": [1, 2.5, null]}' --trigger hourly/load
        --trigger-data '{"m": true}' --trigger-description often -- true"""))
    has(listing(qstat, "jobs", "--show-env")["etl/load"], queue="big", allow_overlap=True,
        recover=True, durable=True, persist_data=True, user="nobody", env={"A": "1", "B": "x=y"},
        timeout_ms=30000, retries=3, retry_delay_ms=2000, retry_max_delay_ms=60000,
        directory="/tmp", path="/bin", input="text", mail_to="ops", description="nightly",
        data={"n": [1, 2.5, None]})
    has(listing(qstat, "triggers")["hourly/load"], job="etl/load", interval_ms=5400000, count=7,
        next_fire_ms=ms("2090-03-01T09:00+09:00"), end_ms=ms("2091-01-01T00:00+00:00"), priority=0,
        misfire="do_nothing", misfire_threshold_ms=60000, jitter_ms=5000, calendar="closed",
        data={"m": True}, description="often")


def test_a_job_takes_triggers_of_every_kind(qctl, qstat):
    qctl("add", "job", "--durable", "--handler", "mail")
    add(qctl, "first")
    for key, schedule in {"months": "--every '3 months'", "weeks": "--calendar-interval 2w",
                          "days": "--every 2d", "boot": "--boot", "once": "--in 1h",
                          "office": "--every 15m --between 09:00-17:30 --weekdays Mon-Fri",
                          "after": "--after first --on failure"}.items():
        qctl("add", "job", "--trigger", key, *shlex.split(schedule))
    triggers = listing(qstat, "triggers")
    has(triggers["months"], kind="calendar_interval", every=3, unit="month", queue="mail")
    has(triggers["weeks"], kind="calendar_interval", every=2, unit="week")
    has(triggers["days"], kind="simple", interval_ms=172800000)
    has(triggers["boot"], kind="boot")
    has(triggers["office"], kind="daily_interval", from_ms=32400000, to_ms=63000000)
    has(triggers["after"], kind="after", after="DEFAULT/first", after_on="failure")
    assert 0 < triggers["once"]["next_fire_ms"] - triggers["days"]["next_fire_ms"] - 3599999 < 60000


def test_a_taken_key_needs_replace(qctl, qstat):
    add(qctl, "job")
    again = ("add", "job", "--every", "1h")
    refusal(qctl(*again, "--", "false", status=1), "job", "--replace")
    assert listing(qstat, "jobs")["job"]["command"] == ["true"]
    qctl("pause", "job")
    done = qctl(*again, "--replace", "--", "false")
    assert done.stdout.startswith("replaced job job") and "stays paused" in done.stderr
    has(listing(qstat, "jobs")["job"], command=["false"], state="paused")
    has(listing(qstat, "triggers")["job"], interval_ms=3600000)
    qctl("resume", "job")
    assert states(qstat) == {"job": "waiting"}


@pytest.mark.parametrize("arguments, words", [
    ("x --cron '0 25 * * *' -- true", ["25", "hour"]),
    ("x --cron '0 0 31 4 *' -- true", ["0 0 31 4 *", "never"]),
    ("x --cron '0 9 * * *' --tz Europe/Berlim -- true", ["Europe/Berlim"]),
    ("x --cron 0 9 1 1 1 -- true", ['"9"', "quote"]),
    ("x --every 90 -- true", ["--every", "90", "unit"]),
    ("x --every 0s -- true", ["0s", "too short"]),
    ("x --every 1s --count 0 -- true", ["--count", "too small"]),
    ("x --every 1s --priority 40000 -- true", ["40000", "32767"]),
    ("x --every 1s --retries 3x -- true", ["3x", "number"]),
    ("x --every 1s --cron '* * * * *' -- true", ["--every", "--cron"]),
    ("x --every 1s --every 2s -- true", ["--every", "twice"]),
    ("x --evry 1s -- true", ["--evry", "Did you mean --every?"]),
    ("x --every 1s --misfire often -- true", ["often", "do_nothing"]),
    ("x --every 1s --env A -- true", ['"A"', "NAME=value"]),
    ("x --every 1s --data '{a}' -- true", ["{a}", "JSON"]),
    ("x --every 1s --data '[1]' -- true", ["object"]),
    ("x --every 1s --calendar closed -- true", ["closed"]),
    ("x --every 1h --weekdays 1-5 -- true", ["1-5", "mon-fri"]),
    ("x --every 1d --weekdays mon --at 09:00 -- true", ["--at", "--between"]),
    ("x --after y -- true", ['y"']),
    ("x --at '2030-02-30 09:00' -- true", ["2030-02-30"]),
    ("x --every 1s ls -l", ['"ls"', "-- before"]),
    ("x --every 1s", ["no command"]),
    ("x -- true", ["no schedule"]),
    ("'a\x1b[2J\nb' --every 1s -- true", ["a\\x1b[2J\\nb"]),
])
def test_bad_input_is_one_message_and_creates_no_store(qctl, store, arguments, words):
    refusal(qctl("add", *shlex.split(arguments), status=None), *words)
    assert not store.exists()


def test_b15_a_trigger_that_ended_in_the_past_is_refused(qctl, qstat):
    add(qctl, "other")
    refusal(qctl("add", "x", "--cron", "* * * * *", "--start", "2020-01-01", "--end", "2020-02-01",
                 "--", "true", status=1), "never")
    assert list(listing(qstat, "jobs")) == ["other"]


@pytest.mark.parametrize("step", ["*/60", "*/90"])
def test_b35_a_step_past_the_hour_points_to_intervals(qctl, step):
    cron = f"{step} * * * *"
    for done in (qctl("next", cron, status=None),
                 qctl("add", "x", "--cron", cron, "--", "true", status=None),
                 qctl("import", "-", "--user", "root", input=f"{cron} true", status=None)):
        assert step[2:] in done.stderr and "interval" in done.stderr


def test_a_full_arena_changes_nothing(qctl, qstat):
    qctl("init", "--jobs", "2", "--durability", "memory")
    add(qctl, "a", "b")
    refusal(qctl("add", "c", "--every", "1s", "--", "true", status=1), "qctl resize")
    assert sorted(states(qstat)) == ["a", "b"]


def test_add_warns_of_what_will_not_work(qctl):
    done = qctl("add", "x", "--at", "2020-01-01", "--user", "no-such-user", "--", "ls | wc")
    for words in ("in the past", 'no user "no-such-user"', "sh -c"):
        assert words in done.stderr


def test_only_commands_that_define_create_a_store(qctl, store):
    for command in ("pause x", "resume --all", "rm x", "run x", "cancel x", "reset x", "export",
                    "check", "compact", "backup -", "resize --jobs 9", "clear --yes",
                    "destroy --yes", "calendar list", "queue limit q 1"):
        refusal(qctl(*command.split(), status=1), str(store))
    qctl("next", "0 9 * * *")
    assert "1 added" in qctl("apply", "-", "--dry-run",
                             input="jobs: [{name: x, every: 1s, command: date}]").stdout
    assert not store.exists()


def test_the_store_may_be_named_on_either_side(qctl, qstat, scratch, store):
    other = scratch / "other"
    qctl("--store", other, "add", "a", "--every", "1h", "--", "true")
    qctl("pause", "a", f"--store={other}")
    assert qstat.json("triggers", "--store", other)[0]["state"] == "paused"
    assert not store.exists()


def test_mistyped_words_get_suggestions(qctl):
    add(qctl, "backup", "etl/load")
    refusal(qctl("puase", "backup", status=2), 'Did you mean "pause"?')
    refusal(qctl("calendar", "ad", status=2), 'Did you mean "calendar add"?')
    refusal(qctl("run", "bakup", status=1), 'job "bakup"', 'Did you mean "backup"?')
    refusal(qctl("rm", "load", status=1), 'Did you mean "etl/load"?')
    refusal(qctl("resume", "--group", "elt", status=1), 'Did you mean "etl"?')
    assert "Did you mean" not in qctl("rm", "unrelated", status=1).stderr


def test_one_missing_job_leaves_the_others_alone(qctl, qstat):
    add(qctl, "a", "b")
    for command in ("pause", "rm"):
        refusal(qctl(command, "a", "nothing", "b", status=1), "nothing")
    assert states(qstat) == {"a": "waiting", "b": "waiting"}
    assert qctl("rm", "a", "DEFAULT/a").stdout == "removed job a\n"
    assert states(qstat) == {"b": "waiting"}


def test_patterns_choose_groups(qctl, qstat):
    add(qctl, "etl/a", "etl-eu/a", "web-eu/a", "next/a")
    for pattern, groups in {"etl": ["etl"], "etl*": ["etl", "etl-eu"], "*x*": ["next"],
                            "*-eu": ["etl-eu", "web-eu"]}.items():
        qctl("pause", "--group", pattern)
        paused = [key for key, state in states(qstat).items() if state == "paused"]
        assert sorted(key[:-2] for key in paused) == groups
        qctl("resume", "--group", pattern)
    refusal(qctl("pause", "--group", "e*l", status=2), "e*l")
    refusal(qctl("rm", "--group", "zz*", status=1), "zz*")
    qctl("rm", "--group", "*-eu")
    assert states(qstat) == {"etl/a": "waiting", "next/a": "waiting"}


def test_triggers_and_their_groups_are_chosen_apart_from_jobs(qctl, qstat):
    add(qctl, "job")
    assert "will start paused" in qctl("pause", "--trigger-group", "night").stderr
    assert "starts paused" in qctl("add", "job", "--trigger", "night/t", "--in", "1h").stderr
    assert states(qstat) == {"job": "waiting", "night/t": "paused"}
    qctl("resume", "--trigger", "night/t")
    qctl("pause", "--trigger", "job")
    assert states(qstat) == {"job": "paused", "night/t": "waiting"}
    qctl("pause", "--all")
    assert set(states(qstat).values()) == {"paused"}
    qctl("resume", "--all")
    qctl("rm", "--trigger-group", "night")
    assert states(qstat) == {"job": "waiting"}
    qctl("rm", "--trigger", "job")
    assert qstat.json("jobs") == []


def test_removing_everything_asks_on_a_terminal(qctl, qstat, env):
    add(qctl, "a", "g/b")
    refusal(qctl("clear", status=2), "--yes")
    for command in (["rm", "--all"], ["clear"], ["destroy"]):
        assert on_terminal(env, *command, typed="\n")[0] == 1
    assert len(qstat.json("jobs")) == 2
    assert on_terminal(env, "clear", typed="Yes\n")[0] == 0
    assert qstat.json("jobs") == []
    add(qctl, "a")
    assert qctl("rm", "--all").stdout == "removed job a\n"


def test_reset_ends_the_error_state(qctl, qstat, stage):
    qctl("add", "job", "--every", "1h", "--handler", "stage")
    stage("end", "failed", "set_trigger_error", "broken")
    assert states(qstat) == {"job": "error"}
    qctl("reset", "job")
    assert states(qstat) == {"job": "waiting"}


def test_queue_limits(qctl, qstat):
    add(qctl, "a")
    qctl("queue", "limit", "commands", "2")
    assert qctl("queue", "list").stdout.splitlines()[1].split() == ["2", "0", "0", "1", "commands"]
    qctl("queue", "limit", "commands", "none")
    assert not qstat.json("queues")[0]["limit"]


def test_next_lists_the_fires_strictly_after_a_time(qctl):
    arguments = ("next", "0 2 * * *", "--tz", "America/Los_Angeles", "--from", "2014-03-08 02:00")
    assert qctl.json(*arguments, "-n", "2") == [ms("2014-03-09T10:00+00:00"),
                                                ms("2014-03-10T09:00+00:00")]
    lines = qctl(*arguments).stdout.splitlines()
    assert "02:00" in lines[0] and len(lines) == 6
    assert lines[1].startswith("Sun 2014-03-09T03:00:00-07:00") and lines[1].endswith(" ago")
    assert qctl.json("next", "--every", "1 month", "--from", "2030-01-15", "-n2") == [
        ms("2030-01-15T00:00+00:00"), ms("2030-02-15T00:00+00:00")]
    refusal(qctl("next", "* * * 30 2 ?", "--json", status=None), "never")


def test_run_wait_gives_the_output_and_the_status(qctl, spawn, env):
    def job(key, script, *options):
        qctl("add", key, "--durable", *options, "--", "sh", "-c", script)

    job("good", r"printf 'caf\303\251\033[2J\n'")
    job("bad", "echo attempt $QSHM_ATTEMPT >&2; exit 7", "--retries", "1", "--retry-delay", "50ms")
    job("slow", "sleep 60", "--timeout", "100ms")
    done = qctl("run", "good", "--wait", "--timeout", "50ms", status=124)
    assert "no worker serves" in done.stderr and "gave up" in done.stderr
    spawn("qpool", "--workers", "2")
    assert qctl("run", "good", "--wait").stdout == "café\x1b[2J\n"
    assert on_terminal(env, "run", "good", "--wait") == (0, "café\\x1b[2J\n")
    assert qctl("run", "bad", "--wait", status=7).stdout == "attempt 1\nattempt 2\n"
    assert "timeout" in qctl("run", "slow", "--wait", status=124).stderr


def test_run_wait_ends_when_its_run_is_cancelled_or_dropped(qctl, spawn, wait_until):
    qctl("add", "long", "--durable", "--", "sh", "-c", "echo begun; sleep 60")
    qctl("add", "unserved", "--durable", "--handler", "nobody")
    spawn("qpool", "--workers", "1")
    running, pending = spawn("qctl", "run", "long", "-w"), spawn("qctl", "run", "unserved", "-w")
    wait_until(lambda: "begun" in running.output() and "no worker" in pending.output())
    assert qctl("cancel", "long").stdout == "cancelled 1 run of job long\n"
    qctl("rm", "unserved")
    assert running.wait(30) != 0 and "cancelled" in running.output()
    assert pending.wait(30) == 1 and "removed" in pending.output()


def test_help_and_manual_cover_every_command_and_option(qctl):
    manual = (ROOT / "docs/man/qctl.1").read_text().replace("\\-", "-")
    commands = re.findall(r"^  (\w+(?: \w+)?)  +[A-Z]", qctl("--help").stdout, re.M)
    assert len(commands) == 25
    for command in commands:
        text = qctl(*command.split(), "--help").stdout
        assert text.startswith(f"Usage: qctl {command}") and "Example" in text
        assert max(map(len, text.splitlines())) <= 80, command
        for word in [command, *re.findall(r"--[a-z][a-z-]+", text.split("Example")[0])]:
            assert word in manual
    assert qctl(status=2).stderr.startswith("Usage:")


def test_a_failed_write_is_a_failure(env, bin_dir):
    with open("/dev/full", "w") as full:
        done = subprocess.run([bin_dir / "qctl", "next", "* * * * *"], env=env, stdout=full,
                              stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "standard output" in done.stderr


def test_completion(qctl, env, bin_dir):
    add(qctl, "report", "re $(x)")

    def complete(*words):
        script = f"""source {ROOT}/tools/qctl/qctl.bash
            COMP_WORDS=(qctl {shlex.join(words)}) COMP_CWORD={len(words)}
            _qctl qctl; printf '%s\\n' "${{COMPREPLY[@]}}" """
        return sorted(subprocess.check_output(
            ["bash", "-c", script], text=True,
            env={**env, "PATH": f"{bin_dir}:{os.environ['PATH']}"}).splitlines())

    assert complete("res") == ["reset", "resize", "restore", "resume"]
    assert complete("calendar", "") == ["add", "list", "rm", "show"]
    assert complete("add", "x", "--retry") == ["--retry-delay", "--retry-max-delay"]
    assert complete("pause", "re") == ["re\\ \\$\\(x\\)", "report"]
    assert complete("init", "--durability", "m") == ["memory"]

"""The overview, the listings, the dump and the command line."""
import datetime
import json
import mmap
import os
import random
import re
import signal
import subprocess
import unicodedata

import msgpack
import pytest

from conftest import ROOT
from qstat_support import HOSTILE, YEARLY, assert_tame, cells, segment_of, stop

LISTINGS = ["jobs", "triggers", "workers", "runs", "groups", "calendars", "queues"]


def test_a_missing_store_is_named_and_not_created(qstat, store):
    for command in [[], ["jobs"], ["show", "x"], ["events"], ["dump"], ["health"], ["metrics"]]:
        done = qstat(*command, status=1)
        assert str(store) in done.stdout + done.stderr
    assert not store.exists()


def test_an_empty_store(qctl, qstat):
    qctl("init")
    assert "no jobs" in qstat().stdout
    for listing in LISTINGS:
        assert qstat.json(listing) == []
        assert len(qstat(listing).stdout.splitlines()) == 1


def test_the_fields_that_scripts_rely_on(qctl, qstat, spawn):
    qctl("add", "tick", "--every", "1h", "--", "true")
    spawn("qpool", "--workers", "1")
    qctl("run", "tick", "--wait")
    assert segment_of(qstat).exists()
    [job], [trigger] = qstat.json("jobs"), qstat.json("triggers")
    assert (job["key"], job["command"], job["last_failure_ms"]) == ("DEFAULT/tick", ["true"], None)
    assert (trigger["job"], trigger["state"]) == ("DEFAULT/tick", "waiting")
    assert trigger["next_fire_ms"] == job["next_fire_ms"] > qstat.json()["now_ms"]
    run = qstat.json("runs")[0]
    assert (run["job"], run["outcome"], run["exit_code"]) == ("DEFAULT/tick", "ok", 0)
    assert run["scheduled_ms"] <= run["started_ms"] == run["ended_ms"] - run["duration_ms"]
    assert run["pid"] in [worker["pid"] for worker in qstat.json("workers")]
    overview = qstat().stdout
    assert "tick" in overview and "DEFAULT" not in overview and str(run["pid"]) in overview


@pytest.mark.parametrize("count", [30, 700])
def test_tables_are_soonest_first_in_a_store_of_any_size(qstat, stage, count):
    stage("fill", count)
    soonest = [f"g{i % 16}/job-{i}" for i in reversed(range(count))]
    for listing in ["jobs", "triggers"]:
        assert [row["JOB"] for row in cells(qstat(listing).stdout)] == soonest
        assert [row["JOB"] for row in cells(qstat(listing, "-n", 7).stdout)] == soonest[:7]
        assert [item["key"] for item in qstat.json(listing, "-n", 7)] == soonest[:7]
        assert sorted(item["key"] for item in qstat.json(listing)) == sorted(soonest)
    assert [job["key"] for job in qstat.json()["jobs"]] == soonest[:20]
    assert f"and {count - 20} more" in qstat().stdout


def test_filters(qctl, qstat, stage):
    stage("fill", 32)
    qctl("add", "other", "--cron", YEARLY, "--queue", "big", "--", "true")
    qctl("pause", "g3/job-3")

    def names(*words):
        return set(qstat(*words, "--names").stdout.split())

    assert names("jobs", "--group", "g1") == {"g1/job-1", "g1/job-17"}
    assert names("groups", "--group", "g1*") == {"g1", *(f"g1{i}" for i in range(6))}
    assert names("groups", "-g", "*5") == {"g5", "g15"}
    assert names("triggers", "--group=*EFA*") == names("jobs", "--queue", "big") == {"other"}
    assert names("--state", "Paused,error", "jobs") == {"g3/job-3"}
    assert names("triggers", "--state", "paused") == {"g3/job-3"}
    assert names("triggers", "g2/job-2") == {"g2/job-2"}
    assert names("jobs", "--failing") == set()


def test_times_are_local_and_relative(qctl, qstat):
    qctl("add", "far", "--at", "2199-03-01T12:00:00Z", "--", "true")
    [row] = cells(qstat("triggers", env={"TZ": "Asia/Tokyo"}).stdout)
    assert row["NEXT"] == "2199-03-01 21:00:00 JST"
    days = (datetime.datetime(2199, 3, 1) - datetime.datetime.now()).days
    assert abs(int(row["LEFT"].split("d")[0]) - days) <= 1
    assert row["LAST"] == "-"


def test_schedules_and_calendars_in_a_few_words(qctl, qstat):
    calendars = {"Sat,Sun; 1 date": "--dates 2030-12-24 --weekly sat,sun",
                 "22:00-06:00": "--daily 22:00-06:00", "day 1 15": "--monthly 1,15"}
    for i, options in enumerate(calendars.values()):
        qctl("calendar", "add", f"c{i}", *options.split())
    assert [row["EXCLUDES"] for row in cells(qstat("calendars").stdout)] == list(calendars)
    schedules = {"every 1h30m, 3 times, except c1": "--every 90m --count 3 --calendar c1",
                 "every 30m 09:00-17:00 Mon-Fri": "--every 30m --between 09:00-17:00 "
                                                  "--weekdays mon-fri",
                 "every 1h Wed,Sun Asia/Tokyo": "--every 1h --weekdays sun,wed --tz Asia/Tokyo",
                 "every 2 months": "--every 2months", "once": "--in 1h", "at boot": "--boot",
                 "on failure of j0": "--after j0 --on failure"}
    for i, options in enumerate(schedules.values()):
        qctl("add", f"j{i}", *options.split(), "--", "true")
    assert {trigger["schedule"] for trigger in qstat.json("triggers")} == set(schedules)


def test_a_table_of_runs_is_cut_and_says_so_but_json_is_whole(qctl, qstat, spawn, wait_until):
    qctl("init", "--durability", "memory")
    qctl("add", "many", "--every", "1ms", "--count", 60, "--misfire", "ignore", "--", "true")
    spawn("qpool", "--workers", "1")
    wait_until(lambda: len(qstat.json("runs", "--outcome", "ok")) == 60)
    done = qstat("runs")
    assert [int(row["RUN"]) for row in cells(done.stdout)] == list(range(60, 10, -1))
    assert "--all" in done.stderr
    assert len(cells(qstat("runs", "many", "--all").stdout)) == 60
    assert qstat.json("runs", "--failed") == []


def test_environment_values_are_hidden_unless_asked_for(qctl, qstat):
    qctl("add", "job", "--cron", YEARLY, "--env", "TOKEN=s3cret=x", "--", "true")
    for words in [["--json"], ["jobs", "--json"], ["show", "job"], ["show", "job", "--json"],
                  ["dump"], ["dump", "--msgpack"]]:
        hidden = qstat(*words).stdout
        assert "TOKEN" in hidden and "s3cret" not in hidden
        assert "s3cret=x" in qstat(*words, "--show-env").stdout


def test_hostile_text_stays_text(qctl, qstat, stage):
    names = ['q"uo\\te', "日本語", "e\u0301 $(x)", "plain"]
    for name in names:
        qctl("add", name, "--cron", YEARLY, "--", "echo", HOSTILE, b"\xff")
    stage("add", "fails", YEARLY)
    qctl("run", "fails")
    stage("end", "failed", "set_all_job_triggers_error", HOSTILE)
    for words in [[], ["jobs"], ["triggers"], ["runs"], ["events"], ["show", "fails"],
                  ["show", names[0]], ["health"]]:
        text = qstat(*words, status=None).stdout
        assert_tame(text)
        assert "\nFORGED" not in text
        document = qstat(*words, "--json", status=None).stdout
        assert document.isascii() and json.loads(document)
    assert qstat.json("show", "plain")["command"] == ["echo", HOSTILE, "\ufffd"]
    assert qstat.json("runs")[0]["message"] == HOSTILE

    def columns(text):
        return sum(2 if unicodedata.east_asian_width(c) == "W" else not unicodedata.combining(c)
                   for c in text)

    lines = qstat("jobs", env={"LC_ALL": "C"}).stdout.splitlines()
    assert len(lines) == 6
    assert len({columns(re.split("STATE|waiting|error", line)[0]) for line in lines}) == 1


def test_a_dump_is_the_same_in_both_formats(qctl, qstat, stage, spawn):
    stage("calendar", "nights", "* 0-5 * * *")
    stage("add", "a", "0 12 1 1 *", "nights")
    qctl("add", "b", "--cron", YEARLY, "--env", "A=1", "--", "echo", b"\xff")
    qctl("run", "a")
    stage("end", "failed", "noop", "why")
    as_json = json.loads(qstat("dump").stdout)
    packer = spawn("qstat", "dump", "--format", "msgpack", stdout=subprocess.PIPE)
    as_msgpack = msgpack.unpackb(packer.communicate()[0])
    for dump in as_json, as_msgpack:
        del dump["store"]["now_ms"]
    assert as_json == as_msgpack
    for listing in LISTINGS:
        assert as_json[listing] == qstat.json(listing)
    assert qstat.json("show", "a")["data"] == {"n": 1, "7": "ff"}
    assert as_json["calendars"][0]["cron"] == "* 0-5 * * *"


@pytest.mark.parametrize("words", [["jobs", "--json"], ["events", "--follow"]])
def test_a_closed_pipe_is_no_error(stage, spawn, words):
    stage("fill", 1000)
    reader = spawn("qstat", *words, stdout=subprocess.PIPE,
                   preexec_fn=lambda: signal.signal(signal.SIGPIPE, signal.SIG_IGN))
    reader.stdout.read(1)
    reader.stdout.close()
    assert reader.wait(30) in (0, -signal.SIGPIPE)
    assert reader.output() == ""


def test_a_full_disk_fails_a_dump(stage, spawn):
    stage("fill", 10)
    with open("/dev/full", "w") as full:
        dump = spawn("qstat", "dump", stdout=full)
    assert dump.wait(30) == 1
    assert "standard output" in dump.output()


@pytest.mark.parametrize("words, said", [
    (["trigers"], '"triggers"'), (["jobs", "--jsno"], "--json"), (["show"], "needs a job"),
    (["jobs", "--state", "asleep"], "paused"), (["jobs", "-n", "-1"], '"-1"'),
    (["workers", "--since", "1h"], "--since"), (["runs", "--since", "12"], "12h"),
    (["jobs", "extra"], "extra"), (["jobs", "--group", "a*b"], "a*b"),
    (["dump", "--format", "xml"], "msgpack"), (["top", "--interval", "1ms"], "50ms"),
])
def test_misuse_names_the_value_and_the_remedy(qstat, words, said):
    done = qstat(*words, status=2)
    assert said in done.stderr and not done.stdout


def test_a_mistyped_job_gets_a_suggestion(qctl, qstat):
    qctl("add", "backup", "--cron", YEARLY, "--", "true")
    for command in ["show", "logs", "runs", "triggers", "events"]:
        assert 'Did you mean "backup"' in qstat(command, "bakup", status=1).stderr


def test_help_manual_and_completion_name_the_same_options(qstat):
    def options(text):
        return set(re.findall(r"--[a-z][a-z-]+", text)) - {"--option"}

    helped = options(qstat("--help").stdout)
    assert helped == options((ROOT / "docs/man/qstat.1").read_text().replace("\\-", "-"))
    assert helped == options((ROOT / "tools/qstat/qstat.bash").read_text())


def test_completion_quotes_names_and_runs_none(qctl, env, bin_dir, scratch):
    for name in ["backup", "b $(touch ran)"]:
        qctl("add", name, "--cron", YEARLY, "--", "true")

    def complete(*words):
        script = ('source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _qstat "$1"; '
                  'printf "%s\\n" "${COMPREPLY[@]}"')
        command = ["bash", "-c", script, ROOT / "tools/qstat/qstat.bash", bin_dir / "qstat", *words]
        return set(subprocess.check_output(command, env=env, cwd=scratch, text=True).splitlines())

    assert complete("t") == {"triggers", "top"}
    assert complete("runs", "--outcome", "c") == {"cancelled", "crashed"}
    assert complete("show", "b") == {"backup", r"b\ \$\(touch\ ran\)"}
    assert not (scratch / "ran").exists()


def test_a_damaged_segment_gives_an_error_or_an_answer(qctl, qstat, stage):
    qctl("init", "--jobs", 16, "--workers", 4)
    stage("calendar", "nights", "* 0-5 * * *")
    stage("add", "a", "0 12 * * *", "nights")
    qctl("add", "g/b", "--calendar-interval", "1 day", "--calendar", "nights", "--env", "A=1",
         "--", "echo", "hi")
    qctl("run", "a")
    stage("end", "failed", "set_all_job_triggers_error", "why")
    qctl("run", "a")
    stop(stage("hold"))
    chance = random.Random(int(os.environ.get("QSHM_SEED", 1)))
    with segment_of(qstat).open("r+b") as file, mmap.mmap(file.fileno(), 0) as segment:
        words = sorted({found.start() & ~7 for found in re.finditer(b"[^\0]", segment)})
        for _ in range(300 if "QSHM_LONG" in os.environ else 15):
            kept = {at: segment[at] for at in
                    (word + chance.randrange(8) for word in chance.sample(words, 6))}
            for at in kept:
                segment[at] = chance.choice([0, 1, 0x7f, 0x80, 0xff, chance.randrange(256)])
            for command in [[], ["show", "a"], ["show", "g/b"], ["dump"], ["events"]]:
                done = qstat(*command, status=None)
                assert done.returncode in (0, 1), done.stderr
                assert "Sanitizer" not in done.stderr, done.stderr
                assert_tame(done.stdout + done.stderr)
            for at, byte in kept.items():
                segment[at] = byte

"""qctl apply, export and calendar."""
import datetime
import json
import random
import re
import shlex
import subprocess

import pytest
from conftest import ROOT
from qctl_support import has, listing, ms, refusal, states

EXAMPLE = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/yaml.md").read_text(), re.S)[1]


@pytest.fixture
def apply(qctl, scratch):
    def write_and_apply(text, *options, name="jobs.yaml", **more):
        (scratch / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return qctl("apply", scratch / name, *options, **more)

    return write_and_apply


def is_no_op(done):
    return re.fullmatch(r"(\w+: \d+ unchanged(; |\n))+", done.stdout)


def test_the_manuals_example_however_it_is_saved(apply, qstat):
    apply(EXAMPLE)
    jobs, triggers = listing(qstat, "jobs", "--show-env"), listing(qstat, "triggers")
    has(jobs["etl/load"], timeout_ms=5400000, retries=3, env={"REGION": "eu"})
    has(jobs["etl/alert"], command=["/bin/sh", "-c", 'echo "the load failed" >&2'])
    has(triggers["etl/load"], cron="30 2 * * *", calendar="closed", zone="Europe/Berlin")
    has(triggers["etl/load-launch"], job="etl/load", data={"full": True},
        next_fire_ms=ms("2090-03-01T09:00+00:00"))
    has(qstat.json("queues")[0], name="commands", limit=8)
    for saved in (EXAMPLE.replace("\n", "\r\n"), "\ufeff" + EXAMPLE.strip(), "---\n" + EXAMPLE,
                  EXAMPLE.encode("utf-16"), EXAMPLE.replace("after_on: f", "After-On: F")):
        assert is_no_op(apply(saved))


def test_the_difference_is_shown_and_only_prune_removes(apply, qctl, qstat):
    qctl("add", "by-hand", "--every", "1h", "--", "true")
    apply("jobs: {other: {every: 1h, command: date}}", name="other.yaml")
    apply("jobs: {a: {every: 1h, command: date, env: {KEY: old}}, b: {every: 1h, command: date}}")
    qctl("pause", "a")
    edited = "jobs: {a: {every: 2h, command: date, retries: 2, env: {KEY: secret}}}"
    before = qctl("export").stdout
    shown = apply(edited, "--dry-run", "--prune").stdout
    assert "~ job a\n    env: -KEY +KEY\n    retries: (default) -> 2\n" in shown
    assert "~ trigger a\n    every: 1h -> 2h\n" in shown and "- job b\n" in shown
    assert qctl("export").stdout == before
    apply(edited)
    assert len(states(qstat)) == 4
    apply(edited, "--prune")
    assert states(qstat) == {"a": "paused", "by-hand": "waiting", "other": "waiting"}


@pytest.mark.parametrize("entry, words", [
    ("  evrey: 1s", ["line 5", '"evrey"', '"every"?']),
    ("  every: 90", ["line 5", "90", "unit"]),
    ("  every: 1s\n  EVERY: 2s", ["line 6", "twice"]),
    ("  cron: */5 * * * *", ["line 5", "Quote"]),
    ("  cron: 0 25 * * *", ["line 3", "25"]),
    ("\tevery: 1s", ["line 5", "tab"]),
    ("  at: tomorrow 09:00", ["line 5", "another time"]),
    ("  in: 10m", ["line 5", "at:"]),
    ("  tz: UTC", ["line 3", "no schedule"]),
    ("  every: 1s\n  recover: maybe", ["line 6", "maybe"]),
    ("  every: [1s]", ["line 5", "list"]),
    ("  every: 1s\n  calendar: closed", ["line 3", 'calendar "closed"']),
    ("  after: god", ["line 3", 'job "god"']),
    ("  every:\u00a01s\n  tz: UTC", ["line 5", "no-break"]),
    ("  every: 1s\n```", ["line 6", "Markdown"]),
    ("  every: 1s\n- {name: good, command: date, durable: true}", ["line 6", "good"]),
    ("  every: 1s\nquues: []", ["line 6", '"queues"?']),
    ("  every: 1s\n  input: caf\udce9 x", ["line 6", "UTF-8"]),
    pytest.param("  data: " + "[" * 100000, ["line 5", "deep"], id="deep"),
    pytest.param("  data: {a: [" + "0," * 600000, ["line 5", "too long"], id="long"),
    pytest.param("  data:\n   a0: &a0 [x]" + "".join(
        f"\n   a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]" for i in range(25)), ["aliases"], id="bomb"),
])
def test_a_mistake_is_named_and_nothing_is_applied(apply, store, entry, words):
    text = f"jobs:\n- {{name: good, every: 1s, command: date}}\n- name: x\n  command: a\n{entry}\n"
    refusal(apply(text.encode(errors="surrogateescape"), status=1), "jobs.yaml", *words)
    assert not store.exists()


def test_an_empty_file_prunes_nothing(apply, qstat):
    apply("jobs: {a: {every: 1h, command: date}}")
    refusal(apply("", "--prune", status=1), "jobs: []")
    assert list(states(qstat)) == ["a"]
    apply("jobs: []", "--prune")
    assert states(qstat) == {}


def test_values_keep_their_meaning(apply, qstat, scratch):
    apply("""jobs: {a: {durable: yes, directory: sub/../work, command: [echo, 1.50, no, ~],
      env: {ZIP: 01234, ON: true}, data: {a: 1, b: '1', c: no, d: null, e: 1e3, f: 007}}}""")
    has(listing(qstat, "jobs", "--show-env")["a"], command=["echo", "1.50", "no", "~"],
        directory=str(scratch / "work"), env={"ZIP": "01234", "ON": "true"},
        data={"a": 1, "b": "1", "c": "no", "d": None, "e": 1000.0, "f": "007"})


def test_export_then_apply_changes_nothing_and_copies_everything(apply, qctl, qstat, scratch):
    apply(EXAMPLE + """
  - {name: packed, handler: h, at: now, data: !hex 8201c401ffa161ca3fc00000}
  - {name: unscheduled, handler: h}
triggers:
  - {name: office, job: packed, every: 15m, between: 09:00:30-24:00, weekdays: fri-mon}
  - {name: always, job: packed, every: 15m, weekdays: mon-sun, priority: 0, count: 3}
  - {name: midnight, job: packed, every: 1h, between: 00:00-00:00}
  - {name: monthly, job: packed, every: 1 month, start: 2090-01-31 08:00:00.250, end: 2099-01-01}
""")
    qctl(*shlex.split("calendar add many --annual 02-29 --monthly 1-3 --daily 22:00-06:00 "
                      "--cron '* * * 7 *' --base closed --description x"))
    qctl("add", "null", "--in", "1h", "--jitter", "1.5s", "--", "echo", "", " a\n", b"\xff", "~")
    qctl("import", "-", "--user", "root", input="A='x: y'\n@reboot true\n* * * * * cat%a\udce9")
    exported, sources = qctl("export").stdout, [job["source"] for job in qstat.json("jobs")]
    assert "unscheduled" in exported
    assert is_no_op(apply(exported, "--prune", name="all.yaml", env={"TZ": "Asia/Tokyo"}))
    assert is_no_op(apply(exported, "--prune"))
    assert [job["source"] for job in qstat.json("jobs")] == sources
    apply(exported, "--store", scratch / "copy", env={"TZ": "Asia/Tokyo"})
    assert qctl("export", "--store", scratch / "copy").stdout == exported


def test_a_one_shot_shows_no_count_that_nobody_gave(apply, qctl):
    apply("jobs: {a: {handler: h, at: 2090-01-01}}")
    for schedule, changed in [("at: 2090-01-02", ["at"]),
                              ("every: 1h, count: 1", ["every", "at", "count"])]:
        assert "count" not in qctl("export").stdout
        difference = apply(f"jobs: {{a: {{handler: h, {schedule}}}}}").stdout
        assert re.findall(r"^    (\w+):", difference, re.M) == changed
    assert "count: 1" in qctl("export").stdout


def test_any_data_survives_an_export(apply, qctl, qstat, scratch):
    dice = random.Random(7)
    words = ["", "~", "null", "True", "12", "-0", "1e3", "0x1f", "<<", "a: b", "#", "- x", "'", '"',
             " ", "\n", "\r", "\x1b", "\x85", "\u2028", "\ufeff", "é", "😀", "*", "!hex", "%", "\t"]

    def text():
        return "".join(dice.choices(words, k=dice.choice([1, 1, 2, 5])))

    def value(depth):
        return dice.choice([text, text, dice.random, lambda: dice.randint(-2**63, 2**63 - 1),
                            lambda: dice.choice([None, True, 0.1, 1e300, 2.0, -0.0])] + depth * [
            lambda: [value(depth - 1) for _ in range(dice.randrange(4))],
            lambda: {text(): value(depth - 1) for _ in range(dice.randrange(4))}])()

    data = {f"j{i}": {text(): value(3) for _ in range(4)} for i in range(150)}
    apply("jobs:\n" + "".join(
        f"- {{name: {key}, handler: h, durable: true, data: {json.dumps(json.dumps(item))}}}\n"
        for key, item in data.items()))
    exported = qctl("export").stdout
    assert is_no_op(apply(exported))
    apply(exported, "--store", scratch / "copy")
    copied = listing(qstat, "jobs", "--store", scratch / "copy")
    assert {key: job["data"] for key, job in copied.items()} == data


def test_an_export_revives_no_finished_trigger(apply, qctl, qstat, stage, scratch):
    apply("jobs: {once: {handler: stage, at: 2020-01-01}}")
    stage("end", "ok", "noop", "")
    exported = qctl("export").stdout
    assert is_no_op(apply(exported, "--prune"))
    assert states(qstat) == {"once": "complete"}
    apply(exported, "--store", scratch / "copy")
    assert qstat.json("jobs", "--store", scratch / "copy") == []


@pytest.mark.parametrize("old, new, named", [
    ("a", "z", []), ("z", "a", []), ("z", "new", []), ("a", "new", []),
    ("a", "z", ["a", "m", "z"]), ("z", "a", ["a", "m", "z"])])
@pytest.mark.parametrize("key", ["moved", "a", "z"])
def test_a_trigger_that_moves_during_an_export_is_written_once(apply, qstat, spawn, scratch, key,
                                                               old, new, named):
    """The export has passed job a, and waits for room in its pipe, when the trigger moves."""
    def put_under(job):
        apply(f"jobs: [{{name: {job}, handler: h, triggers: [{{name: {key}, every: 1h}}]}}]",
              name="moves.yaml")

    apply(f"jobs: {{m: {{handler: h, every: 1h, data: {{fill: {'x' * 60000}}}}}}}")
    for job in "az":
        apply(f"jobs: [{{name: {job}, handler: h, triggers: [{{name: {job}2, every: 1h}}]}}]")
    put_under(old)
    export = spawn("qctl", "export", *named, stdout=subprocess.PIPE, pipesize=4096, bufsize=0)
    with export.stdout as pipe:
        start = pipe.read(1)
        put_under(new)
        exported = start + pipe.readall()
    assert export.wait() == 0, export.output()
    apply(exported, "--store", scratch / "copy")
    copied = listing(qstat, "triggers", "--store", scratch / "copy")
    assert sorted(copied) == sorted(["a2", "m", "z2", key])
    assert copied[key]["job"].removeprefix("DEFAULT/") in (old, new)


def days_left(qctl, calendar, cron="0 12 * * *"):
    times = qctl.json("next", cron, "--from", "2030-12-21", "-n", "6", "--calendar", calendar)
    return [datetime.datetime.fromtimestamp(time / 1000, datetime.timezone.utc) for time in times]


def test_calendars_exclude_what_they_say(qctl):
    for name, (options, days) in enumerate({
            "--weekly Sat,sunday": [23, 24, 25, 26, 27, 30],
            "--monthly 21-29,1": [30, 31, 2, 3, 4, 5],
            "--annual 12-24,Dec\\ 25 --base 0": [23, 26, 27, 30, 31, 1],
            "--dates 2030-12-22 --cron '* * 23 * *'": [21, 24, 25, 26, 27, 28]}.items()):
        qctl("calendar", "add", name, *shlex.split(options))
        assert [time.day for time in days_left(qctl, name)] == days
    qctl("calendar", "add", "night", "--daily", "22:00-06:00")
    assert [time.hour for time in days_left(qctl, "night", "0 0,6,7,21,22 * * *")] == [7, 21] * 3
    assert qctl("calendar", "list").stdout.split() == ["0", "1", "2", "3", "night"]


def test_a_replaced_calendar_moves_its_triggers_and_one_in_use_stays(qctl, qstat):
    qctl("calendar", "add", "closed", "--dates", "2090-03-05")
    qctl("add", "job", "--every", "1d", "--start", "2090-03-01", "--calendar", "closed", "--", "id")
    again = ("calendar", "add", "closed", "--dates", "2090-03-01")
    refusal(qctl(*again, status=1), "--replace")
    qctl(*again, "--replace")
    assert qstat.json("triggers")[0]["next_fire_ms"] == ms("2090-03-02T00:00+00:00")
    refusal(qctl("calendar", "rm", "closed", status=1), "closed")
    qctl("rm", "job")
    qctl("calendar", "rm", "closed")
    assert qstat.json("calendars") == []


def test_holiday_files_as_people_save_them(qctl):
    for text in ("2030-12-24\n2030-12-25\n", "\ufeff2030-12-24\r\n\r\n# why\r\n 2030/12/25 # 2031",
                 'Holidays 2030\ndate,name\n"2030-12-24","Eve"\n2030-12-25 00:00:00,Day\n,\n',
                 "Heiligabend;24.12.2030\rWeihnachten;25.12.2030", "24 DEC 2030\tEve\n20301225",
                 "December 24, 2030\n2030-12-25T00:00:00"):
        qctl("calendar", "add", "closed", "--holidays", "-", "--replace", input=text)
        assert 'dates: ["2030-12-24", "2030-12-25"]' in qctl("calendar", "show", "closed").stdout
    for line, cause in {"01/02/2030": "day or the month", "2030-02-30": "end of its month",
                        "2030-13-01": "not a date", "2030-12-24 to 2030-12-31": "more than one",
                        "Easter": "not a date"}.items():
        refusal(qctl("calendar", "add", "x", "--holidays", "-", input=f"2030-01-01\n{line}",
                     status=1), "line 2", line, cause)

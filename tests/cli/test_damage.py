"""A damaged segment gives errors, never a crash or a hang, and is rebuilt from disk."""
import os
import random
import re
import signal

import pytest

from pools import alive, site_fixture  # noqa: F401
from qstat_support import assert_tame, segment_of

JOBS = """
calendars:
  - {name: closed, weekly: [sat, sun], dates: [2090-12-24], tz: Europe/Berlin}
queues:
  - {name: commands, limit: 8}
jobs:
  - {name: etl/load, command: [date, --iso-8601], env: {A: b}, cron: 30 2 1 1 *, calendar: closed,
     tz: Asia/Tokyo, data: {list: [1, two, {three: 3.5}]}}
  - {name: etl/alert, command: echo failed, after: etl/load, after_on: failure}
  - {name: etl/a-name-too-long-to-lie-in-its-record, handler: h, every: 3 months, at: 2090-01-01}
  - {name: etl/office, handler: h, every: 1h, between: "09:00-17:00", start: 2090-01-01}
""" + "".join(f"  - {{name: many/{i}, handler: h, at: 2090-01-01}}\n" for i in range(40))

LOOKS = [[], ["jobs"], ["triggers"], ["triggers", "-n", "5"], ["triggers", "etl/load"], ["runs"],
         ["workers"], ["groups"], ["calendars"], ["queues"], ["show", "etl/load"], ["show", "held"],
         ["events"], ["health"], ["metrics"], ["dump"], ["dump", "--msgpack"], ["jobs", "--json"]]


@pytest.fixture
def populate(qctl, qstat, stage, scratch):
    """Makes a small store with a history and a run going on, and returns that run's worker."""

    def make(durability="sync"):
        qctl("init", "--jobs", 64, "--triggers", 64, "--workers", 4, "--data-bytes", "64KiB",
             "--durability", durability)
        (scratch / "jobs.yaml").write_text(JOBS)
        qctl("apply", scratch / "jobs.yaml")
        qctl("pause", "--group", "many")
        qctl("add", "failing", "--every", "1000d", "--handler", "stage")
        stage("end", "failed", "noop", "it broke")
        qctl("add", "held", "--every", "1000d", "--handler", "stage")
        return stage("hold")

    return make


def kill(process):
    process.kill()
    process.wait()


def overwrite(segment, offset, content):
    with segment.open("r+b") as file:
        os.pwrite(file.fileno(), content, offset)


def durable_state(qctl, qstat):
    fields = ("key", "state", "times_fired", "next_fire_ms")
    triggers = sorted([trigger[name] for name in fields] for trigger in qstat.json("triggers")
                      if trigger["key"] != "DEFAULT/held")
    return qctl("export").stdout, triggers, qstat.json("runs", "failing")


@pytest.mark.parametrize("seed", range(2))
def test_damaged_bytes_never_crash_or_hang_qstat_or_check(qctl, qstat, populate, seed):
    kill(populate("memory"))  # which is never rebuilt, so its bytes can be put back
    segment, chance = segment_of(qstat), random.Random(seed)
    pristine = segment.read_bytes()
    # Damage to the first bytes would stop each program at once, and hide all the rest.
    in_use = [found.start() for found in re.finditer(b"[^\0]", pristine) if found.start() > 4096]
    refusals = 0
    for _ in range(300 if os.environ.get("QSHM_LONG") == "1" else 10):
        for offset in chance.sample(in_use, chance.choice([3, 30, 300])):
            overwrite(segment, offset, chance.choice([b"\0", b"\xff" * 4, chance.randbytes(1)]))
        looks = [(qstat, look) for look in chance.sample(LOOKS, 6)]
        for program, words in [*looks, (qctl, ["check"])]:
            done = program(*words, status=None)
            assert done.returncode in (0, 1), done
            assert not re.search("Sanitizer|runtime error", done.stderr), done.stderr
            for_people = not {"metrics", "--msgpack"} & set(words)
            assert_tame(done.stderr + done.stdout * for_people)
        refusals += "is damaged" in done.stderr
        overwrite(segment, 0, pristine)
    assert refusals >= 5
    qctl("check")


def scramble_a_key(segment):
    for found in re.finditer(b"office", segment.read_bytes()):
        overwrite(segment, found.start(), b"O")


DAMAGE = {
    "a key": scramble_a_key,
    "noise": lambda segment: overwrite(
        segment, 4096, random.Random(1).randbytes(segment.stat().st_size - 4096)),
    "zeroed": lambda segment: overwrite(segment, 0, bytes(segment.stat().st_size)),
    "halved": lambda segment: os.truncate(segment, segment.stat().st_size // 2),
    "emptied": lambda segment: os.truncate(segment, 0),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_segment_is_rebuilt_with_nothing_lost(qctl, qstat, populate, damage):
    kill(populate())
    before, segment = durable_state(qctl, qstat), segment_of(qstat)
    DAMAGE[damage](segment)
    assert qstat("jobs", status=None).returncode in (0, 1)
    if damage in ("a key", "noise"):  # the others are seen by whoever opens the store
        assert "rebuilt from disk" in qctl("check", status=1).stderr
    assert qctl("check").stdout == "ok: 46 jobs and 46 triggers\n"
    assert durable_state(qctl, qstat) == before
    assert [run["outcome"] for run in qstat.json("runs", "held")] == ["crashed"]
    assert not segment.exists()


@pytest.mark.parametrize("damage", ["a key", "zeroed", "emptied"])
def test_a_damaged_memory_store_is_never_passed_off_as_empty(qctl, qstat, populate, damage):
    kill(populate("memory"))
    DAMAGE[damage](segment_of(qstat))
    for _ in range(2):
        assert "qctl destroy" in qctl("check", status=1).stderr
    qctl("destroy", "--yes")


@pytest.mark.parametrize("damage", ["a key", "zeroed", "emptied"])
def test_a_pool_goes_on_from_disk_and_repeats_no_fire(qctl, qstat, populate, site, damage,
                                                      env):
    if damage == "emptied":  # the SIGBUS is expected, so it is nothing for a sanitizer to report
        env["ASAN_OPTIONS"] = env.get("ASAN_OPTIONS", "") + ":handle_sigbus=0"
    kill(populate())
    site.add("tick", "echo $QSHM_SCHEDULED_MS >> ticks", "--misfire", "ignore", every="200ms")
    before, segment, pool = qctl("export").stdout, segment_of(qstat), site.pool()
    site.lines("ticks", 2)
    workers = site.workers()
    DAMAGE[damage](segment)
    if damage == "a key":
        qctl("check", status=1)
    elif damage == "emptied":  # no process survives the loss of its pages; a service is restarted
        assert pool.wait(30) in (-signal.SIGBUS, 1)
        site.wait(lambda: not any(map(alive, workers)))
        pool = site.pool()
    site.wait(lambda: not segment.exists())
    ticks = site.lines("ticks", len(site.lines("ticks")) + 2)
    assert len(set(ticks)) == len(ticks)
    assert pool.poll() is None
    assert qctl("export").stdout == before
    qctl("check")

"""Values, declarations and one-off jobs, with no worker running."""
import functools
import os
import pickle
from datetime import date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import msgpack
import pytest

import qshm

UTC = timezone.utc
LATER = datetime(2090, 7, 1, 9, tzinfo=UTC)


def nothing(run):
    pass


def nested(levels):
    return functools.reduce(lambda inner, _: [inner], range(levels), 0)


@pytest.mark.parametrize("at, tz", [
    (LATER, None),
    (LATER, "Asia/Tokyo"),
    (LATER.timestamp(), None),
    (LATER - timedelta(microseconds=999), None),
    (datetime(2090, 7, 1, 5), None),
    (datetime(2090, 7, 1, 11), "Europe/Berlin"),
    (datetime(2090, 7, 1, 11), ZoneInfo("Europe/Berlin")),
    (datetime(2090, 7, 1, 9), UTC),
    (datetime(2090, 7, 1, 18, tzinfo=ZoneInfo("Asia/Tokyo")), None),
    (date(2090, 7, 1), "Pacific/Gambier"),
    ("2090-07-01 05:00", None),
    ("2090-07-01 11:00", "Europe/Berlin"),
    ("2090-07-01T09:00:00Z", "Europe/Berlin"),
])
def test_a_time_without_an_offset_is_in_the_given_or_the_local_zone(jobs, local_zone, at, tz):
    local_zone("America/New_York")
    jobs.add("once", "somewhere", at=at, tz=tz)
    assert jobs.get("once").next_fire == LATER


@pytest.mark.parametrize("every", ["1h30m", "1.5 hours", 5400, 5400.0, timedelta(minutes=90)])
def test_durations(jobs, every):
    jobs.add("often", "somewhere", every=every)
    assert [trigger.every for trigger in jobs.triggers("often")] == [timedelta(minutes=90)]


@pytest.mark.parametrize("options, error, words", [
    ({"every": "90"}, ValueError, "unit"),
    ({"every": 0}, ValueError, "every=0"),
    ({"every": "0s"}, ValueError, "0s"),
    ({"every": float("nan")}, ValueError, "nan"),
    ({"every": True}, TypeError, "every"),
    ({"every": -1}, ValueError, "every=-1"),
    ({"every": 1, "tz": "Europe/Berln"}, ValueError, "Berln"),
    ({"recover": "no"}, TypeError, "recover must be a bool"),
    ({"delay": 1e300}, ValueError, "delay"),
    ({"at": 0}, ValueError, "1970"),
    ({"at": LATER.timestamp() * 1000}, ValueError, "seconds"),
    ({"at": timedelta(hours=1)}, TypeError, "at must be"),
    ({"at": LATER, "delay": 1}, ValueError, "at and delay"),
    ({"cron": "* * * * *", "every": 1}, ValueError, "cron and every"),
    ({"cron": "61 * * * *"}, ValueError, "61"),
    ({"cron": ""}, ValueError, "cron"),
    ({"cron": "0 0 30 2 *"}, ValueError, "never"),
    ({"cron": "0 9 * * *", "tz": "Europe/Berln"}, ValueError, "Berln"),
    ({"at": datetime(2090, 1, 1), "tz": "Europe/Berln"}, ValueError, "Berln"),
    ({"cron": "0 9 * * *", "tz": timezone(timedelta(hours=2))}, ValueError, "IANA"),
    ({"every": 1, "count": 0}, ValueError, "count=0"),
    ({"every": 1, "misfire": "sometimes"}, ValueError, "do_nothing"),
    ({"priority": 2**40}, ValueError, "priority"),
    ({"description": "a\0b"}, ValueError, "NUL"),
    ({"data": [1]}, TypeError, "data must be a dict"),
    ({"data": {"a": {1, 2}}}, ValueError, "MessagePack"),
    ({"data": {"a": {(1, 2): 3}}}, ValueError, "MessagePack"),
    ({"data": {"a": 2**70}}, ValueError, "MessagePack"),
    ({"data": {"a": datetime(2090, 1, 1)}}, ValueError, "aware"),
    ({"data": {"a": "x" * 70000}}, ValueError, "65536 bytes"),
    ({"data": {"a": [LATER] * 12000}}, ValueError, "65536 bytes"),
    ({"data": {"a": "\udcff"}}, ValueError, "surrogate"),
    ({"data": {"a": nested(30)}}, ValueError, "30 levels"),
    ({"data": {"a": datetime.max.replace(tzinfo=ZoneInfo("America/Lima"))}}, ValueError, "range"),
])
def test_bad_input_is_named_and_changes_nothing(jobs, options, error, words):
    jobs.add("kept", "somewhere", at=LATER)
    with pytest.raises(error, match=words):
        jobs.add("kept", "elsewhere", **options)
    assert [(job.handler, job.next_fire) for job in jobs.jobs()] == [("somewhere", LATER)]


def test_data_comes_back_as_it_was_given(jobs):
    data = {"text": "grüß\n\0", "raw": b"\xff", "list": [1, 2.5, None, True], "when": LATER,
            "by_id": {7: "seven"}}
    jobs.add("grüße/Zoë", "somewhere", at=LATER, data=data)
    assert jobs.get("grüße/Zoë").data == data


def test_data_is_the_messagepack_that_others_read_and_write(jobs):
    edges = [sign * 2**bits + step for bits in (5, 7, 8, 15, 16, 31, 32, 62) for sign in (1, -1)
             for step in (-1, 0)]
    times = [datetime(year, 1, 2, microsecond=fraction, tzinfo=ZoneInfo("Asia/Tokyo"))
             for year in (1, 1969, 2027, 2200, 9999) for fraction in (0, 999_999)]
    data = {"ints": [*edges, -2**63, 2**64 - 1], "times": times, "deep": nested(29),
            "sizes": [["é" * n, bytes(n), [None] * n, dict.fromkeys(range(n), -0.1)]
                      for n in (0, 15, 16, 128, 256)]}
    packed = qshm._values.pack(data)
    assert msgpack.unpackb(packed, strict_map_key=False, timestamp=3) == data
    assert qshm._values.unpack(msgpack.packb(data, datetime=True)) == data
    jobs.add("all", "somewhere", at=LATER, data=data)
    assert jobs.get("all").data == data


def test_a_delay_that_has_passed_means_now(jobs):
    before = datetime.now(UTC)
    jobs.add("late", "somewhere", delay=timedelta(days=-1))
    assert before <= jobs.get("late").next_fire < before + timedelta(minutes=1)


@pytest.mark.parametrize("options", [{"prune": "0"}, {"prefork": "no"}, {"loop": "uvloop"}])
def test_start_does_not_guess_what_text_means(jobs, options):
    with pytest.raises(TypeError, match=f"{next(iter(options))} must be"):
        jobs.start(**options)


def test_a_one_off_is_replaced_and_cancelled_by_its_key(jobs):
    jobs.add("reminder/1", "remind", delay="1h", data={"n": 1})
    jobs.add("reminder/1", "remind", at=LATER, data={"n": 2})
    assert [(job.data, job.next_fire) for job in jobs.jobs()] == [({"n": 2}, LATER)]
    assert [jobs.cancel("reminder/1"), jobs.cancel("reminder/1")] == [True, False]
    assert jobs.get("reminder/1") is None and not list(jobs.triggers())


def test_a_declared_job_outlives_cancel_but_not_remove(jobs):
    jobs.job(every="1h")(nothing)
    jobs.declare()
    assert not jobs.cancel("nothing") and jobs.get("nothing").source == "test"
    assert [jobs.remove("nothing"), jobs.remove("nothing")] == [True, False]


def test_a_batch_is_all_or_nothing(jobs):
    jobs.add("old", "remind", at=LATER)
    with pytest.raises(qshm.InvalidError), jobs.batch() as batch:
        batch.remove("old")
        batch.add("good", "remind", at=LATER)
        batch.add("bad", "remind", cron="61 * * * *")
    assert [job.key for job in jobs.jobs()] == ["DEFAULT/old"]
    with jobs.batch() as batch:
        batch.remove("old")
        batch.remove("unknown")
        batch.add("DEFAULT/good", "remind", at=LATER, data={"n": 1})
        batch.add("good", "remind", at=LATER, data={"n": 2})
    assert [(job.key, job.data) for job in jobs.jobs()] == [("DEFAULT/good", {"n": 2})]
    with pytest.raises(RuntimeError, match="ended"):
        batch.add("late", "remind")


def test_a_full_store_says_what_to_do_and_that_works(store, caplog):
    with qshm.Store(store, jobs=64) as small:
        with pytest.raises(qshm.FullError, match="larger jobs=") as full:
            for n in range(1000):
                small.add(f"reminder/{n}", "remind", at=LATER, data={"n": n})
        assert str(pickle.loads(pickle.dumps(full.value))) == str(full.value)
        qshm.Store(store, jobs=20_000).close()
        assert "keeps its size" in caplog.text
    with qshm.Store(store, jobs=20_000) as large:
        with large.batch() as batch:
            for n in range(n, 20_000):
                batch.add(f"reminder/{n}", "remind", at=LATER, data={"n": n, "text": "x" * 100})
        assert sorted(job.data["n"] for job in large.jobs()) == list(range(20_000))


def test_pause_and_resume(jobs):
    def paused():
        return {job.key for job in jobs.jobs() if job.paused}

    for key in ("a/1", "a/2", "b/1"):
        jobs.add(key, "remind", at=LATER)
    jobs.pause("b/1")
    assert paused() == {"b/1"}
    jobs.resume("b/1")
    jobs.pause(group="a")
    jobs.add("a/3", "remind", at=LATER)
    assert paused() == {"a/1", "a/2", "a/3"} == {job.key for job in jobs.jobs(group="a")}
    jobs.resume(group="a")
    assert paused() == set()
    with pytest.raises(qshm.NotFoundError, match="c/1"):
        jobs.pause("c/1")
    with pytest.raises(TypeError):
        jobs.pause()


def deploy(store, schedules, source="web", **options):
    with qshm.Store(store, source=source) as opened:
        for key, every in schedules.items():
            opened.job(key, every=every)(nothing)
        opened.declare(**options)
        return {trigger.job.split("/")[1]: trigger for trigger in opened.triggers()}


def test_declaring_again_changes_nothing_and_pruning_is_asked_for(store, jobs, wait_until):
    deploy(store, {"theirs": "1h"}, source="other")
    jobs.add("one-off", "remind", at=LATER)
    first = deploy(store, {"same": "1h", "changed": "1h", "removed": "1h"})
    wait_until(lambda: datetime.now(UTC) > first["same"].next_fire + timedelta(milliseconds=5))
    jobs.pause("changed")
    second = deploy(store, {"same": "1h", "changed": "2h"})
    assert second["same"] == first["same"] and second["removed"] == first["removed"]
    assert (second["changed"].every, second["changed"].state) == (timedelta(hours=2), "paused")
    assert set(deploy(store, {"same": "1h"}, prune=True)) == {"same", "theirs", "one-off"}


def test_a_bad_schedule_is_refused_at_its_decorator_and_an_odd_one_is_pointed_out(jobs, caplog):
    with pytest.raises(qshm.InvalidError, match="25"):
        jobs.job(cron="0 25 * * *")
    with pytest.raises(qshm.InvalidError, match="Europe/Berlin"):
        jobs.job(cron="0 3 * * *", tz="Berlin")
    with pytest.raises(TypeError, match="schedule"):
        jobs.job(nothing)
    with pytest.raises(qshm.InvalidError, match="tz"):
        jobs.job(tz="UTC")
    jobs.job(cron="*/45 * * * *")
    jobs.add("hourly", "somewhere", cron="*/60 * * * *")
    assert "45" in caplog.messages[0] and "60" in caplog.messages[1]


def test_one_name_never_stands_for_two_functions(jobs):
    def closure(n):
        return lambda run: n

    jobs.handler(closure(1), name="numbered")
    with pytest.raises(qshm.ExistsError, match="two handlers"):
        jobs.handler(closure(2), name="numbered")
    with pytest.raises(qshm.InvalidError, match="no name"):
        jobs.handler(functools.partial(nothing))
    with pytest.raises(qshm.InvalidError, match="not a handler"):
        jobs.add("key", nothing)
    jobs.job(every=1)(nothing)
    with pytest.raises(qshm.ExistsError, match="defined twice"):
        jobs.job(every=2)(nothing)
    for n in (1, 2):
        jobs.job(f"tenant/{n}", every=1)(closure(n))
    jobs.declare()
    assert {job.handler for job in jobs.jobs()} == {"nothing", "tenant/1", "tenant/2"}


@pytest.mark.parametrize("function", [lambda a, b: None, lambda run: (yield), "text"])
def test_what_cannot_be_a_handler_is_refused(jobs, function):
    with pytest.raises(TypeError):
        jobs.handler(function, name="odd")


def test_names_are_the_same_however_the_module_is_run(write, run_python, ledger):
    write("shop/__init__.py")
    write("shop/tasks.py", """
        store = qshm.Store()
        @store.job(every="1h")
        def sweep(run): ...
        store.declare()
        note("names", names=[(job.key, job.handler, job.source) for job in store.jobs()])
    """)
    for arguments in (["shop/tasks.py"], ["-m", "shop.tasks"], ["-c", "import shop.tasks"]):
        run_python(*arguments)
    assert len(ledger("names", names=[["DEFAULT/sweep", "sweep", "python:shop.tasks"]])) == 3


def test_a_module_that_is_both_main_and_imported_defines_its_jobs_once(write, run_python):
    write("shared.py", "store = qshm.Store()")
    write("tasks.py", """
        from shared import store
        @store.job(every="1h")
        def sweep(run): ...
        if __name__ == "__main__":
            import tasks
            store.declare()
            store.add("extra", sweep, delay="1h")
            print(sorted(job.key for job in store.jobs()))
    """)
    assert run_python("tasks.py").stdout == "['DEFAULT/extra', 'DEFAULT/sweep']\n"


def test_a_relative_path_survives_a_change_of_directory(scratch, monkeypatch):
    monkeypatch.chdir(scratch)
    opened = qshm.Store("store")
    opened.add("kept", "remind", at=LATER)
    opened.close()
    os.chdir("store")
    with opened:
        assert opened.get("kept").next_fire == LATER

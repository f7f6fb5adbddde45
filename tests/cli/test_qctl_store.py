"""qctl on the store as a whole: upkeep, damage, other users and hostile surroundings."""
import os
import pathlib
import pwd
import shutil
import signal
import subprocess

import pytest
from conftest import Program
from qctl_support import LATER, listing, on_terminal, refusal, states

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")


def segment_of(store):
    return pathlib.Path("/dev/shm" + (store / "segment").read_text().strip())


@pytest.fixture
def job(qctl):
    qctl("add", "job", "--at", LATER, "--", "true")


@pytest.fixture
def nobody():
    return pwd.getpwnam("nobody")


@pytest.fixture
def their_qctl(scratch, store, env, bin_dir, nobody):
    """qctl as the user nobody, who may be unable to reach the build."""
    program = Program(shutil.copy(bin_dir / "qctl", scratch), env)
    store.mkdir(0o700)
    os.chown(store, nobody.pw_uid, nobody.pw_gid)
    return lambda *arguments, **options: program(
        *arguments, user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[], cwd="/", **options)


@pytest.fixture
def unshare(env, bin_dir):
    """Runs a script in new namespaces, with qctl as $0."""
    def run(namespaces, setup, script, **options):
        command = ["unshare", *namespaces, "sh", "-c"]
        if subprocess.run([*command, setup], capture_output=True).returncode != 0:
            pytest.skip("this host allows no new namespaces")
        return Program(command[0], env)(*command[1:], f"{setup} && {script}", bin_dir / "qctl",
                                        **options)

    return run


def test_init_may_be_repeated_but_not_with_other_settings(qctl):
    settings = "init --jobs 10 --triggers 30 --workers 5 --durability MEMORY".split()
    assert "10 jobs, 30 triggers and 5 workers" in qctl(*settings).stdout
    assert "exists already" in qctl(*settings).stdout
    refusal(qctl("init", "--durability", "sync", status=1), "qctl resize")


def test_racing_creators_share_one_store(spawn, qstat):
    racers = [spawn("qctl", "add", f"j{i}", "--at", LATER, "--", "true") for i in range(6)]
    assert [racer.wait(30) for racer in racers] == [0] * 6
    assert sum("created a store" in racer.output() for racer in racers) == 1
    assert len(qstat.json("jobs")) == 6


@pytest.mark.parametrize("durability", ["sync", "memory"])
def test_resize_loses_nothing(qctl, qstat, durability):
    qctl("init", "--jobs", "2", "--durability", durability)
    qctl("apply", "-", input="jobs: {a: {every: 1h, command: id}, b: {every: 1h, command: id}}")
    qctl("pause", "b")
    refusal(qctl("resize", "--jobs", "1", status=1))
    assert "room for 9 jobs" in qctl("resize", "--jobs", "9").stdout
    assert states(qstat) == {"a": "waiting", "b": "paused"}


def test_a_store_in_use_is_not_replaced(qctl, qstat, job, stage, scratch):
    qctl("add", "held", "--every", "1h", "--handler", "stage")
    holder = stage("hold")
    qctl("backup", scratch / "backup")
    qctl("compact")
    for command in (["destroy", "--yes"], ["resize", "--jobs", "9"], ["check", "--salvage"],
                    ["restore", scratch / "backup", "--replace", "--run-overdue"]):
        refusal(qctl(*command, status=1), str(holder.pid))
    assert qctl("check").stdout == "ok: 2 jobs and 2 triggers\n"


def test_destroy_removes_the_segment_and_the_files(qctl, job, store):
    segment = segment_of(store)
    refusal(qctl("destroy", status=2), "--yes")
    assert segment.exists()
    qctl("destroy", "--yes")
    assert not segment.exists() and not list(store.glob("*"))


def test_restore_asks_about_overdue_fires(qctl, qstat, env, scratch):
    qctl("add", "late", "--every", "1000d", "--start", "2020-01-01", "--", "true")
    due = qstat.json("triggers")[0]["next_fire_ms"]
    backup, copy = scratch / "backup", scratch / "copy"
    qctl("backup", backup)
    refusal(qctl("restore", backup, "--store", copy, status=2), "1 fire", "--skip-overdue")
    assert not copy.exists()
    status, shown = on_terminal(env, "restore", backup, "--store", copy, typed="skip\n")
    assert status == 0 and "1 fire is overdue" in shown
    assert qstat.json("triggers", "--store", copy)[0]["next_fire_ms"] > due
    refusal(qctl("restore", backup, "--store", copy, status=1), "--replace")
    qctl("restore", backup, "--store", copy, "--run-overdue", "--replace")
    assert qstat.json("triggers", "--store", copy)[0]["next_fire_ms"] == due


def test_a_backup_goes_through_a_pipe_unless_it_is_cut(qstat, job, env, bin_dir, store, scratch):
    def pipe(middle, **options):
        return Program("sh", env)("-c", f'"$0" backup - | {middle} | "$0" restore - --store "$1"',
                                  bin_dir / "qctl", scratch / "copy", **options)

    assert "/proc" not in pipe("head -c -3", status=1).stderr
    assert not (scratch / "copy").exists()
    pipe("cat")
    assert list(listing(qstat, "jobs", "--store", scratch / "copy")) == ["job"]
    assert not list(store.glob("backup*"))


def test_a_backup_replaces_no_file_of_the_store_and_no_pipe(qctl, job, store, scratch):
    refusal(qctl("backup", "settings", cwd=store, status=1), "in the store")
    os.mkfifo(scratch / "pipe")
    refusal(qctl("backup", scratch / "pipe", status=1), "not a regular file")
    qctl("check")


def test_salvage_keeps_what_it_can_of_a_damaged_journal(qctl, qstat, store):
    for key in ("first", "damaged", "third", "last"):
        qctl("add", key, "--at", LATER, "--", "true")
    segment_of(store).unlink()
    journal = next(path for path in store.glob("journal*") if b"damaged" in path.read_bytes())
    damaged = journal.read_bytes().replace(b"damaged", b"dAmaged", 1)
    journal.write_bytes(damaged)
    refusal(qctl("check", status=1), journal.name, "--salvage")
    assert journal.name in qctl("check", "--salvage").stdout
    assert sorted(states(qstat)) == ["first", "last", "third"]
    assert any(path.is_file() and path.read_bytes() == damaged for path in store.rglob("*"))


def test_ctrl_z_never_stops_qctl_inside_the_lock(qctl, spawn, scratch):
    qctl("init", "--jobs", "20000", "--durability", "memory")
    (scratch / "tab").write_text("".join(f"@daily true {i}\n" for i in range(10000)))
    qctl("import", scratch / "tab", "--user", "root")
    stops = 0
    for command in ("check", "pause --all", "resume --all", "clear --yes"):
        # The kernel drops SIGTSTP in a session of its own.
        process = spawn("qctl", *command.split(), start_new_session=False, preexec_fn=os.setpgrp)
        while True:
            os.kill(process.pid, signal.SIGTSTP)
            event = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            if event.si_code != os.CLD_STOPPED:
                break
            stops += 1
            qctl("queue", "limit", "commands", stops)
            os.kill(process.pid, signal.SIGCONT)
            try:
                process.wait(0.004)
                break
            except subprocess.TimeoutExpired:
                pass
        assert process.wait() == 0
    assert stops


def test_a_copied_directory_is_a_separate_store(qctl, qstat, job, store, scratch):
    copy = shutil.copytree(store, scratch / "copy", ignore=shutil.ignore_patterns("wake.*"))
    qctl("pause", "job", "--store", copy)
    assert segment_of(copy) != segment_of(store)
    assert states(qstat) == {"job": "waiting"}
    qctl("destroy", "--yes", "--store", copy)
    assert segment_of(store).exists()


def test_a_segment_unlinked_in_use_gives_one_store(qctl, qstat, job, spawn, store, wait_until):
    pool = spawn("qpool", "--workers", "1")
    wait_until(lambda: qstat.json("workers"))
    segment_of(store).unlink()
    wait_until(lambda: qctl("add", "new", "--durable", "--", "echo", "ran",
                            status=None).returncode == 0)
    assert qctl("run", "new", "--wait").stdout == "ran\n"
    assert sorted(listing(qstat, "jobs")) == ["job", "new"] and pool.poll() is None


def test_a_store_that_others_can_write_is_refused(qctl, job, store):
    for path in (store, store / "settings", next(store.glob("journal*")), segment_of(store)):
        mode = path.stat().st_mode
        path.chmod(mode | 0o002)
        refusal(qctl("pause", "job", status=1), path.name)
        path.chmod(mode)
    qctl("pause", "job")


def test_a_link_in_the_store_is_refused(qctl, job, store, scratch):
    for path in (store / "settings", store / "lock", store / "segment", *store.glob("journal*")):
        moved = path.rename(scratch / "moved")
        before = moved.read_bytes()
        path.symlink_to(moved)
        refusal(qctl("pause", "job", status=1), path.name)
        assert moved.read_bytes() == before
        moved.replace(path)


@needs_root
def test_another_users_store_is_refused(their_qctl, qctl, store, scratch):
    qctl("add", "job", "--at", LATER, "--store", scratch / "roots", "--", "true")
    for mode in (0o700, 0o755):
        (scratch / "roots").chmod(mode)
        refusal(their_qctl("pause", "job", "--store", scratch / "roots", status=1), "roots")


@needs_root
def test_a_squatted_segment_name_is_never_used(qctl, qstat, job, store, nobody):
    squatted = segment_of(store)
    forged = squatted.read_bytes()
    squatted.unlink()
    squatted.write_bytes(forged)
    try:
        squatted.chmod(0o600)
        os.chown(squatted, nobody.pw_uid, nobody.pw_gid)
        done = qctl("pause", "job", status=None)
        assert squatted.name in done.stderr if done.returncode else segment_of(store) != squatted
        assert not squatted.exists() or squatted.read_bytes() == forged
    finally:
        squatted.unlink(missing_ok=True)


@needs_root
def test_root_acts_as_the_owner_but_names_its_own_files(their_qctl, qctl, store, scratch, nobody):
    private = scratch / "private"
    private.mkdir(0o700)
    (private / "tab").write_text("@daily true")
    (private / "jobs.yaml").write_text("jobs: {b: {every: 1h, command: id}}")
    (private / "days").write_text("2030-12-25")
    for command in ("add a --in 1h -- true", "import tab --user nobody", "apply jobs.yaml",
                    "calendar add closed --holidays days", "compact", "backup backup",
                    "clear --yes", "resize --jobs 99", "restore backup --skip-overdue",
                    "check --salvage"):
        qctl(*command.split(), cwd=private)
        owners = {(path.lstat().st_uid, path.lstat().st_gid)
                  for path in (store, segment_of(store), *store.rglob("*"))}
        assert owners == {(nobody.pw_uid, nobody.pw_gid)}, command
    assert (private / "backup").stat().st_mode & 0o777 == 0o600
    assert their_qctl("check").stdout == "ok: 3 jobs and 3 triggers\n"


def test_another_pid_namespace_is_refused_while_the_store_is_in_use(qctl, qstat, stage, unshare):
    qctl("add", "job", "--every", "1h", "--handler", "stage")
    holder = stage("acquire")
    foreign = (["--pid", "--fork", "--mount-proc"], "true", '"$0" pause job')
    refusal(unshare(*foreign, status=1), "namespace")
    holder.kill()
    holder.wait()
    unshare(*foreign)
    assert states(qstat) == {"job": "paused"}


def test_a_full_dev_shm_is_explained(unshare, qctl):
    small = "mount -t tmpfs -o size=1m tmpfs /dev/shm"
    refusal(unshare(["--mount"], small, '"$0" add job --every 1s -- true', status=1), "--shm-size")
    qctl("add", "job", "--every", "1s", "--", "true")


def test_closed_standard_descriptors_harm_nothing(qctl, qstat, store):
    def close_them():
        os.closerange(0, 3)

    qctl("import", "-", "--user", "nobody", input="@daily true")
    qctl("add", "job", "--every", "1h", "--", "true", preexec_fn=close_them)
    qctl("import", "-", "--user", "nobody", preexec_fn=close_them, status=1)
    assert [file for file in store.iterdir() if b"no worker" in file.read_bytes()] == []
    assert len(qstat.json("jobs")) == 2


def test_a_umask_does_not_lock_the_owner_out(qctl, store):
    qctl("add", "job", "--every", "1h", "--", "true", umask=0o277)
    assert {file.stat().st_mode & 0o777 for file in store.iterdir()} == {0o600}


@needs_root
def test_a_store_that_may_not_be_made_says_so(their_qctl, scratch):
    assert "Permission denied" in their_qctl("init", "--store", scratch / "new", status=1).stderr

"""What becomes of a command's processes on timeout, cancellation and the death of the pool."""
import os
import signal
import sys

import pytest

from pools import alive, site_fixture, state  # noqa: F401

# Orphans in sessions of their own, with no environment. One has closed the run's guard, and one
# has reset its limits as su does.
ORPHAN = f"""{sys.executable} -Sc 'import resource, subprocess; %s; print(subprocess.Popen(
    ["/bin/sleep", "600"], start_new_session=True, env={{}}, close_fds=%s).pid)' >>tree;"""
UNGUARDED = ORPHAN % ("pass", True)
UNMARKED = ORPHAN % ("resource.setrlimit(10, (-1, -1))", False)

# The first run makes a tree that outlasts SIGTERM. Later runs write down what they find of it.
TREE_THEN_LOOK = """
if [ -e tree ]; then
    for pid in $(cat tree); do grep -s '^State:.[^ZX]' /proc/$pid/status; done >>survivors
    echo $QSHM_RECOVERING $QSHM_ATTEMPT $QSHM_SCHEDULED_MS >>later
    exit
fi
trap '' TERM
echo $$ >>tree
sleep 600 & echo $! >>tree
%s
echo $PPID >worker
wait
"""
FIRST_THEN_LOOK = TREE_THEN_LOOK % (UNGUARDED + UNMARKED)


def grown_tree(site):
    site.lines("worker")
    return site.pids("tree")


def kill_worker(site):
    os.kill(int(site.lines("worker")[0]), signal.SIGKILL)


def test_b6_a_killed_workers_tree_is_gone_before_the_one_recovery(site):
    site.add("job", FIRST_THEN_LOOK, "--recover")
    site.pool()
    tree = grown_tree(site)
    kill_worker(site)
    crashed, recovered = site.ended("job", 2)
    assert (crashed["outcome"], recovered["outcome"]) == ("crashed", "ok")
    assert site.lines("later") == [f"1 2 {crashed['scheduled_ms']}"]
    assert (site.dir / "survivors").read_text() == ""
    site.wait(lambda: not any(state(pid) for pid in tree))


def test_b6_a_job_that_asked_for_no_recovery_is_not_run_again(site):
    site.add("job", FIRST_THEN_LOOK)
    pool = site.pool()
    tree = grown_tree(site)
    kill_worker(site)
    site.ended("job")
    site.wait(lambda: "job run 1: crashed" in pool.output())
    assert not any(map(alive, tree))
    pool.terminate()
    assert pool.wait() == 0
    assert [run["outcome"] for run in site.runs("job")] == ["crashed"]


@pytest.mark.parametrize("successor", ["starts later", "is running"])
def test_a_killed_pools_tree_is_gone_before_the_job_runs_again(site, successor):
    site.add("job", FIRST_THEN_LOOK, every="100ms")
    pool = site.pool()
    tree = grown_tree(site)
    if successor == "is running":
        site.pool()
    os.killpg(pool.pid, signal.SIGSTOP)
    os.killpg(pool.pid, signal.SIGKILL)
    site.wait(lambda: not alive(tree[0]) and not alive(tree[1]))
    if successor == "starts later":
        site.pool()
    site.lines("later")
    assert (site.dir / "survivors").read_text() == ""
    assert site.runs("job")[0]["outcome"] == "crashed"


def test_a_worker_looks_for_unguarded_orphans_itself(site):
    """With the supervisor out of action, and nothing holding the run's guard."""
    site.add("job", TREE_THEN_LOOK % UNGUARDED, "--recover")
    pool = site.pool()
    grown_tree(site)
    pool.send_signal(signal.SIGTSTP)
    site.wait(lambda: state(pool.pid) == "T")
    kill_worker(site)
    site.lines("later")
    assert (site.dir / "survivors").read_text() == ""


def test_a_pool_on_a_copy_of_the_store_leaves_the_originals_commands_alone(site, store):
    site.add("job", "echo $$ >pid; exec sleep 600")
    site.pool()
    (pid,) = site.pids("pid")
    copy = site.dir / "copy"
    site.qctl("init", "--store", copy)
    (copy / "logs").mkdir(mode=0o700)
    (copy / "logs/running").write_bytes((store / "logs/running").read_bytes())
    site.pool("--store", copy)
    assert alive(pid)


def test_b23_a_command_that_ignores_sigterm_is_killed_and_the_next_fire_runs(site):
    site.add("job", FIRST_THEN_LOOK, "--timeout", "700ms", every="100ms")
    site.pool("--kill-after", "200ms")
    site.pids("tree")
    timed_out, _ = site.ended("job", 2)
    assert (timed_out["outcome"], timed_out["exit_code"]) == ("timeout", 137)
    assert "timeout of 700ms" in timed_out["message"]
    assert (site.dir / "survivors").read_text() == ""


def test_b24_cancel_sends_sigterm_to_the_whole_tree(site):
    site.add("job",
             "setsid sh -c 'trap \"echo bye; exit\" TERM; echo $$ >>tree; sleep 600 & wait' &"
             "sleep 600 & echo $! >>tree; sleep 600")
    site.pool("--kill-after", "1h")
    tree = site.pids("tree", 2)
    site.qctl("cancel", "job")
    assert site.ended("job")[0]["outcome"] == "cancelled"
    assert not any(map(alive, tree))
    assert "bye" in site.output("job")


def test_b25_children_left_on_purpose_live_on_and_block_nothing(site):
    site.add("job", """
        case $QSHM_RUN_ID in
        1) (while sleep 0.05; do echo still here; echo >>beats; done) & echo $! >left; echo done;;
        2) sleep 600;;
        3) kill -KILL $PPID; sleep 600;;
        esac""", "--timeout", "1s", "--recover", every="100ms")
    pool = site.pool("--workers", "1", "--max-workers", "1")
    (left,) = site.pids("left")
    assert [run["outcome"] for run in site.ended("job", 4)] == ["ok", "timeout", "crashed", "ok"]
    pool.terminate()
    assert pool.wait() == 0
    site.lines("beats", len(site.lines("beats")) + 3)
    assert alive(left)


def test_b25_a_child_that_was_left_leaves_no_zombie(site):
    site.add("job", "sleep 0.1 & echo $! >left")
    pool = site.pool("--max-workers", "2")
    site.wait(lambda: state(site.lines("left")[0]) is None)

    def children():
        listing = site.spawn("ps", "-o", "pid=", "--ppid", ",".join(map(str, [pool.pid, *workers])))
        listing.wait()
        return set(map(int, listing.output().split()))
    workers = site.workers()
    site.wait(lambda: children() == set(workers))


def test_b3_a_stopped_worker_without_the_lock_keeps_its_run(site):
    site.add("job", "echo $PPID >worker; until [ -e go ]; do sleep 0.05; done", "--recover")
    site.add("clock", "echo >>ticks", every="250ms")
    site.pool()
    worker = int(site.lines("worker")[0])
    os.kill(worker, signal.SIGSTOP)
    site.lines("ticks", 9)
    (site.dir / "go").touch()
    os.kill(worker, signal.SIGCONT)
    assert site.ended("job")[0]["outcome"] == "ok"
    assert len(site.runs("job")) == 1

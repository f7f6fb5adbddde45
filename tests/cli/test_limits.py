"""Input past a limit of docs/limits.md is refused at once, under a cap on memory and CPU time."""
import json
import os
import resource

import pytest

from conftest import BUILD

MIB = 1 << 20
ADD = ["add", "job", "--handler", "h"]
HOURLY = [*ADD, "--every", "1h"]


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_DATA, (128 * MIB, 128 * MIB))


# AddressSanitizer reserves terabytes, and has a cap of its own.
SANITIZED = b"__asan_init" in (BUILD / "bin/qctl").read_bytes()
CAPS = {"preexec_fn": cap, "env": {
    "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":hard_rss_limit_mb=512"}}


@pytest.fixture
def refused(store):
    """One short message that has `words`, and no store is made."""

    def run(program, arguments, words, **options):
        done = program(*arguments, status=None, **CAPS, **options)
        assert done.returncode in (1, 2) and not done.stdout, done.stderr[:2000]
        assert words in done.stderr and len(done.stderr) < 2000, done.stderr[:2000]
        assert program.program != "qctl" or not (store / "settings").exists()

    return run


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


def dates(count):
    return ",".join(f"{2100 + i}-01-01" for i in range(count))


# The arguments for a size, the largest size that is taken, and words of the refusal.
EDGES = {
    "name": (lambda n: ["add", "n" * n, *HOURLY[2:]], 200, "200"),
    "group": (lambda n: ["add", "g" * n + "/n", *HOURLY[2:]], 200, "200"),
    "queue": (lambda n: [*HOURLY, "--queue", "q" * n], 200, "200"),
    "data": (lambda n: [*HOURLY, "--data", json.dumps({"a": "x" * (n - 6)})], 65536, "65536"),
    "depth": (lambda n: [*HOURLY, "--data", nested(n)], 30, "30"),
    "text": (lambda n: [*HOURLY, "--description", "x" * n], 65536, "65536"),
    "arguments": (lambda n: ["add", "job", "--every", "1h", "--", *["true"] * n], 4096, "4096"),
    "retries": (lambda n: [*HOURLY, "--retries", n], 1000000, "1000000"),
    "timeout": (lambda n: [*HOURLY, "--timeout", f"{n}d"], 36600, "out of range"),
    "jitter": (lambda n: [*HOURLY, "--jitter", f"{n}d"], 31, "out of range"),
    "priority": (lambda n: [*HOURLY, "--priority", n], 32767, "32767"),
    "count": (lambda n: [*HOURLY, "--count", n], 2147483647, "2147483647"),
    "every": (lambda n: [*ADD, "--calendar-interval", f"{n} days"], 1000000, "1000000"),
    "year": (lambda n: [*ADD, "--at", f"{n}-01-01"], 9999, "10000"),
    "cron year": (lambda n: [*ADD, "--cron", f"0 0 0 * * ? {n}"], 2199, "2199"),
    "cron": (lambda n: [*ADD, "--cron", "0" + " " * (n - 8) + "0 * * *"], 2048, "2048"),
    "dates": (lambda n: ["calendar", "add", "c", "--dates", dates(n)], 2048, "2048"),
}


@pytest.mark.parametrize("limit", EDGES)
def test_a_limit_is_exactly_where_the_docs_say(qctl, refused, limit):
    arguments, most, words = EDGES[limit]
    refused(qctl, arguments(most + 1), words)
    qctl(*arguments(most), **CAPS)


def test_arguments_far_past_a_limit_are_refused(qctl, qstat, qpool, refused):
    long = "9" * 100000
    for program, arguments, words in [
        (qctl, [*HOURLY, "--data", nested(20000)], "depth"),
        (qctl, [*ADD, "--every", long + "s"], "200"),
        (qctl, [*ADD, "--at", long], "300"),
        (qctl, [*ADD, "--cron", "0 0 * * *", "--tz", long], "200"),
        (qctl, [*ADD, "--cron", "0 0 * * *", "--tz", "/dev/zero"], "/dev/zero"),
        (qctl, ["next", "* * * * *", "-n", 1000001], "1000000"),
        (qctl, ["calendar", "add", "c", "--holidays", "/dev/zero"], "/dev/zero"),
        (qctl, ["init", "--jobs", 100000001], "100000000"),
        (qctl, ["init", "--triggers", 100000001], "100000000"),
        (qctl, ["init", "--workers", 16385], "16384"),
        (qctl, ["init", "--calendars", 16385], "16384"),
        (qctl, ["init", "--groups", 8388608], "8388607"),
        (qctl, ["init", "--queues", 65536], "65535"),
        (qctl, ["init", "--data-bytes", "129GiB"], "137438953472"),
        (qctl, ["restore", "/dev/zero"], "/dev/zero"),
        (qpool, ["--workers", 4097], "4096"),
        (qpool, [f"--queue=q{i}" for i in range(257)], "256"),
        (qpool, ["--crontab", "/dev/zero"], "/dev/zero"),
        (qstat, ["top", "--interval", "61m"], "interval"),
    ]:
        refused(program, arguments, words)


APPLY, IMPORT = ["apply"], ["import", "--system"]
JOB = "jobs:\n  - name: job\n    handler: h\n    every: 1h\n"
BOMB = "x-0: &a0 [x, x]\n" + "".join(f"x-{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 60))
FILES = {
    "deep lists": (APPLY, lambda: JOB + "    data: {a: " + "[" * MIB, "30"),
    "deep maps": (APPLY, lambda: JOB + "    data: " + nested(100000), "30"),
    "aliases": (APPLY, lambda: BOMB + JOB + "    data: {a: *a59}", "64 times"),
    "a wide list": (APPLY, lambda: JOB + "    data: {a: [" + "1," * 4 * MIB + "]}", "KiB"),
    "a wide map": (APPLY, lambda: JOB + "    data:\n" + "".join(
        f"      k{i}: 1\n" for i in range(MIB)), "KiB"),
    "a long text": (APPLY, lambda: JOB + "    description: " + "x" * 4 * MIB, "65536"),
    "followers": (APPLY, lambda: JOB + "".join(
        f"  - {{name: f{i}, handler: h, after: job}}\n" for i in range(65)), "64"),
    "jobs": (APPLY, lambda: "jobs:\n" + "".join(
        f"  - {{name: j{i}, handler: h, every: 1h}}\n" for i in range(4097)), "4096"),
    "a long line": (IMPORT, lambda: "* * * * * root " + "x" * 4 * MIB + "\n", "KiB"),
    "variables": (IMPORT, lambda: "".join(f"V{i}=1\n" for i in range(257)), "256"),
}


@pytest.mark.parametrize("case", FILES)
def test_a_file_with_too_much_in_it_is_refused(qctl, refused, scratch, case):
    command, content, words = FILES[case]
    (scratch / "file").write_text(content())
    refused(qctl, [*command, scratch / "file"], words)


@pytest.mark.parametrize("command, most, words", [
    (APPLY, 1024 * MIB, "GiB"), (IMPORT, 256 * MIB, "256"),
    (["calendar", "add", "c", "--holidays"], MIB, "MiB")])
def test_a_huge_or_endless_file_is_refused(qctl, refused, scratch, command, most, words):
    with (scratch / "file").open("w") as file:
        file.write("# all the rest is a hole\n" * 10000)
        file.truncate(most + 1)
    refused(qctl, [*command, scratch / "file"], words)
    refused(qctl, [*command, "/dev/zero"], "/dev/zero")


def test_a_chain_of_calendars_ends_at_eight(qctl):
    qctl("calendar", "add", "c1", "--weekly", "sun")
    for layer in range(2, 10):
        done = qctl("calendar", "add", f"c{layer}", "--monthly", layer, "--base", f"c{layer - 1}",
                    status=None, **CAPS)
        assert (done.returncode != 0) == (layer == 9), done.stderr
    assert "8" in done.stderr


def test_a_full_store_names_the_remedy_and_it_works(qctl, qpool):
    qctl("init", "--jobs", 1, "--workers", 2)
    qctl(*HOURLY)
    second = ["add", "second", *HOURLY[2:]]
    assert "qctl resize --jobs" in qctl(*second, status=1, **CAPS).stderr
    assert "qctl resize --workers" in qpool("--workers", 3, status=1, **CAPS).stderr
    qctl("resize", "--jobs", 2)
    qctl(*second)

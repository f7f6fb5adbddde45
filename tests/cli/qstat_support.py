"""What the tests of qstat share."""
import os
import pathlib
import re
import signal

YEARLY = "0 0 1 1 *"
HOSTILE = "a\x1b[31m\x1b]0;title\x07\r\nFORGED\t\u202e\x9b\"'\\"


def cells(table):
    """The rows of a table as dicts. Columns are told by the gaps that all lines have in common."""
    lines = table.splitlines()
    width = max(map(len, lines))
    filled = "".join("x" if any(line[i:i + 1].strip() for line in lines) else " "
                     for i in range(width))
    starts = [m.start() for m in re.finditer(r"x+( x+)*", filled)
              if lines[0][m.start():m.end()].strip()]
    head, *rows = [[line[a:b].strip() for a, b in zip(starts, starts[1:] + [None])]
                   for line in lines]
    return [dict(zip(head, row)) for row in rows]


def by_kind(findings):
    kinds = {}
    for finding in findings:
        kinds[finding["kind"]] = kinds.get(finding["kind"], "") + finding["message"] + "\n"
    return kinds


def problems(qstat, *options):
    """Also checks that the exit status agrees with the report."""
    done = qstat("health", *options, status=None)
    report = qstat.json("health", *options, status=None)
    assert done.returncode == (0 if done.stdout.startswith("ok") else 1)
    assert report["healthy"] == (not report["problems"])
    return by_kind(report["problems"])


def reasons(qstat, job):
    return by_kind(qstat.json("show", job)["reasons"])


def segment_of(qstat):
    return pathlib.Path("/dev/shm", qstat.json()["segment"].lstrip("/"))


def stop(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)


def assert_tame(text):
    assert not re.search("[\x00-\x08\x0b-\x1f\x80-\x9f\u202e\udc80-\udcff]", text), repr(text)

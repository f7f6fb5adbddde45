"""What the tests of qctl share."""
import contextlib
import datetime
import os
import pty
import select
import subprocess

from conftest import DEADLINE, command_line

LATER = "2090-03-01 09:00"


def ms(text):
    return round(datetime.datetime.fromisoformat(text).timestamp() * 1000)


def listing(qstat, subject, *options):
    """The jobs or triggers by key, without the group DEFAULT."""
    return {item["key"].removeprefix("DEFAULT/"): item for item in qstat.json(subject, *options)}


def states(qstat):
    return {key: trigger["state"] for key, trigger in listing(qstat, "triggers").items()}


def has(record, **fields):
    assert {name: record[name] for name in fields} == fields


def refusal(done, *words):
    """One message and its remedy, which have all of `words`."""
    lines = done.stderr.splitlines()
    assert done.returncode in (1, 2) and not done.stdout, done
    assert [line[:6] for line in lines] == ["qctl: ", "hint: "], done.stderr
    assert [word for word in words if word not in done.stderr] == [], done.stderr


def on_terminal(env, *arguments, typed=""):
    """Runs qctl on a terminal, and returns its status and all that it showed."""
    ours, theirs = pty.openpty()
    with subprocess.Popen(command_line("qctl", arguments), env=env, stdin=theirs, stdout=theirs,
                          stderr=theirs) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = b""
        with contextlib.suppress(OSError):  # the end of a terminal's output is EIO
            while select.select([ours], [], [], DEADLINE)[0]:
                shown += os.read(ours, 4096)
            process.kill()
    os.close(ours)
    return process.returncode, shown.decode().replace("\r\n", "\n")

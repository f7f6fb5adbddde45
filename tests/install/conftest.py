"""These tests use what was built as a stranger would: from outside the checkout."""
import os
import pathlib
import subprocess

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def build():
    return ROOT / os.environ.get("QSHM_BUILD", "build")


@pytest.fixture
def run(tmp_path):
    """Runs a command in the test's directory, checks its status and returns all that it printed."""

    def run_command(*command, status=0, env=None, **options):
        done = subprocess.run([str(word) for word in command], cwd=tmp_path, text=True, timeout=600,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              env={**os.environ, "LC_ALL": "C", **(env or {})}, **options)
        assert done.returncode == status, f"{done.args}:\n{done.stdout}"
        return done.stdout

    return run_command

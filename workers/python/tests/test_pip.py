"""The package installs with pip and runs with no checkout and no installed libqshm."""
import os
import pathlib
import shutil
import subprocess
import sys

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[3]
PROGRAM = """
import importlib.metadata, pathlib, queue, sys, qshm
store, ran = qshm.Store("store"), queue.Queue()
store.job("hello", every="1h", data={"to": "world"})(lambda run: ran.put(run.data["to"]))
store.start()
assert ran.get(timeout=30) == "world"
assert qshm.__file__.startswith(sys.prefix)
assert importlib.metadata.version("qshm") == qshm.__version__
assert pathlib.Path(qshm.__file__).with_name("py.typed").exists()
assert "libqshm" not in open("/proc/self/maps").read()
"""


def run(*command, cwd):
    """Builds unoptimised, to be quick."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(command, cwd=cwd, env={**env, "CFLAGS": "-O0 -g0"}, check=True, timeout=300)


@pytest.fixture
def checkout(scratch):
    for part in ("shm", "workers/python"):
        shutil.copytree(ROOT / part, scratch / "checkout" / part,
                        ignore=shutil.ignore_patterns("build", "dist", "*.egg-info", "__pycache__"))
    return scratch / "checkout"


def install_and_use(requirement, checkout, *venv_options):
    home = checkout.parent
    python = home / "venv/bin/python"
    run(sys.executable, "-m", "venv", *venv_options, "--without-pip", "venv", cwd=home)
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index",
        "--no-build-isolation", "--no-cache-dir", requirement, cwd=home)
    shutil.rmtree(checkout)
    run(python, "-c", PROGRAM, cwd=home)


def test_from_a_wheel_that_was_built_from_the_sdist(checkout, scratch):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", scratch / "dist",
        "workers/python", cwd=checkout)
    (wheel,) = (scratch / "dist").glob("qshm-*-abi3-*.whl")
    install_and_use(wheel, checkout)


def test_from_a_git_url(checkout):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid",
           "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "-m", "Import"]):
        run(*git, *arguments, cwd=checkout)
    install_and_use(f"git+{checkout.as_uri()}#subdirectory=workers/python", checkout,
                    "--system-site-packages")  # for setuptools

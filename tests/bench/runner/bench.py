"""Starts each system on a piece of work, and reads the "name=value" lines that it prints."""
import contextlib
import os
import secrets
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("QSHM_BUILD", "build")
JARS = [f"/usr/share/java/{name}.jar"
        for name in ("quartz2", "slf4j-api", "slf4j-nop", "HikariCP", "postgresql")]
JAVA = ["java", "-XX:+UseParallelGC", "-Xms3g", "-Xmx3g", "-XX:+AlwaysPreTouch",
        "-XX:+UseTransparentHugePages"]


class Failure(Exception):
    pass


def output_of(*command, **options):
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    if done.returncode:
        raise Failure(f"{' '.join(words)} ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def results_of(*command, **options):
    lines = [line.rpartition("=") for line in output_of(*command, **options).splitlines()]
    return {name: float(value) for name, _, value in lines if name}


@contextlib.contextmanager
def server(command, is_ready, **options):
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL, **options) as process:
        try:
            deadline = time.monotonic() + 30
            while not is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise Failure(f"the server did not start: {process.args}")
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Bench:
    def __init__(self, scratch, docs, quick):
        self.scratch, self.docs, self.quick = scratch, docs, quick

    def size(self, triggers):
        return max(triggers // 10, 1000) if self.quick else triggers

    def seconds(self, seconds):
        return seconds / 5 if self.quick else seconds

    def in_turn(self, *systems, rounds=3):
        """Runs the systems in turn, round after round, and gives each one's results."""
        return zip(*([system() for system in systems] for _ in range(1 if self.quick else rounds)))

    def medians(self, *systems):
        return [{name: statistics.median(run[name] for run in runs) for name in runs[0]}
                for runs in self.in_turn(*systems)]

    def run(self, program, measurement, seconds=2, **options):
        flags = [f"--{name}={value}" for name, value in options.items()]
        return results_of(BUILD / "bin" / program, measurement,
                          f"--seconds={self.seconds(seconds)}", *flags)

    def qshm(self, measurement, **options):
        return self.run("qshm-bench", measurement, **options)

    def python(self, part):
        return results_of(sys.executable, "-B", ROOT / "tests/bench/python_bench.py", part,
                          f"--seconds={self.seconds(1)}",
                          env={**os.environ, "PYTHONPATH": str(BUILD / "python"),
                               "TMPDIR": str(self.scratch)})

    def peer(self, name, durability, processes):
        with contextlib.ExitStack() as stack:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=self.scratch)))
            if name == "redis":
                keep = ["--appendonly", "yes", "--appendfsync", "always"]
                command = ["redis-server", "--port", 0, "--unixsocket", path / "socket",
                           "--dir", path, "--save", "", *(keep if durability == "sync" else [])]
                path /= "socket"
                stack.enter_context(server(command, path.exists))
            return self.run("qshm-peers", name, seconds=1, path=path, durability=durability,
                            processes=processes)

    def quartz(self, triggers, threads, shape, seconds=2, database=(), env=None):
        classpath = ":".join([*JARS, str(self.scratch)])
        if not (self.scratch / "QuartzFires.class").exists():
            output_of("javac", "-cp", classpath, "-d", self.scratch,
                      ROOT / "tests/bench/peers/QuartzFires.java")
        return results_of(*JAVA, "-cp", classpath, "QuartzFires", triggers, threads, shape,
                          self.seconds(seconds), *database, env=env)

    @contextlib.contextmanager
    def quartz_on_postgresql(self):
        """Starts a private PostgreSQL, and yields a function that measures Quartz on it."""
        programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
        home = self.scratch / "postgresql"
        home.mkdir(0o700)
        port, password = free_port(), secrets.token_hex()
        (home / "password").write_text(password)
        env = {"PATH": os.environ["PATH"], "PGHOST": "127.0.0.1", "PGPORT": str(port),
               "PGUSER": "bench", "PGDATABASE": "postgres", "PGPASSWORD": password}
        owner = {"cwd": home, "env": env}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            owner.update(user="postgres", group="postgres", extra_groups=[])
            self.scratch.chmod(0o711)
            shutil.chown(home, "postgres")
            shutil.chown(home / "password", "postgres")
        output_of(programs / "initdb", "--no-sync", "--locale=C", "--username=bench",
                  "--auth=scram-sha-256", "--pwfile=password", "data", **owner)
        tables = zipfile.Path(JARS[0], "org/quartz/impl/jdbcjobstore/tables_postgres.sql")

        def measure(threads):
            output_of(programs / "psql", "-X", "-v", "ON_ERROR_STOP=1", input=tables.read_text(),
                      env=env)
            return self.quartz(1000, threads, "spread", env=env,
                               database=[f"jdbc:postgresql://127.0.0.1:{port}/postgres?user=bench"])

        with server([programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-k", ""],
                    lambda: not subprocess.call([programs / "pg_isready", "-q"], env=env), **owner):
            yield measure

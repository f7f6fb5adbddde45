"""The real Quartz, in a JVM whose clock we set."""
import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
DEBIAN_CLASSPATH = ":".join(
    f"/usr/share/java/{jar}.jar" for jar in ("quartz2", "slf4j-api", "slf4j-nop")
)


def compact(value):
    return json.dumps(value, separators=(",", ":"))


@contextlib.contextmanager
def start():
    """Builds and starts the driver. Yields a function from request to reply."""
    classpath = os.environ.get("QUARTZ_CLASSPATH", DEBIAN_CLASSPATH)
    with tempfile.TemporaryDirectory() as build:
        clock = f"{build}/clock.so"
        cc = ["cc", "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", clock, HERE / "clock.c"]
        subprocess.run(cc, check=True)
        subprocess.run(["javac", "-cp", classpath, "-d", build, *HERE.glob("*.java")], check=True)
        java = [
            "java",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-Duser.language=en",
            "-Duser.country=US",
            "-cp",
            f"{build}:{classpath}",
            "Driver",
            clock,
        ]
        with subprocess.Popen(
            java,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "LD_PRELOAD": clock},
        ) as jvm:

            def ask(request):
                print(compact(request), file=jvm.stdin, flush=True)
                reply = jvm.stdout.readline()
                if not reply:
                    raise RuntimeError(f"the driver stopped at {compact(request)}")
                return json.loads(reply)

            yield ask

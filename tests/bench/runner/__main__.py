"""Runs qshm and its peers in turn, and writes the results into docs/benchmarks.md.

Each section replaces only its own part of that page, as soon as it has been measured."""
import argparse
import datetime
import os
import platform
import re
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from bench import BUILD, ROOT, Bench, Failure
from sections import SECTIONS


def provenance():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (f"{datetime.date.today()}; {model[1] if model else platform.machine()}, "
            f"{len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB; "
            f"Linux {platform.release().split('-')[0]}, {' '.join(platform.libc_ver())}")


def replace_part(page, name, text):
    before, begin, rest = page.read_text().partition(f"<!-- begin {name} -->\n")
    _, end, after = rest.partition(f"<!-- end {name} -->")
    if not end:
        raise Failure(f"{page} has no marks for the section {name}")
    page.write_text(f"{before}{begin}{text}\n{end}{after}")


def main():
    parser = argparse.ArgumentParser(prog="make bench BENCH=", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION",
                        help=f"any of {', '.join(SECTIONS)} (all)")
    parser.add_argument("--quick", action="store_true",
                        help="short runs at a tenth of the size, written to the build directory")
    options = parser.parse_args()
    for name in set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {name}; there are {', '.join(SECTIONS)}")
    page = ROOT / "docs/benchmarks.md"
    if options.quick:
        page = Path(shutil.copy(page, BUILD))

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    failed = []
    for name in options.sections or SECTIONS:
        print(f"\n== {name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="qshm-bench-",
                                         dir=os.environ.get("TMPDIR", "/var/tmp")) as scratch:
            try:
                text = SECTIONS[name](Bench(Path(scratch), page.parent, options.quick))
                print(text, flush=True)
                replace_part(page, name, f"{text}\n\n*`make bench BENCH={name}`; {provenance()}.*")
            except Failure as failure:
                print(failure, file=sys.stderr)
                failed.append(name)
    print(f"\nThe results are in {page}.")
    return f"These sections failed, and keep their old results: {' '.join(failed)}" if failed else 0


sys.exit(main())

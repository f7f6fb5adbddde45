"""The headers and the libraries, as a linker and a compiler see them."""
import re

import pytest

HEADERS = ["shm/qshm.h", "workers/qshm_pool.h"]


@pytest.fixture
def declared(root, run):
    code = run("cc", "-E", "-P", f"-I{root}/shm", root / "workers/qshm_pool.h")
    code = re.sub(r"typedef [^;{]*;", "", code)
    names = set(re.findall(r"\b(qshm_\w+)\(", code))
    assert {"qshm_open", "qshm_pool_run"} <= names
    return names


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "c++ -xc++ -std=c++11"])
def test_a_header_compiles_alone_and_links(header, compiler, root, build, run):
    program = f'#include "{root / header}"\nint main(void) {{ return !*qshm_version(); }}\n'
    run(*compiler.split(), "-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror", f"-I{root}/shm",
        "-", f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lqshm", input=program)
    run("./a.out")


@pytest.mark.parametrize("library, which", [("libqshm.so", "--dynamic"),
                                            ("libqshm.a", "--extern-only")])
def test_a_library_shows_just_what_the_headers_declare(library, which, declared, build, run):
    listing = run("nm", which, "--defined-only", build / "lib" / library)
    assert set(re.findall(r"^\w+ \w (\S+)$", listing, re.MULTILINE)) == declared


def test_the_shared_library_has_a_soname_and_needs_only_libc_and_msgpack(build, run):
    dynamic = run("readelf", "--dynamic", build / "lib/libqshm.so")
    assert "soname: [libqshm.so.0]" in dynamic
    needed = set(re.findall(r"Shared library: \[lib(.*?)\.so", dynamic))
    assert needed - {"pthread", "rt"} in ({"c", "msgpackc"}, {"c", "msgpack-c"})


def test_the_static_library_is_machine_code_without_kill_points(build, run):
    contents = run("readelf", "--wide", "--sections", "--symbols", build / "lib/libqshm.a")
    assert " .text" in contents
    assert ".gnu.lto_" not in contents
    assert "killpoint" not in contents

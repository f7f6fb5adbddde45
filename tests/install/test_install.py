"""Installs from the .deb and from a clone, then builds an example with pkg-config alone."""
import shutil

import pytest

INSTALLED = ["bin/qctl", "bin/qpool", "bin/qstat", "include/qshm.h", "include/qshm_pool.h",
             "lib/**/libqshm.a", "lib/**/libqshm.so", "lib/**/libqshm.so.0",
             "lib/**/pkgconfig/qshm.pc", "lib/systemd/system/qpool.service",
             "share/man/man3/qshm.3*",
             *(f"share/{place}" for program in ("qctl", "qpool", "qstat") for place in
               (f"man/man1/{program}.1*", f"bash-completion/completions/{program}"))]


def files_in(top):
    return [path for path in top.rglob("*") if not path.is_dir()]


def assert_is_complete(prefix):
    assert [pattern for pattern in INSTALLED if not list(prefix.glob(pattern))] == []
    assert [path for path in files_in(prefix) if path.stat().st_mode & 0o026 != 0o004] == []


@pytest.fixture
def try_example(root, run, tmp_path):
    def build_and_run(prefix, env, static=False):
        flags = run("pkg-config", "--cflags", "--libs", *["--static"] * static, "qshm", env=env)
        assert str(prefix) in flags
        flags = flags.replace("-lqshm", "-l:libqshm.a") if static else flags
        shutil.copy(root / "workers/examples/epoll.c", tmp_path)
        run("cc", "epoll.c", "-fno-lto", *flags.split(), "-o", "example")
        assert (f"{prefix}/lib" in run("ldd", "example", env=env)) != static
        try:
            assert "tick 5" in run("./example", "store", env=env)
            assert "example/tick" in run(prefix / "bin/qstat", "--store", "store", "runs")
        finally:
            run(prefix / "bin/qctl", "--store", "store", "destroy", "--yes")

    return build_and_run


def test_the_deb(build, run, try_example, tmp_path):
    deb = max(build.glob("qshm_*.deb"), key=lambda path: path.stat().st_mtime)
    assert "libmsgpack" in run("dpkg-deb", "--field", deb, "Depends")
    run("dpkg-deb", "--extract", deb, "unpacked")
    prefix = tmp_path / "unpacked/usr"
    assert_is_complete(prefix)
    assert "ExecStart=/usr/bin/qpool" in (prefix / "lib/systemd/system/qpool.service").read_text()
    [pkgconfig] = prefix.glob("lib/*/pkgconfig")
    env = {"PKG_CONFIG_PATH": str(pkgconfig), "PKG_CONFIG_SYSROOT_DIR": str(prefix.parent),
           "LD_LIBRARY_PATH": str(pkgconfig.parent)}
    try_example(prefix, env)
    try_example(prefix, env, static=True)


def test_a_clone(root, run, try_example, tmp_path):
    if not (root / ".git").exists():
        pytest.skip("this is a release archive, which cannot be cloned")
    (tmp_path / "gitconfig").write_text("[safe]\ndirectory = *\n")  # it may be another user's
    run("git", "clone", "-q", root, "clone", env={"GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig")})
    make = ["make", "-C", "clone", "-s", "-j2", "CFLAGS=-O0", "LTO=", "LDCONFIG=true"]

    prefix = tmp_path / "prefix"
    run(*make, "install", f"PREFIX={prefix}", umask=0o077)
    assert_is_complete(prefix)
    try_example(prefix, {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")})
    run(*make, "uninstall", f"PREFIX={prefix}")
    assert files_in(prefix) == []

    stage = tmp_path / "staged here"
    run(*make, "install", f"DESTDIR={stage}")
    assert_is_complete(stage / "usr/local")
    assert not any(b"staged here" in path.read_bytes() for path in files_in(stage))
    run(*make, "uninstall", f"DESTDIR={stage}")
    assert files_in(stage) == []

    run(*make, "dist")
    [archive] = (tmp_path / "clone/build").glob("qshm-*.tar.gz")
    assert f"{archive.name.removesuffix('.tar.gz')}/shm/qshm.h" in run("tar", "tf", archive).split()
    assert run("git", "-C", "clone", "status", "--porcelain") == ""


def test_a_plain_make_names_what_is_missing(root, run, tmp_path):
    said = run("make", "-C", root, f"BUILD={tmp_path}/build", status=2,
               env={"PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""})
    assert "libmsgpack" in said and "libjansson-dev" in said and "tools/setup" in said
    assert "installing" not in said

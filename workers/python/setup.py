"""Compiles libqshm into the extension, so that the package needs no installed library."""

import re
import shutil
import subprocess
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

HERE = Path(__file__).resolve().parent
# An sdist carries its own copy of the library.
LIBRARY = HERE / "shm" if (HERE / "shm").is_dir() else HERE.parents[1] / "shm"


def pkg_config(*arguments: str) -> list[str]:
    if shutil.which("pkg-config"):
        for package in ("msgpack-c", "msgpack"):
            answer = subprocess.run(["pkg-config", *arguments, package], capture_output=True)
            if answer.returncode == 0:
                return answer.stdout.decode().split()
    raise SystemExit(
        "qshm: pkg-config or msgpack-c is missing\n"
        "hint: Install pkg-config and libmsgpack-dev (libmsgpack-c-dev on newer systems)."
    )


def msgpack_link_flags(compiler: list[str]) -> list[str]:
    """Prefers the static library, with which a wheel stands alone."""
    name = f"lib{pkg_config('--libs-only-l')[0].removeprefix('-l')}.a"
    by_compiler = subprocess.check_output([*compiler, f"-print-file-name={name}"], text=True)
    for archive in (Path(*pkg_config("--variable=libdir"), name), Path(by_compiler.strip())):
        if archive.exists():
            return [str(archive), "-Wl,--exclude-libs,ALL"]
    return pkg_config("--libs")


class BuildWithLibrary(build_ext):
    def build_extension(self, extension: Extension) -> None:
        extension.sources += sorted(map(str, LIBRARY.glob("*/*.c")))
        extension.depends += map(str, [*LIBRARY.rglob("*.h"), *HERE.glob("native/*.h")])
        extension.include_dirs.append(str(LIBRARY))
        extension.extra_compile_args += pkg_config("--cflags")
        extension.extra_link_args += msgpack_link_flags(self.compiler.linker_exe)
        super().build_extension(extension)


class SourcesWithLibrary(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, files)
        shutil.copytree(LIBRARY, Path(base_dir, "shm"), dirs_exist_ok=True)


setup(
    version=re.findall(r'#define QSHM_VERSION "(.*)"', (LIBRARY / "qshm.h").read_text())[0],
    packages=["qshm"],
    package_data={"qshm": ["py.typed", "*.pyi"]},
    include_package_data=False,
    ext_modules=[
        Extension(
            "qshm._native",
            sorted(f"native/{source.name}" for source in HERE.glob("native/*.c")),
            define_macros=[("_GNU_SOURCE", "1")],
            # With -Bsymbolic, an installed libqshm in the same process cannot take over our calls.
            extra_link_args=["-pthread", "-Wl,-Bsymbolic"],
            extra_compile_args=[
                "-std=gnu11", "-pthread", "-fvisibility=hidden", "-fno-semantic-interposition"
            ],
            libraries=["rt"],
            py_limited_api=True,
        )
    ],
    cmdclass={"build_ext": BuildWithLibrary, "sdist": SourcesWithLibrary},
    options={"bdist_wheel": {"py_limited_api": "cp39"}},
)

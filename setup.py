"""Has CMake build the wheel's compiled parts. cmake/Wheel.cmake says what they are."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import Command, Distribution, Extension, setup
from setuptools.command.build_ext import build_ext


def version() -> str:
    header = Path("include/verbena/base.h").read_text(encoding="utf-8")
    return ".".join(re.findall(r"^#define VB_VERSION_\w+ (\d+)", header, re.MULTILINE))


def cmake(*arguments: str) -> None:
    if not shutil.which("cmake") or subprocess.call(["cmake", *arguments]):
        subprocess.call(["bash", "tools/install-packages", "--check", "build"])
        sys.exit("error: CMake could not build Verbena. The cause is above.")


class BuildWithCMake(build_ext):
    def build_extension(self, ext: Extension) -> None:
        headers = sysconfig.get_path("include")
        if not Path(headers, "Python.h").exists():
            sys.exit(f"error: {headers} has no Python.h. Install it (Debian: python3-dev).")

        # An earlier build may have used another Python, or had fewer packages.
        Path(self.build_temp, "CMakeCache.txt").unlink(missing_ok=True)
        cmake(
            *("-S", ".", "-B", self.build_temp, "-G", "Ninja", "--log-level=NOTICE"),
            "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O2 -DNDEBUG",
            *shlex.split(os.environ.get("CMAKE_ARGS", "")),
            *("-DVERBENA_WHEEL=ON", f"-DPYTHON_INCLUDE_DIRS={headers}"),
            # `pip install --target` drops whatever a wheel has in lib/.
            *("-DCMAKE_INSTALL_LIBDIR=libexec", "-DCMAKE_INSTALL_DATADIR=libexec"),
        )
        cmake("--build", self.build_temp, "--target", "verbena_wheel")
        package = Path(self.get_ext_fullpath(ext.name)).parent
        cmake("--install", self.build_temp, "--component", "extension", "--prefix", str(package))


class InstallCommand(Command):
    """Takes the place of install_data, to put the `verbena` command under the prefix."""

    user_options: list[tuple[str, str, str]] = []

    def initialize_options(self) -> None:
        self.install_dir = self.build_temp = None

    def finalize_options(self) -> None:
        self.set_undefined_options("install", ("install_data", "install_dir"))
        self.set_undefined_options("build_ext", ("build_temp", "build_temp"))

    def run(self) -> None:
        build, prefix = str(self.build_temp), str(self.install_dir)
        cmake("--install", build, "--component", "command", "--prefix", prefix)

    def get_outputs(self) -> list[str]:
        return Path(str(self.build_temp), "install_manifest_command.txt").read_text().splitlines()


class WithCommand(Distribution):
    def has_data_files(self) -> bool:
        return True

    has_data = has_data_files  # as `pip install --editable` asks


setup(
    version=version(),
    distclass=WithCommand,
    data_files=[],
    ext_modules=[Extension("verbena._core", sources=[], py_limited_api=True)],
    cmdclass={"build_ext": BuildWithCMake, "install_data": InstallCommand},
    # Not always cp311: the headers of later Pythons make code that 3.11 cannot run.
    options={"bdist_wheel": {"py_limited_api": f"cp3{sys.version_info.minor}"}},
)

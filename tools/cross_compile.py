"""Compile every module for systems that cannot be run here, with Zig's Clang and their headers.

    python tools/cross_compile.py macos-x86_64 macos-arm64 musl-x86_64 musl-aarch64

setup.py chooses the modules, the flags and the macOS version, in the environment that cibuildwheel
gives it. Nothing is linked. Run it from the top of the checkout.
"""

import argparse
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from unittest import mock

BUILD = Path("build/cross")


class System(NamedTuple):
    zig_target: str  # a name in braces stands for that variable, after setup.py has run
    environment: dict[str, str]
    conda_platform: str
    wheel_platform: str


def macos(processor: str, version: str) -> dict[str, str]:
    """What cibuildwheel sets by default for CPython 3.14."""
    return {
        "_PYTHON_HOST_PLATFORM": f"macosx-{version}-{processor}",
        "ARCHFLAGS": f"-arch {processor}",
        "MACOSX_DEPLOYMENT_TARGET": version,
    }


SYSTEMS = {
    "macos-x86_64": System(
        "x86_64-macos.{MACOSX_DEPLOYMENT_TARGET}",
        macos("x86_64", "10.15"),
        "osx-64",
        "macosx_14_0_x86_64",
    ),
    "macos-arm64": System(
        "aarch64-macos.{MACOSX_DEPLOYMENT_TARGET}",
        macos("arm64", "11.0"),
        "osx-arm64",
        "macosx_14_0_arm64",
    ),
    "musl-x86_64": System(
        "x86_64-linux-musl",
        {"_PYTHON_HOST_PLATFORM": "linux-x86_64"},
        "linux-64",
        "musllinux_1_2_x86_64",
    ),
    "musl-aarch64": System(
        "aarch64-linux-musl",
        {"_PYTHON_HOST_PLATFORM": "linux-aarch64"},
        "linux-aarch64",
        "musllinux_1_2_aarch64",
    ),
}


def fetch_headers(system: System) -> list[str]:
    """That system's headers for CPython and NumPy, whose configuration differs from ours."""
    version = sysconfig.get_python_version()
    root = BUILD.resolve() / f"python{version}-{system.conda_platform}"
    python, numpy = root / f"include/python{version}", root / "wheels/numpy/_core/include"
    if not python.exists():
        shutil.rmtree(root, ignore_errors=True)  # micromamba refuses what a failed attempt left
        create = ["micromamba", "create", "-q", "-y", "--no-deps", "-c", "conda-forge", "-p", root]
        create += ["--platform", system.conda_platform, f"python={version}"]
        # micromamba must be told the version of a macOS that it is not running on.
        subprocess.check_call(create, env=os.environ | {"CONDA_OVERRIDE_OSX": "14.0"})
    if not numpy.exists():
        install = [sys.executable, "-m", "pip", "install", "-q", "--target", root / "wheels"]
        wheel = ["--only-binary", ":all:", "--platform", system.wheel_platform, "numpy"]
        subprocess.check_call([*install, "--no-compile", *wheel])
    return [str(python), str(numpy)]


def compile_for(name: str) -> None:
    system = SYSTEMS[name]
    with mock.patch.dict(os.environ, system.environment):
        build = runpy.run_path("setup.py")
        modules = build["extensions"]()
        target = system.zig_target.format_map(os.environ)
    build["translate"](modules)
    headers = fetch_headers(system)
    for module in modules:
        module.include_dirs[:0] = headers
    (BUILD / name).mkdir(parents=True, exist_ok=True)
    commands = [
        build["zig_compile_command"](module, target, [], BUILD / name / f"{module.name}.o")
        for module in modules
    ]
    with ThreadPoolExecutor(build["JOBS"]) as pool:
        statuses = list(pool.map(subprocess.call, commands))
    if failed := [module.name for module, status in zip(modules, statuses, strict=True) if status]:
        raise SystemExit(f"{target}: these did not compile: {', '.join(failed)}")
    print(f"{target}: {len(modules)} modules compiled")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("systems", nargs="+", choices=SYSTEMS)
    for name in parser.parse_args().systems:
        compile_for(name)

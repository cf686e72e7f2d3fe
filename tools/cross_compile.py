"""Compile every module for systems that cannot be run here, with Zig's Clang and their headers.

    python tools/cross_compile.py macos-x86_64 macos-arm64 musl-x86_64 musl-aarch64

setup.py chooses the modules, the flags and the macOS version, in the environment that cibuildwheel
gives it. Nothing is linked. Run it from the top of the checkout.
"""

import argparse
import os
import runpy
import subprocess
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


def macos(processor: str, version: str) -> dict[str, str]:
    """What cibuildwheel sets by default for CPython 3.11, which has its lowest targets."""
    return {
        "_PYTHON_HOST_PLATFORM": f"macosx-{version}-{processor}",
        "ARCHFLAGS": f"-arch {processor}",
        "MACOSX_DEPLOYMENT_TARGET": version,
    }


SYSTEMS = {
    "macos-x86_64": System(
        "x86_64-macos.{MACOSX_DEPLOYMENT_TARGET}", macos("x86_64", "10.9"), "osx-64"
    ),
    "macos-arm64": System(
        "aarch64-macos.{MACOSX_DEPLOYMENT_TARGET}", macos("arm64", "11.0"), "osx-arm64"
    ),
    "musl-x86_64": System(
        "x86_64-linux-musl", {"_PYTHON_HOST_PLATFORM": "linux-x86_64"}, "linux-64"
    ),
    "musl-aarch64": System(
        "aarch64-linux-musl", {"_PYTHON_HOST_PLATFORM": "linux-aarch64"}, "linux-aarch64"
    ),
}


def python_headers(conda_platform: str) -> str:
    """Fetch the headers of that system's CPython, whose configuration differs from ours."""
    version = sysconfig.get_python_version()
    root = BUILD.resolve() / f"python{version}-{conda_platform}"
    if not root.exists():
        create = ["micromamba", "create", "-q", "-y", "--no-deps", "-c", "conda-forge"]
        subprocess.run(
            [*create, "-p", root, "--platform", conda_platform, f"python={version}"], check=True
        )
    return str(root / "include" / f"python{version}")


def compile_for(name: str) -> None:
    system = SYSTEMS[name]
    with mock.patch.dict(os.environ, system.environment):
        build = runpy.run_path("setup.py")
        modules = build["extensions"]()
        target = system.zig_target.format_map(os.environ)
    build["translate"](modules)
    headers = [python_headers(system.conda_platform)]
    (BUILD / name).mkdir(parents=True, exist_ok=True)
    commands = [
        build["zig_compile_command"](module, target, headers, BUILD / name / f"{module.name}.o")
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

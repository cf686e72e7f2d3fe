"""Build the engine once, and the kernels once for each instruction set and precision.

For development and cross-checks:
    FASTINFO_BUILD_ISAS=avx512,avx2   build only these instruction sets
    FASTINFO_BUILD_FLAGS="-O2 -g"     compiler and linker flags, which override those below
"""

import copy
import importlib.util
import os
import shlex
import sys
import sysconfig
import tomllib
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError
from setuptools.modified import newer_group

PACKAGE = Path("src/fastinfo")
KERNELS = PACKAGE / "_kernels.pyx"
PLATFORM = sysconfig.get_platform()  # the target's, if _PYTHON_HOST_PLATFORM names one
WINDOWS, MACOS = PLATFORM.startswith("win"), PLATFORM.startswith("macosx")
JOBS = min(8, os.process_cpu_count() or 1)  # each can take a gigabyte

# _native/system/cpu.h checks the CPU for each of these flags.
AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi2"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mprefer-vector-width=512"]

# Fusing is left to the source (mul_add), whose error terms rely on exact rounding.
FLAGS = ["-std=c++17", "-g0", "-ffp-contract=off", "-fvisibility=hidden", "-pthread"]
FLAGS += ["-Wno-unused-function"]  # Cython writes out specialisations that nothing calls
FLAGS += [] if WINDOWS or MACOS else ["-fno-plt"]  # small calls are about 2% quicker
EXTRA_FLAGS = shlex.split(os.environ.get("FASTINFO_BUILD_FLAGS", ""))

DIRECTIVES = {
    "language_level": 3,
    "cdivision": True,
    "infer_types": True,
    "freethreading_compatible": True,
}

# MSVC lacks the vector extensions that the kernels are written in, so Windows builds use the Clang
# in Zig, which pip can install. It links its C++ library statically.
ZIG = [sys.executable, "-m", "ziglang", "c++"]
ZIG_TARGETS = {"win-amd64": "x86_64-windows-gnu", "win-arm64": "aarch64-windows-gnu"}


def isa_flags() -> dict[str, list[str]]:
    """The target's instruction sets. cpu.h offers the same ones."""
    processors = (MACOS and os.environ.get("ARCHFLAGS")) or PLATFORM
    universal = "universal" in processors or ("x86_64" in processors and "arm64" in processors)
    vector = {"avx2": AVX2, "avx512": AVX512}
    if universal:  # one compiler run makes both halves of the binary
        for isa, flags in vector.items():
            vector[isa] = [word for flag in flags for word in ("-Xarch_x86_64", flag)]
    elif "x86_64" not in processors and "amd64" not in processors:
        vector = {}
    return {"baseline": [], **vector}


def raise_macos_target() -> None:
    """Aim no lower than the released wheels do, whatever Python itself was built for."""

    def numbers(version: str) -> list[int]:
        return [int(part) for part in version.split(".")]

    name = "MACOSX_DEPLOYMENT_TARGET"
    project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))
    oldest = project["tool"]["cibuildwheel"]["macos"]["environment"][name]
    os.environ[name] = max(os.environ.get(name) or PLATFORM.split("-")[1], oldest, key=numbers)


def module(source: Path, name: str, flags: list[str]) -> Extension:
    headers = sorted(header.as_posix() for header in PACKAGE.rglob("*.h"))
    return Extension(
        ".".join([*source.parent.parts[1:], name]),
        [source.as_posix()],
        include_dirs=[str(PACKAGE / "_native"), str(source.parent), np.get_include()],
        depends=["setup.py", *headers],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_3_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_3_API_VERSION"),
        ],
        extra_compile_args=[*FLAGS, "-O3", *flags, *EXTRA_FLAGS],
        extra_link_args=["-pthread", *EXTRA_FLAGS],
        language="c++",
    )


def kernel_module(isa: str, real: str) -> Extension:
    name = f"_kernels_{isa}_{real}"
    extension = module(KERNELS, name, isa_flags()[isa])
    extension.define_macros += [
        ("FASTINFO_REAL", real),
        ("PyInit__kernels", f"PyInit_{name}"),
        # A sweep is fast only once its step is inlined into it.
        ("CYTHON_INLINE", "inline __attribute__((always_inline, unused))"),
    ]
    return extension


def extensions() -> list[Extension]:
    """Every module, roughly slowest to compile first, so that short jobs fill the cores last."""
    known = isa_flags()
    isas = (os.environ.get("FASTINFO_BUILD_ISAS") or ",".join(known)).split(",")
    if not set(isas) <= set(known):
        raise SystemExit(f"FASTINFO_BUILD_ISAS: on {PLATFORM}, choose from {', '.join(known)}")
    kernels = [kernel_module(isa, real) for isa in isas for real in ("double", "float")]
    others = sorted(set(PACKAGE.rglob("*.pyx")) - {KERNELS})
    return kernels + [module(source, source.stem, []) for source in others]


def translate(modules: list[Extension]) -> None:
    """Run Cython once on each source that is out of date, and point the modules at its output."""
    sources = sorted({extension.sources[0] for extension in modules})
    translated = cythonize(
        [
            Extension(".".join(Path(s).with_suffix("").parts[1:]), [s], language="c++")
            for s in sources
        ],
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives=DIRECTIVES,
        nthreads=JOBS,
    )
    outputs = {source: done.sources for source, done in zip(sources, translated, strict=True)}
    for extension in modules:
        extension.sources = outputs[extension.sources[0]]


def zig_compile_command(
    extension: Extension, target: str, python_headers: list[str], output: Path
) -> list[str]:
    return [
        *(*ZIG, "-target", target, "-c", *extension.sources, "-o", str(output)),
        # Python's own flags supply these in other builds. Zig's default is to keep frame pointers.
        *("-DNDEBUG", "-fwrapv", "-fomit-frame-pointer"),
        *(f"-D{name}={value}" for name, value in extension.define_macros),
        *extension.extra_compile_args,
        *(f"-I{folder}" for folder in [*extension.include_dirs, *python_headers]),
    ]


class BuildModules(build_ext):
    """Translate and compile in parallel."""

    def build_extensions(self) -> None:
        if WINDOWS and PLATFORM not in ZIG_TARGETS:
            raise PlatformError("on Windows, fastinfo needs a 64-bit Python")
        if WINDOWS and not importlib.util.find_spec("ziglang"):
            raise PlatformError(
                "on Windows, fastinfo is compiled by the ziglang package, because MSVC cannot "
                "compile its vector kernels. Install the version that pyproject.toml names, or "
                "build without --no-build-isolation"
            )
        translate(self.extensions)
        self.parallel = self.parallel or JOBS
        super().build_extensions()

    def build_extension(self, extension: Extension) -> None:
        # The kernel modules share a source, so each needs its own folder for object files.
        builder = copy.copy(self)
        builder.build_temp = os.path.join(self.build_temp, extension.name)
        if WINDOWS:
            builder.build_with_zig(extension)
        else:
            build_ext.build_extension(builder, extension)

    def build_with_zig(self, extension: Extension) -> None:
        result = Path(self.get_ext_fullpath(extension.name))
        if not (self.force or newer_group(extension.sources + extension.depends, result)):
            return
        compiled, linked = Path(self.build_temp, "module.obj"), Path(self.build_temp, result.name)
        self.mkpath(self.build_temp)
        self.mkpath(str(result.parent))
        target = ZIG_TARGETS[PLATFORM]

        # Python's headers work these two out only for MSVC, or not at all.
        free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")
        macros = ["-DMS_WIN64=", *(["-DPy_GIL_DISABLED=1"] if free_threaded else [])]
        self.spawn([*zig_compile_command(extension, target, self.include_dirs, compiled), *macros])

        # Zig compiles its run-time libraries with the link's flags, so those name no instruction
        # set. It also leaves an import library beside its output, which the wheel must not hold.
        python = f"python3{sys.version_info.minor}{'t' if free_threaded else ''}"
        link = [*ZIG, "-target", target, "-shared", str(compiled), "-o", str(linked)]
        folders = [f"-L{folder}" for folder in self.library_dirs if os.path.isdir(folder)]
        self.spawn([*link, *extension.extra_link_args, "-O2", "-s", *folders, f"-l{python}"])
        self.copy_file(str(linked), str(result))


if MACOS:
    raise_macos_target()

if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(ext_modules=extensions(), cmdclass={"build_ext": BuildModules})

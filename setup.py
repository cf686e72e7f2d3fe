"""Build the engine once, and the kernels once for each instruction set and precision.

For development and cross-checks:
    FASTINFO_BUILD_ISAS=avx512,avx2   build only these instruction sets
    FASTINFO_BUILD_FLAGS="-O2 -g"     compiler and linker flags, which override those below
"""

import copy
import os
import shlex
import sysconfig
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

NATIVE = Path("src/fastinfo/_native")
PLATFORM = sysconfig.get_platform()
WINDOWS, MACOS = PLATFORM.startswith("win"), PLATFORM.startswith("macosx")

# _native/system/cpu.h checks the CPU for each of these flags.
AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi2"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mprefer-vector-width=512"]

# cpu.h offers AVX2 and AVX-512 on x86-64 with GCC or Clang, so exactly there they are built.
ISA_FLAGS: dict[str, list[str]] = {"baseline": []}
if MACOS:
    targets = os.environ.get("ARCHFLAGS") or PLATFORM
    if any(name in targets for name in ("x86_64", "universal")):
        # One compiler run makes every half of a universal binary.
        for isa, flags in {"avx2": AVX2, "avx512": AVX512}.items():
            ISA_FLAGS[isa] = [word for flag in flags for word in ("-Xarch_x86_64", flag)]
    # The pool's aligned `new` needs 10.14, which is later than some Pythons' own target.
    if tuple(map(int, PLATFORM.split("-")[1].split("."))) < (10, 14):
        os.environ.setdefault("MACOSX_DEPLOYMENT_TARGET", "10.14")
elif not WINDOWS and PLATFORM.endswith(("x86_64", "amd64")):
    ISA_FLAGS |= {"avx2": AVX2, "avx512": AVX512}

# Fusing is left to the source (mul_add), whose error terms rely on exact rounding.
GCC_FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=off", "-fvisibility=hidden", "-pthread"]
MSVC_FLAGS = ["/std:c++17", "/O2", "/fp:precise", "/Zc:preprocessor", "/utf-8", "/bigobj"]
EXTRA_FLAGS = shlex.split(os.environ.get("FASTINFO_BUILD_FLAGS", ""))
# A sweep is fast only once its step is inlined into it. On MSVC's plain lanes, forcing that would
# make each module take minutes to compile.
INLINE = "inline" if WINDOWS else "inline __attribute__((always_inline, unused))"

DIRECTIVES = {
    "language_level": 3,
    "cdivision": True,
    "infer_types": True,
    "freethreading_compatible": True,
}


def translate(name: str) -> Extension:
    """Run Cython on one module."""
    extension = Extension(
        f"fastinfo.{name}",
        [f"src/fastinfo/{name.replace('.', '/')}.pyx"],
        include_dirs=[str(NATIVE), np.get_include()],
        depends=["setup.py", *sorted(header.as_posix() for header in NATIVE.rglob("*.h"))],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
        ],
        extra_compile_args=(MSVC_FLAGS if WINDOWS else GCC_FLAGS) + EXTRA_FLAGS,
        extra_link_args=[] if WINDOWS else ["-pthread", *EXTRA_FLAGS],
        language="c++",
    )
    return cythonize(
        [extension], build_dir="build/cython", include_path=["src"], compiler_directives=DIRECTIVES
    )[0]


def variant(kernels: Extension, isa: str, real: str) -> Extension:
    name = f"_kernels_{isa}_{real}"
    extension = copy.deepcopy(kernels)
    extension.name = f"fastinfo.{name}"
    extension.extra_compile_args += ISA_FLAGS[isa]
    extension.define_macros += [
        ("FASTINFO_REAL", real),
        ("PyInit__kernels", f"PyInit_{name}"),
        ("CYTHON_INLINE", INLINE),
    ]
    return extension


class BuildVariants(build_ext):
    """Compile in parallel. The variants share a source, so each needs its own object directory."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or True

    def build_extension(self, extension: Extension) -> None:
        builder = copy.copy(self)
        builder.build_temp = os.path.join(self.build_temp, extension.name)
        build_ext.build_extension(builder, extension)


kernels = translate("_kernels")
isas = os.environ.get("FASTINFO_BUILD_ISAS", ",".join(ISA_FLAGS)).split(",")
variants = [variant(kernels, isa, real) for isa in isas for real in ("float", "double")]
adapters = [
    ".".join(source.with_suffix("").parts[2:])
    for source in Path("src/fastinfo/compat").rglob("*.pyx")
]
plain = [translate(name) for name in ["_engine", *sorted(adapters)]]
setup(ext_modules=[*variants, *plain], cmdclass={"build_ext": BuildVariants})

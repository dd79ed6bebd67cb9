"""Builds the Cython extensions. LRTC_CHECKED=1 turns on bounds checks and buffer guards."""

import os
import runpy
import sys
import sysconfig
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

CHECKED = os.environ.get("LRTC_CHECKED") == "1"
# Apart, so that neither kind of build picks up what the other left.
BUILD_DIR = "build/checked" if CHECKED else "build/fast"
N_JOBS = os.cpu_count() or 1

PLATFORM = sysconfig.get_platform()
# By its path, since lrtc cannot be imported until it is built.
instruction_flags = runpy.run_path("lrtc/_simd/flags.py")["instruction_flags"]


def compiler_flags(source: Path) -> list[str]:
    if PLATFORM.startswith("win"):
        return ["/O2"]
    flags = ["-O3", "-fno-wrapv", "-fstrict-overflow", "-fno-math-errno", "-fno-trapping-math"]
    flags.append("-g1" if CHECKED else "-g0")  # line numbers for a debugger or a sanitizer
    return flags + instruction_flags(source.stem, PLATFORM, os.environ.get("ARCHFLAGS", ""))


def extension(source: Path) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=[np.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"),
            ("LRTC_CHECKED", str(int(CHECKED))),
        ],
        extra_compile_args=compiler_flags(source),
    )


# Cython's workers import this file wherever they are not forked, as from Python 3.14 on.
if __name__ == "__main__":
    modules = cythonize(
        [extension(source) for source in sorted(Path("lrtc").rglob("*.pyx"))],
        build_dir=BUILD_DIR,
        nthreads=N_JOBS if sys.platform == "linux" else 0,  # untested elsewhere
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "cpow": True,
            "auto_pickle": False,
        },
    )
    # The longest C first, so that no core waits for a large module at the end.
    modules.sort(key=lambda module: os.path.getsize(module.sources[0]), reverse=True)
    setup(
        ext_modules=modules,
        options={"build": {"build_base": BUILD_DIR}, "build_ext": {"parallel": N_JOBS}},
    )

"""Compile lrtc's generated C for macOS, Windows and ARM Linux, without linking.

Build lrtc first, with the same LRTC_CHECKED. This needs ziglang (see lint.txt), pip and micromamba.
"""

from __future__ import annotations

import argparse
import os
import re
import runpy
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
CHECKED = os.environ.get("LRTC_CHECKED") == "1"
GENERATED = ROOT / "build" / ("checked" if CHECKED else "fast")

instruction_flags = runpy.run_path(str(ROOT / "lrtc/_simd/flags.py"))["instruction_flags"]


class Target(NamedTuple):
    """One platform, by the name that each tool gives it."""

    zig: str
    conda: str
    wheel: str
    sysconfig: str
    flags: tuple[str, ...] = ()


TARGETS = [
    Target("x86_64-macos", "osx-64", "macosx_14_0_x86_64", "macosx-14.0-x86_64"),
    Target("aarch64-macos", "osx-arm64", "macosx_14_0_arm64", "macosx-14.0-arm64"),
    Target("x86_64-windows-gnu", "win-64", "win_amd64", "win-amd64", ("-DMS_WIN64",)),
    Target("aarch64-linux-gnu", "linux-aarch64", "manylinux_2_28_aarch64", "linux-aarch64"),
]


def has_inline_c_or_threads(source: Path) -> bool:
    """Whether a Cython file, its .pxd or a file that it includes has C of its own or threads."""
    text = source.read_text(encoding="utf-8")
    if re.search(r"cdef extern from \*|pythread", text):
        return True
    parts = [source.parent / name for name in re.findall(r'^include "(.+)"', text, re.MULTILINE)]
    if source.suffix == ".pyx":
        parts += source.parent.glob(f"{source.stem}.pxd")
    return any(map(has_inline_c_or_threads, parts))


def fetch_headers(target: Target, folder: Path) -> list[Path]:
    """Download the target's Python and NumPy, unless they are there. Returns the include paths."""
    python, numpy = folder / target.conda / "python", folder / target.conda / "numpy"
    if not python.exists():
        create = ["micromamba", "create", "--quiet", "--yes", "--no-deps", "--prefix", str(python)]
        origin = ["--override-channels", "--channel", "conda-forge", "--platform", target.conda]
        subprocess.run([*create, *origin, f"python={PYTHON}"], check=True)
    if not numpy.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
        origin = ["--only-binary", ":all:", "--platform", target.wheel]
        subprocess.run([*install, *origin, "--target", str(numpy), "numpy>=2"], check=True)
    return [next(python.glob("include/**/Python.h")).parent, numpy / "numpy/_core/include"]


def compiles(source: Path, target: Target, headers: list[Path]) -> bool:
    """Compile the C of one .pyx file, and print the errors if that fails."""
    module = source.relative_to(ROOT)
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "ziglang", "cc", "-target", target.zig, *target.flags]
        # An instruction that the target lacks shows only when code is generated, which -O0 does.
        command += ["-O0", "-g0", "-fno-sanitize=undefined", "-w"]
        command += ["-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION", f"-DLRTC_CHECKED={CHECKED:d}"]
        command += instruction_flags(source.stem, target.sysconfig)
        command += [f"-I{path}" for path in headers]
        command += ["-c", str(GENERATED / module.with_suffix(".c")), "-o", f"{scratch}/module.o"]
        caches = {"ZIG_LOCAL_CACHE_DIR": scratch, "ZIG_GLOBAL_CACHE_DIR": scratch}
        result = subprocess.run(command, env=os.environ | caches, capture_output=True, text=True)
    if result.returncode:
        print(f"{module} does not compile for {target.zig}:\n{result.stderr}", file=sys.stderr)
    return not result.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="only modules with inline C or threads"
    )
    parser.add_argument(
        "--headers",
        type=Path,
        default=ROOT / f"build/headers-{PYTHON}",
        help="the folder that keeps the downloads",
    )
    options = parser.parse_args()
    sources = sorted(ROOT.glob("lrtc/**/*.pyx"))
    if options.quick:
        sources = list(filter(has_inline_c_or_threads, sources))
    if not sources or not GENERATED.exists():
        parser.error(f"there is no generated C in {GENERATED}; build lrtc in a checkout first")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = []
        for target in TARGETS:
            headers = fetch_headers(target, options.headers.resolve())
            jobs += [pool.submit(compiles, source, target, headers) for source in sources]
    n_failed = sum(not job.result() for job in jobs)
    print(f"{len(sources)} modules for {len(TARGETS)} platforms: {n_failed} failed to compile.")
    return 1 if n_failed else 0


if __name__ == "__main__":
    sys.exit(main())

"""Each build of the kernels gets its instruction set, on the processors that have it.

Other compilers and platforms can build lrtc and install its tests.
"""

import importlib
import runpy
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from lrtc._simd.flags import instruction_flags
from lrtc._simd.table import AVAILABLE

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).parents[2]
LANES = ROOT / "lrtc/_simd/lanes.pxi"
AVX2 = ["-mavx2", "-mfma"]
AVX2_FOR_INTEL = ["-Xarch_x86_64", "-mavx2", "-Xarch_x86_64", "-mfma"]
UNIVERSAL = "macosx-10.13-universal2"


@pytest.mark.parametrize(
    ("platform", "archflags", "expected"),
    [
        ("linux-x86_64", "", AVX2),
        ("linux-aarch64", "", []),
        ("freebsd-14.1-RELEASE-amd64", "", AVX2),
        # Only macOS heeds ARCHFLAGS, though shell profiles set it elsewhere too.
        ("linux-x86_64", "-arch arm64", AVX2),
        ("linux-aarch64", "-arch x86_64", []),
        ("macosx-10.13-x86_64", "", AVX2),
        ("macosx-11.0-arm64", "", []),
        ("macosx-11.0-arm64", "-arch x86_64", AVX2),
        ("macosx-11.0-arm64", "-arch arm64 -arch x86_64", AVX2_FOR_INTEL),
        (UNIVERSAL, "", AVX2_FOR_INTEL),
        (UNIVERSAL, "-arch x86_64", AVX2),
        (UNIVERSAL, "-arch arm64", []),
    ],
)
def test_the_flags_follow_the_target(platform, archflags, expected):
    assert instruction_flags("avx2", platform, archflags) == expected
    assert instruction_flags("baseline", platform, archflags) == []


@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
@pytest.mark.parametrize(
    ("build", "needs"),
    [
        ("baseline", "!__AVX2__"),
        ("avx2", "__AVX2__ && __FMA__ && !__AVX512F__"),
        ("avx512", "__FMA__ && __AVX512F__ && __AVX512DQ__"),
    ],
)
def test_clang_gives_a_universal_builds_flags_to_intel_alone(build, needs, tmp_path):
    source = tmp_path / "probe.c"
    source.write_text(f"#if __x86_64__ ? !({needs}) : __AVX2__\n#error\n#endif\n")
    target = ["--target=arm64-apple-macos11", "-arch", "arm64", "-arch", "x86_64"]
    command = ["clang", "-fsyntax-only", *target, *instruction_flags(build, UNIVERSAL), source]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("build", [build for build in AVAILABLE if build != "baseline"])
def test_a_build_that_is_offered_fills_its_registers(build):
    bits = {"avx2": 256, "avx512": 512}[build]
    assert bits == 64 * importlib.import_module(f"lrtc._simd.{build}").N_LANES


@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")
@pytest.mark.skipif(sys.platform == "win32", reason="Clang acts as MSVC there")
@pytest.mark.skipif(not LANES.exists(), reason="a wheel has no Cython sources")
@pytest.mark.parametrize("build", ["baseline", "avx2", "avx512"])
def test_clang_compiles_the_vector_operations(build, tmp_path):
    """The quick form of what ``.ci/cross_compile.py`` does with the whole generated C."""
    source = tmp_path / "lanes.c"
    source.write_text(
        textwrap.dedent(LANES.read_text(encoding="utf-8").split('"""')[1])
        + "lanes use(lanes x, singles s) {\n"
        + "  return at_least(evens(x, x), at_most(odds(x, x), four_sums(s, s, s, s)));\n}\n"
    )
    flags = instruction_flags(build, sysconfig.get_platform())
    command = ["clang", "-c", "-Werror=implicit-function-declaration", *flags, source]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr


def test_the_quick_cross_compilation_finds_inline_c_wherever_a_module_has_it(tmp_path):
    script = runpy.run_path(str(ROOT / ".ci/cross_compile.py"))
    files = {
        "plain.pyx": "from libc.math cimport exp",
        "locks.pyx": "from cpython.pythread cimport PyThread_allocate_lock",
        "includes.pyx": 'include "outer.pxi"',
        "outer.pxi": 'include "inner.pxi"',
        "inner.pxi": "cdef extern from *:",
        "declares.pyx": "",
        "declares.pxd": "cdef extern from *:",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    found = filter(script["has_inline_c_or_threads"], tmp_path.glob("*.pyx"))
    assert {source.stem for source in found} == {"locks", "includes", "declares"}


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"])
@pytest.mark.parametrize(("machine", "has_shap"), [("x86_64", False), ("arm64", True)])
def test_an_intel_mac_is_not_asked_for_shap(python, machine, has_shap):
    """It may need llvmlite, which would have to be built there."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extra = map(Requirement, project["optional-dependencies"]["test"])
    shap = next(each for each in extra if each.name == "shap")
    mac = {"sys_platform": "darwin", "platform_machine": machine, "python_version": python}
    assert shap.marker.evaluate(mac) == has_shap

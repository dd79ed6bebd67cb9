"""The compiler flags of each build of the kernels. setup.py reads this before lrtc is built."""

# Only these two modules may use newer instructions; table.pyx asks the processor.
_X86_FLAGS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx2", "-mfma", "-mavx512f", "-mavx512dq"],
}


def instruction_flags(module: str, platform: str, archflags: str = "") -> list[str]:
    """Return the GCC or Clang flags that a module needs for its instruction set.

    ``platform`` is ``sysconfig.get_platform()``, and ``archflags`` is the value of ``ARCHFLAGS``.
    """
    flags = _X86_FLAGS.get(module, [])
    if not platform.startswith("macosx"):
        return flags if "x86_64" in platform or "amd64" in platform else []
    processors = set(archflags.split()) - {"-arch"} or {platform.rpartition("-")[2]}
    if processors == {"arm64"}:
        return []
    if processors == {"x86_64"}:
        return flags
    # One call of Clang compiles for both processors, and arm64 refuses these flags.
    return [word for flag in flags for word in ("-Xarch_x86_64", flag)]

"""The order of the parts, in the Cython sources that import-linter cannot read."""

import re
import sys
from pathlib import Path

import pytest

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).parents[2]
SOURCES = sorted(ROOT.glob("lrtc/**/*.p[yx][xdi]"))


@pytest.mark.skipif(not SOURCES, reason="a wheel has no Cython sources")
def test_compiled_parts_import_only_parts_below_them():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    height = {part: -i for i, layer in enumerate(layers) for part in re.findall(r"\w+", layer)}
    upward = [
        (source.name, used)
        for source in SOURCES
        if source.suffix != ".pyi"
        for used in re.findall(r"from lrtc\.(\w+)", source.read_text(encoding="utf-8"))
        if height[used] > height[Path(source.relative_to(ROOT).parts[1]).stem]
    ]
    assert not upward

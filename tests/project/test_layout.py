"""The layout of the compiled modules, which import-linter cannot read."""

import re
import sys
from collections import Counter
from pathlib import Path

import pytest

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).parents[2]
SOURCES = sorted(ROOT.glob("lrtc/**/*.p[yx][xdi]"))
MODULES = [source for source in SOURCES if source.suffix == ".pyx"]

pytestmark = pytest.mark.skipif(not MODULES, reason="a wheel has no Cython sources")


def contracts():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    return settings["tool"]["importlinter"]["contracts"]


def test_compiled_parts_import_only_parts_below_them():
    layers = contracts()[0]["layers"]
    height = {part: -i for i, layer in enumerate(layers) for part in re.findall(r"\w+", layer)}
    upward = [
        (source.name, used)
        for source in SOURCES
        if source.suffix != ".pyi"
        for used in re.findall(r"from lrtc\.(\w+)", source.read_text(encoding="utf-8"))
        if height[used] > height[Path(source.relative_to(ROOT).parts[1]).stem]
    ]
    assert not upward


def test_readers_use_neither_the_split_search_nor_the_leaf_fit():
    users = [
        source
        for reader in contracts()[1]["source_modules"]
        for source in ROOT.joinpath(*reader.split(".")).rglob("*.py*")
        if source.suffix != ".pyc"
        and re.search(r"from \S*\.(_splitter|_leaf) ", source.read_text(encoding="utf-8"))
    ]
    assert not users


def test_every_include_file_is_included_and_every_stub_has_its_module():
    included = {
        source.parent / name
        for source in SOURCES
        for name in re.findall(r'^include "(.+)"', source.read_text(encoding="utf-8"), re.MULTILINE)
    }
    assert included == {source for source in SOURCES if source.suffix == ".pxi"}
    stubs = {source.with_suffix(".pyx") for source in SOURCES if source.suffix == ".pyi"}
    assert stubs == set(MODULES)


def test_no_class_name_means_two_things():
    names = Counter()
    for source in [*SOURCES, *ROOT.glob("lrtc/**/*.py")]:
        # A stub repeats the classes of its module. So does a .pxd file, whose structs are its own.
        if source.suffix == ".pyi":
            continue
        kinds = "cdef struct" if source.suffix == ".pxd" else "class|cdef class|cdef struct"
        text = source.read_text(encoding="utf-8")
        names.update(re.findall(rf"^(?:{kinds}) ([A-Z]\w*)", text, re.MULTILINE))
    assert names
    assert [name for name, count in names.items() if count > 1] == []


def test_no_compiled_module_hides_a_python_file():
    assert not [module for module in MODULES if module.with_suffix(".py").exists()]

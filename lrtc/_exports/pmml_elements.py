"""PMML's elements, and the fields that a document defines."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any
from xml.etree.ElementTree import Element, indent, tostring

from .shared import checked_text, free_name

NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

_TYPES = {bool: "boolean", int: "integer", float: "double", str: "string"}
# A parser may hand over any other text in pieces, of which PMML4S keeps only a Constant's last.
_ONE_PIECE = re.compile(r"[ !#-%(-;=?-Z\\^-~]{1,200}")

Value = bool | int | float | str
Expression = Element | Value  # a value stands for a constant


def data_type(value: Value) -> str:
    return next(name for kind, name in _TYPES.items() if isinstance(value, kind))


def written(value: Value) -> str:
    """Every digit of a double, and a zero without its sign, by which some engines compare it."""
    if isinstance(value, float):
        return repr(float(value) + 0.0)
    return str(value).lower() if isinstance(value, bool) else str(value)


def xml_text(text: str, what: str) -> str:
    if NOT_XML.search(checked_text(text)):
        raise ValueError(f"Cannot export {what} {text!r}: XML cannot hold its control characters.")
    return text


def element(tag: str, *children: Element, text: Value | None = None, **attributes: Any) -> Element:
    """An attribute that is None is left out."""
    made = Element(tag, {key: written(x) for key, x in attributes.items() if x is not None})
    made.text = None if text is None else written(text)
    made.extend(children)
    return made


def document(root: Element) -> str:
    """In ASCII, so that the encoding and line ends of the user's file cannot change a level."""
    indent(root, " ")
    text = tostring(root, "unicode").encode("ascii", "xmlcharrefreplace").decode()
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + text.replace("\r", "&#13;") + "\n"


def constant(value: Value) -> Element:
    if isinstance(value, str) and not _ONE_PIECE.fullmatch(value):
        return apply("if", False, "unused", default=value)
    return element("Constant", text=value, dataType=data_type(value))


def apply(function: str, *arguments: Expression, default: str | None = None) -> Element:
    """``default`` stands in for a missing result, such as that of an ``if`` with no else."""
    children = (each if isinstance(each, Element) else constant(each) for each in arguments)
    return element("Apply", *children, function=function, defaultValue=default)


def ref(field: str) -> Element:
    return element("FieldRef", field=field)


def filled(field: str, stand_in: Expression) -> Element:
    """Not by mapMissingTo, whose value is text to JPMML."""
    return apply("if", apply("isMissing", ref(field)), stand_in, ref(field))


def look_up(field: str, table: Mapping[Any, float], kind: str = "integer") -> Element:
    """Missing if the field is no key. PMML4S would ignore a default."""
    rows = (
        element("row", element("key", text=key), element("code", text=code))
        for key, code in table.items()
    )
    column = element("FieldColumnPair", field=field, column="key")
    entries = element("InlineTable", *rows)
    return element("MapValues", column, entries, outputColumn="code", dataType=kind)


def compare(field: str, operator: str, value: Value | None = None) -> Element:
    return element("SimplePredicate", field=field, operator=operator, value=value)


def is_among(field: str, codes: list[int]) -> Element:
    if len(codes) == 1:
        return compare(field, "equal", codes[0])
    array = element("Array", text=" ".join(map(str, codes)), type="int", n=len(codes))
    return element("SimpleSetPredicate", array, field=field, booleanOperator="isIn")


def typed(kind: str) -> dict[str, Any]:
    """The attributes of a field of this data type. Integers here are codes."""
    return {"optype": "continuous" if kind == "double" else "categorical", "dataType": kind}


def schema(fields: Iterable[str], target: str | None = None) -> Element:
    targets = [] if target is None else [element("MiningField", name=target, usageType="target")]
    inputs = (element("MiningField", name=name) for name in dict.fromkeys(fields))
    return element("MiningSchema", *inputs, *targets)


def inputs_of(model: Element) -> list[str]:
    return [field.attrib["name"] for field in model.iterfind("MiningSchema/MiningField")]


def with_result(model: Element, name: str, kind: str) -> Element:
    """The model, whose prediction the later steps of a chain read as ``name``."""
    result = element(
        "OutputField", name=name, **typed(kind), feature="predictedValue", isFinalResult=False
    )
    model.insert(1, element("Output", result))
    return model


def segmentation(method: str, segments: Iterable[tuple[Element, Element]]) -> Element:
    """From each model's predicate, and the model."""
    children = (element("Segment", *each) for each in segments)
    return element("Segmentation", *children, multipleModelMethod=method)


class Names:
    """Gives out field names that differ from each other and from the columns'."""

    def __init__(self, columns: Iterable[str]) -> None:
        self._taken, self._uses = set(columns), Counter[str]()

    def new(self, name: str) -> str:
        self._uses[name] += 1
        count = self._uses[name]
        name = free_name(name if count == 1 else f"{name} {count}", self._taken)
        self._taken.add(name)
        return name


class Transformations:
    """One model's derived fields, in the order in which they depend on each other."""

    def __init__(self, names: Names) -> None:
        self.names, self._fields = names, dict[str, Element]()

    def add(self, name: str, kind: str, expression: Element) -> str:
        """Returns the name that the field got."""
        name = self.names.new(name)
        self._fields[name] = element("DerivedField", expression, name=name, **typed(kind))
        return name

    def elements(self) -> list[Element]:
        return [element("LocalTransformations", *self._fields.values())] if self._fields else []

    def needs(self, fields: Iterable[str]) -> list[str]:
        """What a model that reads these fields must get from outside."""
        read = [x.attrib["field"] for each in self._fields.values() for x in each.iter("FieldRef")]
        return [name for name in (*read, *fields) if name not in self._fields]

"""Builds PMML's XML elements, and keeps track of the fields that a document defines.

The other PMML modules use these. Some take an indirect form, because JPMML or PMML4S misreads the
direct one.
"""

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
    """Write a value as text.

    A double keeps every digit, and a zero loses its sign, because some engines compare the signs of
    zeros.
    """
    if isinstance(value, float):
        return repr(float(value) + 0.0)
    return str(value).lower() if isinstance(value, bool) else str(value)


def xml_text(text: str, what: str) -> str:
    """Return the text, or raise ``ValueError`` if XML cannot hold it.

    ``what`` names it in the message.
    """
    if NOT_XML.search(checked_text(text)):
        raise ValueError(f"Cannot export {what} {text!r}: XML cannot hold its control characters.")
    return text


def element(tag: str, *children: Element, text: Value | None = None, **attributes: Any) -> Element:
    """Make an XML element. An attribute that is None is left out."""
    made = Element(tag, {key: written(x) for key, x in attributes.items() if x is not None})
    made.text = None if text is None else written(text)
    made.extend(children)
    return made


def document(root: Element) -> str:
    """Write the XML in ASCII, so that the encoding and line ends of the user's file cannot change a
    level.
    """
    indent(root, " ")
    text = tostring(root, "unicode").encode("ascii", "xmlcharrefreplace").decode()
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + text.replace("\r", "&#13;") + "\n"


def constant(value: Value) -> Element:
    """Make a constant. A text that a parser might break up is written as an attribute instead."""
    if isinstance(value, str) and not _ONE_PIECE.fullmatch(value):
        return apply("if", False, "unused", default=value)
    return element("Constant", text=value, dataType=data_type(value))


def apply(function: str, *arguments: Expression, default: str | None = None) -> Element:
    """Call a PMML function.

    ``default`` replaces a missing result, such as that of an ``if`` with no else.
    """
    children = (each if isinstance(each, Element) else constant(each) for each in arguments)
    return element("Apply", *children, function=function, defaultValue=default)


def ref(field: str) -> Element:
    return element("FieldRef", field=field)


def filled(field: str, stand_in: Expression) -> Element:
    """Return the field's value, or ``stand_in`` if it is missing.

    This avoids mapMissingTo, whose value JPMML takes for text.
    """
    return apply("if", apply("isMissing", ref(field)), stand_in, ref(field))


def look_up(field: str, table: Mapping[Any, float], kind: str = "integer") -> Element:
    """Look a field up in a table.

    The result is missing if the field is no key, because PMML4S would ignore a default.
    """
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
    """Make the predicate that a field holds one of these integers."""
    if len(codes) == 1:
        return compare(field, "equal", codes[0])
    array = element("Array", text=" ".join(map(str, codes)), type="int", n=len(codes))
    return element("SimpleSetPredicate", array, field=field, booleanOperator="isIn")


def typed(kind: str) -> dict[str, Any]:
    """Return the attributes that declare a field of this data type.

    Integers here are always codes.
    """
    return {"optype": "continuous" if kind == "double" else "categorical", "dataType": kind}


def schema(fields: Iterable[str], target: str | None = None) -> Element:
    """List the fields that a model reads, and its target if it has one."""
    targets = [] if target is None else [element("MiningField", name=target, usageType="target")]
    inputs = (element("MiningField", name=name) for name in dict.fromkeys(fields))
    return element("MiningSchema", *inputs, *targets)


def inputs_of(model: Element) -> list[str]:
    return [field.attrib["name"] for field in model.iterfind("MiningSchema/MiningField")]


def with_result(model: Element, name: str, kind: str) -> Element:
    """Give a model an output, so that later steps of a chain can read its prediction as
    ``name``.
    """
    result = element(
        "OutputField", name=name, **typed(kind), feature="predictedValue", isFinalResult=False
    )
    model.insert(1, element("Output", result))
    return model


def segmentation(method: str, segments: Iterable[tuple[Element, Element]]) -> Element:
    """Combine models by a ``method``, such as "sum". Each segment is a predicate and a model."""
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
        """Define a derived field.

        Returns its name, which differs from ``name`` if that was taken.
        """
        name = self.names.new(name)
        self._fields[name] = element("DerivedField", expression, name=name, **typed(kind))
        return name

    def elements(self) -> list[Element]:
        return [element("LocalTransformations", *self._fields.values())] if self._fields else []

    def needs(self, fields: Iterable[str]) -> list[str]:
        """List the fields that a model must get from outside, if it reads ``fields`` and derives
        these.
        """
        read = [x.attrib["field"] for each in self._fields.values() for x in each.iter("FieldRef")]
        return [name for name in (*read, *fields) if name not in self._fields]

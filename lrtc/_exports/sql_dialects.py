"""How each database spells names, values and casts.

The other SQL modules write through a ``SqlDialect``, so a new database mostly needs an entry in
``ENGINES``.
"""

from __future__ import annotations

import re
from fractions import Fraction
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp

from .shared import checked_text


class Engine(NamedTuple):
    """The templates and limits of one database.

    ``{0}`` and ``{1}`` are the arguments of a template.
    """

    number: str  # a column as a double that is NULL if it is missing
    text: str  # a column as text that compares byte for byte
    is_text: str  # whether a column's type is one of text
    refuse: str  # stops the query with a message
    line_break: str = ""  # a character by its code, if literals have no escapes
    matches: str = ""  # whether a text fits a regular expression
    replace_all: str = "REGEXP_REPLACE({0}, {1}, ' ', 'g')"  # with a space
    code_point: str = r"\x{{{:x}}}"  # in a regular expression
    double_suffix: str = ""
    greatest: str = "GREATEST"
    least: str = "LEAST"
    row_key: str = "ROW_NUMBER() OVER ()"  # a number that no other row has
    # Stops the planner from pasting a step's expressions into each place that reads them.
    fence: str = ""
    # Hides a view's constants, which a planner would cast even in a branch that is never taken.
    source: str = "{table}"
    once: str = ""  # keeps a join from running a step again, which might reorder its rows
    max_columns: int = 100_000
    advice: str = ""


# Beside NULL, a domain has the type that it is based on.
_POSTGRES_TYPE = "pg_typeof(COALESCE({0}, NULL))"

ENGINES = {
    "sqlite": Engine(
        number="CAST({0} AS REAL)",
        text="CAST({0} AS TEXT) COLLATE BINARY",
        is_text="TYPEOF({0}) = 'text'",
        refuse="JSON_EXTRACT('0', {0})",  # RAISE is for triggers, but a bad path is quoted too
        line_break="CHAR({0})",
        greatest="MAX",
        least="MIN",
        fence=" LIMIT -1 OFFSET 0",
        max_columns=2_000,
    ),
    "duckdb": Engine(
        number="NULLIF(CAST({0} AS DOUBLE), CAST('NaN' AS DOUBLE))",
        text='CAST({0} AS TEXT) COLLATE "binary"',
        is_text="TYPEOF({0}) LIKE 'VARCHAR%' OR TYPEOF({0}) LIKE 'ENUM%'",
        refuse="ERROR({0})",
        line_break="CHR({0})",
        matches="REGEXP_MATCHES({0}, {1})",
    ),
    "postgres": Engine(
        number="NULLIF(CAST({0} AS float8), 'NaN')",
        text='CAST({0} AS TEXT) COLLATE "C"',
        is_text=f"{_POSTGRES_TYPE} IN ('text'::regtype, 'varchar'::regtype, 'bpchar'::regtype)",
        source="(SELECT {columns} FROM {table} OFFSET 0)",
        refuse="CAST({0} AS float8)",
        matches="{0} ~ {1}",
        code_point=r"\U{:08x}",
        double_suffix="::float8",
        fence=" OFFSET 0",
        once="MATERIALIZED ",
        max_columns=1_664,
        advice="/* SET jit = off first: compiling a large model can take minutes. */\n",
    ),
    "spark": Engine(
        number="NANVL(CAST({0} AS DOUBLE), NULL)",
        text="CAST({0} AS STRING)",
        is_text="TYPEOF({0}) RLIKE 'string|char'",
        refuse="RAISE_ERROR({0})",
        matches="{0} RLIKE {1}",
        replace_all="REGEXP_REPLACE({0}, {1}, ' ')",
        row_key="MONOTONICALLY_INCREASING_ID()",
    ),
}

# PostgreSQL has no cast from boolean to a double, and checks even the branches that it never takes.
_POSTGRES_FLAG = (
    f"CASE {_POSTGRES_TYPE} "
    "WHEN 'boolean'::regtype THEN {0}::text::boolean::int "
    "WHEN 'real'::regtype THEN {0}::text::real ELSE {0}::text::float8 END"
)
_POSTGRES_NAME_BYTES = 63
_POSTGRES_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", "\r": r"\r", "'": "''"})

_PART = r'[^\W\d]\w*|"[^"]+"|`[^`]+`'
_PLAIN_PATH = re.compile(rf"(?:{_PART})(?:\.(?:{_PART})){{1,2}}")


class SqlDialect:
    """Writes names and literals safely for the database that the user named."""

    def __init__(self, name: str) -> None:
        self.name = "postgres" if name == "postgresql" else name
        if self.name not in ENGINES:
            raise ValueError(f"dialect must be one of {list(ENGINES)}, not {name!r}.")
        self.engine = ENGINES[self.name]
        self._write = sqlglot.Dialect.get_or_raise(self.name).generator().generate

    def table(self, text: str) -> str:
        """Quote the name of a table, which may have a schema.

        Text that is not a name in the dialect's own syntax is quoted whole.
        """
        parts = self._parts(text)
        if parts is None and _PLAIN_PATH.fullmatch(text):  # of which a part is a keyword
            names = re.findall(_PART, text)
            parts = [(name.strip('"`'), name[0] in '"`') for name in names]
        if parts is None:
            return self.identifier(text)
        lower = self.name == "postgres"  # which reads an unquoted name as lower case
        return ".".join(
            self.identifier(name.lower() if lower and not quoted else name)
            for name, quoted in parts
        )

    def _parts(self, text: str) -> list[tuple[str, bool]] | None:
        """Split a table's name into its parts, each with whether it was quoted.

        Returns None if the text is anything more than a name.
        """
        try:
            table: Any = sqlglot.parse_one(text, into=exp.Table, dialect=self.name)
        except sqlglot.errors.SqlglotError:
            return None
        if not _is_only_a_name(table) or table.sql(self.name, comments=False) != text:
            return None
        return [(part.name, part.quoted) for part in table.parts]

    def identifier(self, name: str) -> str:
        if not name or (self.name == "spark" and "${" in name):
            raise ValueError(f"Cannot export the name {name!r}: {self.name} cannot quote it.")
        return self._write(exp.Identifier(this=checked_text(name), quoted=True))

    def folded(self, name: str) -> str:
        """Return the form in which the database compares a name with others."""
        if self.name == "postgres":
            return name.encode(errors="replace")[:_POSTGRES_NAME_BYTES].decode(errors="ignore")
        return name.lower()

    def value(self, value: Any) -> str:
        """Write a text, number or boolean as an exact literal."""
        if isinstance(value, str):
            return self._string(value)
        if isinstance(value, float):
            return self.double(value, exact=True)
        return str(value).upper()

    def _string(self, text: str) -> str:
        """Write a text as a literal that holds no line break, since an editor or Windows could
        change one.
        """
        if self.name == "postgres" and re.search(r"[\\\n\r]", text):
            # This form reads the same whatever standard_conforming_strings is.
            return f"E'{checked_text(text).translate(_POSTGRES_ESCAPES)}'"
        if self.engine.line_break and re.search(r"[\n\r]", text):
            pieces = [
                self.engine.line_break.format(ord(x)) if x in "\n\r" else self._string(x)
                for x in re.findall(r"[\n\r]|[^\n\r]+", text)
            ]
            return f"({' || '.join(pieces)})"
        if self.name == "spark" and "${" in text:  # Spark fills in ${variables}, even in quotes
            return f"CONCAT({', '.join(map(self._string, re.split(r'(?<=[$])(?=[{])', text)))})"
        return self._write(exp.Literal.string(checked_text(text)))

    def double(self, value: float, exact: bool = False) -> str:
        """Write a number as a literal of type double.

        Unless it is ``exact``, SQLite may misread its last bit.
        """
        digits = repr(value)
        if exact and self.name == "sqlite" and (len(digits) > 15 or Fraction(digits) != value):
            numerator, denominator = value.as_integer_ratio()
            zeros = (numerator & -numerator).bit_length() - 1
            return f"({numerator >> zeros} * POWER(2, {zeros + 1 - denominator.bit_length()}))"
        if self.engine.double_suffix or "e" in digits:
            return digits + self.engine.double_suffix
        return digits + "e0"

    def as_number(self, column: str, may_be_boolean: bool) -> str:
        """Cast a column to a double that is NULL if it is missing."""
        if may_be_boolean and self.name == "postgres":
            column = _POSTGRES_FLAG.format(column)
        return self.engine.number.format(column)


def _is_only_a_name(table: Any) -> bool:
    return (
        isinstance(table, exp.Table)
        and {key for key, value in table.args.items() if value} <= {"this", "db", "catalog"}
        and all(isinstance(part, exp.Identifier) for part in table.parts)
    )

"""Numbers with labels, which are either levels or a quantity that has a few codes."""

from __future__ import annotations

import warnings
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..console import listed

LABELLED = pa.struct([("code", pa.float64()), ("label", pa.string())])


def labelled(codes: pd.Series, labels: list[str | None]) -> pa.Array:
    parts = pa.array(codes.astype(float)), pa.array(labels, pa.string())
    return pa.StructArray.from_arrays(parts, fields=list(LABELLED))


def codes_or_labels(name: str, cells: Any, as_labels: bool | None) -> Any:
    """Unless a model or the user has said which, the labels if most values have one."""
    codes, labels = pc.struct_field(cells, "code"), pc.struct_field(cells, "label")
    if as_labels is None:
        pairs = pa.table({"code": codes, "label": labels}).drop_null().to_pandas()
        named = dict(pairs.drop_duplicates().sort_values("code").to_numpy())
        as_labels = 2 * len(named) > pc.count_distinct(codes).as_py()
        if named and not as_labels:
            shown = listed([f"{code:.15g}: {label}" for code, label in named.items()], 4)
            warnings.warn(
                f"Column {name!r} is read as numbers, but labels {shown}. For a code that is no "
                "quantity, see --special and --missing.",
                stacklevel=1,
            )
    return pc.coalesce(labels, codes.cast(pa.string())).dictionary_encode() if as_labels else codes

"""A fitted model as text, tables and reasons. Nothing here imports matplotlib."""

from ._calibration import calibration_table
from ._contributions import Contributions, contributions
from ._explanation import Explanation, explain
from ._leaf_table import leaf_table
from ._nested import export_dict
from ._reasons import Reasons, top_reasons
from ._text import export_text

__all__ = [
    "Contributions",
    "Explanation",
    "Reasons",
    "calibration_table",
    "contributions",
    "explain",
    "export_dict",
    "export_text",
    "leaf_table",
    "top_reasons",
]

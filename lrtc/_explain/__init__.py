"""Explains a fitted model with text, tables, reasons and Shapley values.

Most modules here start from a ``Reader``, which adds the user's names and number formats to a
``View`` of the model. The plots, the report and the scorecard use the same wording. Nothing here
imports matplotlib.
"""

from .contributing import Contributions, contributions
from .explanation import Explanation, explain
from .leaf_tables import leaf_table
from .nested import export_dict
from .rating import rating_table
from .reasons import Reasons, top_reasons
from .text import export_text

__all__ = [
    "Contributions",
    "Explanation",
    "Reasons",
    "contributions",
    "explain",
    "export_dict",
    "export_text",
    "leaf_table",
    "rating_table",
    "top_reasons",
]

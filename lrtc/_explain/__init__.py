"""A fitted model as text, tables and reasons. Nothing here imports matplotlib."""

from .contributing import Contributions, contributions
from .explanation import Explanation, explain
from .leaf_tables import leaf_table
from .nested import export_dict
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
    "top_reasons",
]

"""A fitted model as HTML: the review page, and the picture that notebooks show."""

from .page import report
from .pictures import tree_html

__all__ = ["report", "tree_html"]

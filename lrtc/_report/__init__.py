"""A fitted model as HTML: the review page, and the picture that notebooks show."""

from ._page import report
from ._pictures import tree_html

__all__ = ["report", "tree_html"]

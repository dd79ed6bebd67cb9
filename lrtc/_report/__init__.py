"""Show a fitted model as HTML: the review page, and the picture that notebooks show.

``page`` puts the sections in order. ``summary`` and ``validation`` write the longer ones,
from the elements of ``markup`` and the images of ``pictures``.
"""

from .page import report
from .pictures import tree_html

__all__ = ["report", "tree_html"]

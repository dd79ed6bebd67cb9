"""Measure a fitted model on rows that it has not seen.

``outcomes`` scores the rows, ``tallies`` sums them, and ``metrics`` turns the sums into figures.
The other modules lay those out as the three public tables. The report, the pictures and the
command take all their metrics from here. Only an estimator's ``score`` uses scikit-learn's.
"""

from .calibration import calibration_table
from .stability import stability_table
from .validation import validation_table

__all__ = ["calibration_table", "stability_table", "validation_table"]

"""Pictures of a fitted model, in matplotlib."""

from ._calibration import plot_calibration
from ._coefficients import plot_coefficients
from ._surface import plot_decision_surface
from ._tree import plot_tree

__all__ = ["plot_calibration", "plot_coefficients", "plot_decision_surface", "plot_tree"]

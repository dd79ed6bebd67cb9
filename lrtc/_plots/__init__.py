"""Pictures of a fitted model, in matplotlib."""

from .calibration import plot_calibration
from .coefficients import plot_coefficients
from .surface import plot_decision_surface
from .tree import plot_tree

__all__ = ["plot_calibration", "plot_coefficients", "plot_decision_surface", "plot_tree"]

"""Draw a fitted model with matplotlib.

Each public function has a module of its own. ``cards`` words the boxes of ``tree``. ``scales``,
``panels`` and ``number_axis`` serve ``effects``, and ``slices`` serves ``surface``. Only the report
draws ``discrimination``. All pictures share ``style`` and ``fonts``.
"""

from .calibration import plot_calibration
from .coefficients import plot_coefficients
from .effects import plot_effects
from .importances import plot_importances
from .surface import plot_decision_surface
from .tree import plot_tree

__all__ = [
    "plot_calibration",
    "plot_coefficients",
    "plot_decision_surface",
    "plot_effects",
    "plot_importances",
    "plot_tree",
]

"""The joint model: the default of the model trees, in which all nodes are fitted together.

``docs/method.md`` explains it, and ``fitting`` has its steps from top to bottom.
"""

from .base import with_confirmed_codes
from .fitting import fit_joint_model

__all__ = ["fit_joint_model", "with_confirmed_codes"]

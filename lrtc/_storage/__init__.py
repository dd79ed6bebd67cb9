"""Stores models, and checks them as they are loaded.

``form`` turns a model into plain values and back. ``json_file`` and ``pickles`` are the two
containers for those values, and ``migrations`` converts the earlier format versions.
``docs/file-format.md`` describes the format.
"""

from .json_file import load, save

__all__ = ["load", "save"]

"""The stored form of a model, which JSON files and pickles share."""

from .json_file import load, save

__all__ = ["load", "save"]

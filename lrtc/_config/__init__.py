"""Parameter checks, frozen settings, limits and constants."""

__version__ = "0.3.0"

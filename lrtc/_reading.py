"""The estimators' methods for reading a fitted model."""


class ReadingMixin:
    pass

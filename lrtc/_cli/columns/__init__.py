"""Turns the cells of a file into what a fit or a saved model takes.

``table`` gives named columns. For a fit, ``dataset`` decides what each holds, with ``kinds``,
``marks`` and ``levels``. For a saved model, ``features`` encodes them as training did.
"""

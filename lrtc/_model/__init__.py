"""A fitted model, and how it scores rows.

``tree`` holds the model and ``family`` says what its scores mean. ``prediction`` runs the compiled
scorer. Text, pictures and exports reach the model through ``view``, and take its coefficients from
``effect_table``. Nothing here knows how the model was fitted.
"""

"""Says how sure a model is, from refits of its settings on half-samples.

``resample``, in ``_estimators``, makes the ``refits``. ``resamples`` is the object that it returns,
whose tables come from ``bands``, ``recurrence`` and ``performance``. The pictures and the report
read the same object.
"""

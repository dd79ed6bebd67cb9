"""The five scikit-learn estimators."""

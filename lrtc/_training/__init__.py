"""The rows of one fit: their terms, their dependence and their folds."""

"""The table and the models that the tests of counts and amounts share."""

import functools

from lrtc import LinearModelTree
from lrtc.datasets import make_policies

YEARS = "years insured"


@functools.cache
def policies(n_rows=6000, seed=0):
    """X with the exposure, the claims and their costs."""
    table = make_policies(n_rows, seed)
    return table.drop(columns=["claims", "cost"]), table["claims"], table["cost"]


def frequency(**params):
    return LinearModelTree(**{"loss": "poisson", "exposure": YEARS} | params)


@functools.cache
def rating_plan():
    """A model of claims with curves, levels and a segment that changes a slope."""
    X, claims, _ = policies(40_000)
    model = frequency().fit(X, claims)
    assert model.get_n_leaves() > 1
    return model

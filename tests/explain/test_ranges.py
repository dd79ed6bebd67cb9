"""A binned model's numbers, in words."""

import re

import numpy as np
import pandas as pd
import pytest
from reading_cases import fitted

import lrtc
from lrtc._data.bins import Bins
from lrtc._explain.phrases import bins_text

BINS = Bins([30, 45.5, 60], [-999, 40])


@pytest.mark.parametrize(
    ("codes", "text"),
    [
        ([0, 4], "age <= 30"),
        ([0], "age <= 30 but not -999"),
        ([1, 2, 5], "30 < age <= 60"),
        ([0, 1], "age <= 45.5 but not in {-999, 40}"),
        ([2, 3, 6], "age > 45.5 or missing"),
        ([3, 4], "age > 60 or age = -999"),
        ([4], "age = -999"),
        ([4, 5, 6], "age in {-999, 40} or missing"),
        ([6], "age is missing"),
        ([0, 1, 2, 3, 5], "age != -999"),
        ([0, 1, 2, 3, 4, 5], "age is not missing"),
    ],
)
def test_bins_read_as_ranges(codes, text):
    assert bins_text("age", BINS, np.array(codes)) == text


@pytest.mark.parametrize("name", ["binned codes", "binned regression", "binned leaves"])
def test_a_features_bins_stand_together_and_in_order(name):
    model = fitted(name)[0]
    blocks = re.split(r"\n[| ]*\|--- ", lrtc.export_text(model).split("=\n", 1)[1])
    first = next(block for block in blocks if "* [income <=" in block)
    terms = re.findall(r"\* \[(.*)\]", first)
    places = [i for i, term in enumerate(terms) if re.search("income (<=|>)", term)]
    tops = [float(re.search(r"income <= (\S+)", terms[i])[1]) for i in places[:-1]]
    assert len(tops) > 1
    assert tops == sorted(tops)
    assert places == list(range(places[0], places[-1] + 1))


def test_splits_and_reasons_speak_of_the_applicants_number():
    X = pd.DataFrame({"age": np.arange(400) % 50 + 18, "debt": np.arange(400) % 13})
    model = lrtc.LinearModelTree(binned=True, segments=[("age", 30)], split_features=[])
    model.fit(X, X["age"] + X["debt"] * (X["age"] > 30))
    assert list(lrtc.export_dict(model)["age"]) == ["<= 30", "> 30"]
    assert set(model.leaf_table()["rule"]) == {"age <= 30", "age > 30"}
    explanation = model.explain({"age": 66, "debt": 0})
    assert explanation.path == ["age > 30  (age = 66)"]
    assert explanation.reasons_for[0][:2] == ("age", 66)
    assert model.explain({"age": None, "debt": 0}).path == ["age > 30 or missing  (age is missing)"]


def test_a_branch_names_only_the_levels_that_can_reach_it():
    X = pd.DataFrame({"region": list("nesw") * 50})
    text = lrtc.export_text(lrtc.LinearModelTree(segments=["region"]).fit(X, np.arange(200) % 4))
    assert all(f"|--- region = {level}\n" in text for level in "nesw")

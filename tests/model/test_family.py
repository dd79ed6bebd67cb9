"""The family is stored in the model, and readers and exports follow it."""

import copy
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lrtc
from lrtc._model.family import FAMILIES, Family

X = np.random.default_rng(0).normal(size=(200, 2))
SCORE = X @ [1.0, -0.5] + np.random.default_rng(1).normal(size=200)


@dataclass(frozen=True)
class Exponential(Family):
    name, link, score_name = "exponential", "exponent", "exponent"
    base: float

    def mean(self, scores):
        return self.base**scores


@pytest.mark.parametrize(("n_classes", "link"), [(1, "softmax"), (2, "logit"), (3, "softmax")])
def test_the_inverse_link_gives_the_probabilities(n_classes, link):
    model = lrtc.LogisticModelTree().fit(X, SCORE.argsort().argsort() * n_classes // len(X))
    family, scores = model.tree_.family, model.decision_function(X).reshape(len(X), -1)
    assert family.link == link
    assert_allclose(family.mean(scores), model.predict_proba(X), rtol=1e-12)


@pytest.fixture
def models(monkeypatch):
    monkeypatch.setitem(FAMILIES, Exponential.name, Exponential)
    plain = lrtc.LinearModelTree().fit(X, SCORE)
    other = copy.copy(plain)
    other.tree_ = replace(plain.tree_, family=Exponential(2.0))
    return plain, other


def test_one_class_is_enough_to_predict_store_and_print(models, tmp_path):
    plain, other = models
    lrtc.save(other, tmp_path / "model.json")
    for each in (other, lrtc.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(other))):
        assert_array_equal(each.predict(X), 2.0 ** plain.predict(X))
    assert "exponent" in lrtc.export_text(other)


@pytest.mark.parametrize(
    ("library", "export"),
    [("sqlglot", lambda m: lrtc.to_sql(m, "t")), ("onnx", lrtc.to_onnx), ("xml", lrtc.to_pmml)],
)
def test_an_export_refuses_a_link_that_it_cannot_write(models, library, export):
    pytest.importorskip(library)
    with pytest.raises(ValueError, match="the exponent link"):
        export(models[1])

"""The intervals of ``resample`` against simulated truths, and its speed."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import lrtc
from lrtc._model.effects import Effects
from lrtc._uncertainty.performance import measures
from lrtc._validation.outcomes import read_outcomes

from ..bench import Bench
from ..measuring import seconds

_SLOPES = np.array([0.8, -0.5, 0.3, 0.1, 0, 0])
_LEVELS = np.array([-0.4, 0, 0.1, 0.3])
# Each outcome's loss, intercept and factor on the score.
_OUTCOMES = {
    "half": (None, 0, 1),
    "rare": (None, -2.8, 1),
    "number": ("squared_error", 0, 1),
    "count": ("poisson", -0.5, 0.5),
    "amount": ("gamma", 0, 0.5),
    "cost": ("tweedie", -0.5, 0.5),
}


class SimulatedDesign(NamedTuple):
    """A truth. With the shape "groups", sets of 10 rows share a feature and a hidden effect."""

    outcome: str
    shape: str  # lines, curves, segments or groups
    n_rows: int

    def score(self, X: pd.DataFrame) -> np.ndarray:
        _, intercept, factor = _OUTCOMES[self.outcome]
        x = X.drop(columns="kind").to_numpy()
        score = x @ _SLOPES + _LEVELS[X["kind"].cat.codes]
        if self.shape == "curves":
            score += 0.8 * np.abs(x[:, 1]) + 0.6 * np.sin(2 * x[:, 2]) - 0.6
        if self.shape == "segments":
            score += np.where(x[:, 3] > 0.3, x[:, 1], 0)
        return intercept + factor * score

    def draw(self, rng: np.random.Generator, n_rows: int) -> tuple[pd.DataFrame, Any, Any]:
        """Return X, y and any groups."""
        X = pd.DataFrame(rng.normal(size=(n_rows, 6)).clip(-2.5, 2.5)).add_prefix("x")
        X["kind"] = pd.Categorical.from_codes(rng.integers(4, size=n_rows), list("abcd"))
        groups = np.arange(n_rows) // 10 if self.shape == "groups" else None
        # Groups share their luck through correlated quantiles, which leaves the true mean as it is.
        luck = rng.normal(size=n_rows)
        if groups is not None:
            X["x2"] = X["x2"].to_numpy()[groups * 10]
            luck = np.sqrt(0.7) * luck + np.sqrt(0.3) * rng.normal(size=n_rows)[groups]
        return X, self._outcomes(self.score(X), luck, rng), groups

    def _outcomes(self, score: np.ndarray, luck: np.ndarray, rng: np.random.Generator) -> Any:
        from scipy import stats

        loss, quantile = _OUTCOMES[self.outcome][0], stats.norm.cdf(luck)
        if loss is None:
            return quantile < expit(score)
        if loss == "squared_error":
            return score + 1.5 * luck
        if loss == "gamma":
            return stats.gamma.ppf(quantile, 2) * np.exp(score) / 2
        counts = stats.poisson.ppf(quantile, np.exp(score))
        return counts if loss == "poisson" else rng.gamma(2 * counts, 0.5)

    def model(self) -> Any:
        loss = _OUTCOMES[self.outcome][0]
        return lrtc.LogisticModelTree() if loss is None else lrtc.LinearModelTree(loss=loss)

    def link(self, means: np.ndarray) -> np.ndarray:
        loss = _OUTCOMES[self.outcome][0]
        return logit(means) if loss is None else means if loss == "squared_error" else np.log(means)


def run(bench: Bench) -> None:
    shapes, sizes = ["lines", "curves", "segments", "groups"], [300, 1000, 4000]
    designs = map(SimulatedDesign._make, itertools.product(_OUTCOMES, shapes, sizes))
    n_draws, rows = max(round(12 * bench.options.scale), 1), []
    for design in (each for each in designs if bench.wants(each.outcome)):
        rows.append(design._asdict() | _coverage(design, n_draws))
        bench.record({"set": "-".join(map(str, design)), "model": "lrtc"} | rows[-1])
    if rows:
        _judge_coverage(bench, pd.DataFrame(rows))
    if bench.wants("treatment"):
        _treatment(bench, 8 * n_draws)
    if bench.wants("speed"):
        _speed(bench)


def _coverage(design: SimulatedDesign, n_draws: int) -> dict[str, float]:
    """Return the share of intervals that hold the truth, and their width over what is needed."""
    rng = np.random.default_rng(0)
    X_new, y_new, _ = design.draw(rng, 20_000)
    rows, truth = X_new[:300], design.score(X_new[:300])
    errors, margins, effects, figures = [], [], [], []
    for _ in range(n_draws):
        X, y, groups = design.draw(rng, design.n_rows)
        result = lrtc.resample(design.model(), X, y, groups=groups)
        ends = design.link(result.interval(rows))
        errors.append(np.abs(ends.mean(axis=1) - truth))
        margins.append(np.ptp(ends, axis=1) / 2)
        effects += [_covers_effect(design, result, X_new[:2000], name) for name in ("x1", "kind")]
        fresh = pd.Series(measures(read_outcomes(result.model, X_new, y_new)))
        table = result.performance.set_index("metric")
        figures.append(fresh.between(table["lower"], table["upper"]))
    return {
        "rows": np.mean(np.less_equal(errors, margins)),
        "width": np.mean(margins) / np.quantile(errors, 0.95),
        "effects": np.mean(effects),
    } | pd.DataFrame(figures).mean().to_dict()


def _covers_effect(design: SimulatedDesign, result: Any, X: pd.DataFrame, name: str) -> float:
    """Return the share of a feature's intervals that hold its true effect in their segment."""
    table, leaves, found = result.effect(name), result.model.apply(X), []
    for node, lines in table.groupby("node"):
        rows = X[leaves == node][:50]

        def mean_score(values: Any, rows: pd.DataFrame = rows) -> np.ndarray:
            repeated = rows.loc[rows.index.repeat(len(values))]
            repeated[name] = pd.Series(np.tile(values, len(rows)), repeated.index, X[name].dtype)
            return design.score(repeated).reshape(len(rows), -1).mean(axis=0)

        reference = Effects(result.model.tree_).references
        values = [reference[j]] if (j := X.columns.get_loc(name)) in reference else X[name][:400]
        if len(rows):
            truth = mean_score(lines["value"]) - mean_score(values).mean()
            found += list((lines["lower"] <= truth) & (truth <= lines["upper"]))
    return float(np.mean(found))


def _judge_coverage(bench: Bench, table: pd.DataFrame) -> None:
    for name in ("n_rows", "outcome", "shape"):
        bench.table(f"By {name}", table.groupby(name).mean(numeric_only=True).reset_index())
    large, small = table[table["n_rows"] >= 1000], table[table["n_rows"] < 1000]
    for name in ("rows", "effects"):
        bench.at_least(f"coverage of {name}, from 1,000 rows", large[name].mean(), 0.9)
        bench.at_most(f"coverage of {name}, from 1,000 rows", large[name].mean(), 0.98)
        bench.at_least(f"coverage of {name}, 300 rows", small[name].mean(), 0.85)
        bench.at_least(f"coverage of {name}, worst design", table[name].min(), 0.85)
    bench.at_most("width over what the error needs", table["width"].mean(), 1.5)
    bench.at_most("width over what the error needs, worst design", table["width"].max(), 1.5)


def _treatment(bench: Bench, n_draws: int) -> None:
    """A treatment with a log odds ratio of 0.8 up to age 35, or the same 0.4 at every age."""
    found: dict[str, list[bool]] = {"split": [], "difference": [], "false": [], "covered": []}
    for seed, differs in itertools.product(range(n_draws), (True, False)):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(4000, 5))).add_prefix("x")
        X["age"], X["treated"] = rng.integers(18, 71, 4000), rng.integers(2, size=4000)
        effect = np.where(X["age"] <= 35, 0.8, 0) if differs else np.full(4000, 0.4)
        score = 0.6 * X["x0"] - 0.4 * X["x1"] + 0.02 * (X["age"] - 45) + effect * X["treated"] - 0.5
        y = rng.random(4000) < expit(score)
        model = lrtc.LogisticModelTree(change_features=["treated"]).fit(X, y)
        table = lrtc.resample(model, X, y).effect("treated").query("value == 1")
        is_sure = ((table["difference_lower"] > 0) | (table["difference_upper"] < 0)).any()
        found["difference" if differs else "false"].append(is_sure)
        truth = pd.Series(effect).groupby(model.apply(X)).mean()[table["node"]].to_numpy()
        found["covered"] += list((table["lower"] <= truth) & (truth <= table["upper"]))
        if differs:
            tree = model.tree_
            found["split"].append(((tree.feature == 5) & (abs(tree.threshold - 35.5) <= 5)).any())
    shares = {name: float(np.mean(each)) for name, each in found.items()}
    bench.record({"set": "treatment", "model": "lrtc"} | shares)
    bench.at_least("treatment: finds the split", shares["split"], 0.9)
    bench.at_most("treatment: reports a difference where there is none", shares["false"], 0.1)
    bench.at_least("treatment: coverage of the effect by segment", shares["covered"], 0.9)


def _speed(bench: Bench) -> None:
    for n_rows in (500, 5000, 50_000):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(bench.scaled(n_rows), 20))
        y = X[:, 0] + np.abs(X[:, 1]) + X[:, 2] * (X[:, 3] > 0) + rng.logistic(size=len(X)) > 1
        model = lrtc.LogisticModelTree(n_jobs=-1)
        one = seconds(partial(model.fit, X, y), least_calls=5)
        hundred = seconds(partial(lrtc.resample, model.fit(X, y), X, y), least_calls=2)
        bench.record(
            {"set": f"speed-{n_rows}", "model": "lrtc", "fit_s": one, "resample_s": hundred}
        )
        bench.at_most(f"fits that 100 refits cost, {n_rows:,} rows", hundred / one, 50)
        if n_rows == 5000 and "ebm" not in bench.options.without:
            from interpret.glassbox import ExplainableBoostingClassifier

            ebm = seconds(partial(ExplainableBoostingClassifier().fit, X, y), least_calls=1)
            bench.at_least("100 refits, speed-up over one fit of an EBM", ebm / hundred, 20)

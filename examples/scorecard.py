"""From a raw credit table to a reviewed, exported scorecard. Usage: scorecard.py [folder]"""

import sys
from pathlib import Path

import numpy as np

import lrtc

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)


def loans(n_rows, seed):
    """Made-up loans, in which a debt of -1 is the bureau's code for "no file"."""
    X, y = lrtc.datasets.make_loans(n_rows, seed)
    draw = np.random.default_rng([seed, 1]).random(n_rows)
    X.loc[draw < np.where(y == "default", 0.08, 0.03), "debt (%)"] = -1
    return X, y


(X_train, y_train), (X_test, y_test) = loans(15_000, 0), loans(5_000, 1)

# What the business knows goes into the fit.
model = lrtc.LogisticModelTree(
    binned=True,
    segments=["housing"],
    special_values={"debt (%)": [-1]},
    coef_signs={"income (k)": -1, "debt (%)": 1, "late payments": 1},
).fit(X_train, y_train)
card = lrtc.scorecard(model, pdo=20, base_score=600, base_odds=50, target="default")
print(card)

# The review.
quality = lrtc.validation_table(model, X_test, y_test)
print(f"\n{quality.round(3).to_string()}")
print(f"\nWrote {lrtc.report(model, X_test, y_test, folder / 'scorecard_review.html')}")

# A year on, incomes are a fifth higher and the risk is no lower, so the scores are too high.
X_now, y_now = loans(8_000, 2)
X_now["income (k)"] = (1.2 * X_now["income (k)"]).round()
print(f"\n{lrtc.stability_table(model, X_train, X_now)[['name', 'psi', 'shift']].round(3)}")
model = model.refit(X_now, y_now, parts="intercepts")
card = lrtc.scorecard(model, target="default")
print(f"\nRecalibrated scores: {card.score(X_now[:5]).tolist()}")

# Export the model and the card.
query = lrtc.to_sql(model, "applicants", "postgres", points=card, reasons=3, target="default")
(folder / "scorecard.sql").write_text(query, encoding="utf-8")
(folder / "scorecard.pmml").write_text(lrtc.to_pmml(model), encoding="utf-8")
card.to_excel(folder / "scorecard.xlsx")
lrtc.save(model, folder / "scorecard.json")
print("Wrote scorecard.sql, scorecard.pmml, scorecard.xlsx and scorecard.json")

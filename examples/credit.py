"""From a table of made-up loans to reasons and a report. Usage: credit.py [folder for files]"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import lrtc

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

rng, n = np.random.default_rng(0), 8000
X = pd.DataFrame(
    {
        "age": rng.integers(19, 70, n),
        "income (k)": rng.lognormal(3.8, 0.4, n).round(),
        "debt (%)": rng.uniform(0, 60, n).round(),
        "late payments": rng.poisson(0.7, n),
        "housing": rng.choice(["own", "rent", "with family"], n, p=[0.5, 0.35, 0.15]),
        "purpose": rng.choice(["car", "business", "education", None], n, p=[0.5, 0.2, 0.2, 0.1]),
    }
)
# Debt is what matters for owners, income for the young, and late payments for the rest.
logit = 0.6 * (X["purpose"] == "business") + np.select(
    [X["housing"] == "own", X["age"] <= 30],
    [0.08 * X["debt (%)"] - 5, 3 - 0.07 * X["income (k)"]],
    1.2 * X["late payments"] - 2.2,
)
y = np.where(logit + rng.logistic(size=n) > 0, "default", "current")
X.loc[rng.random(n) < 0.08, "income (k)"] = np.nan
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = lrtc.LogisticModelTree().fit(X_train, y_train)
print(model.leaf_table(max_terms=2)[["rule", "term", "coefficient", "odds_ratio"]].to_string())

riskiest = model.predict_proba(X_test)[:, 1].argmax()
print(f"\n{model.explain(X_test.iloc[riskiest], target='default')}")

lrtc.plot_tree(model).figure.savefig(folder / "credit_tree.png", dpi=130)
lrtc.plot_importances(model).figure.savefig(folder / "credit_importances.png", dpi=110)
lrtc.plot_coefficients(model).figure.savefig(folder / "credit_coefficients.png", dpi=130)
print(f"\nWrote {lrtc.report(model, X_test, y_test, folder / 'credit_report.html')}")

"""Fit a tree to made-up loans, read it and draw it. Usage: quickstart.py [folder for pictures]"""

import sys
from pathlib import Path

from sklearn.metrics import roc_auc_score

import lrtc

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

X, y = lrtc.datasets.make_loans()
model = lrtc.LogisticModelTree().fit(X, y)
print(lrtc.export_text(model))

X_new, y_new = lrtc.datasets.make_loans(random_state=1)
print(f"Held-out ROC AUC: {roc_auc_score(y_new, model.predict_proba(X_new)[:, 1]):.3f}")

axes = lrtc.plot_effects(model, resamples=lrtc.resample(model, X, y))
axes[0].figure.savefig(folder / "quickstart_effects.png", dpi=110)
lrtc.plot_tree(model).figure.savefig(folder / "quickstart_tree.png", dpi=130)

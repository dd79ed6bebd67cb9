"""An oblique tree beside CART, on a PCA plane. Usage: wine.py [folder for pictures]"""

import sys
from pathlib import Path

from sklearn.datasets import load_wine
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier

import lrtc

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

X, target = load_wine(return_X_y=True, as_frame=True)
y = target.map({0: "cultivar A", 1: "cultivar B", 2: "cultivar C"})
model = lrtc.ObliqueLogisticTree().fit(X, y)
cart = DecisionTreeClassifier(random_state=0).fit(X, y)

folds = StratifiedKFold(5, shuffle=True, random_state=0)
for each in (model, cart):
    accuracy = cross_val_score(each, X, y, cv=folds).mean()
    print(f"{type(each).__name__}: {each.get_n_leaves()} leaves, 5-fold accuracy {accuracy:.3f}")

lrtc.plot_tree(model).figure.savefig(folder / "wine_tree.png", dpi=130)
axes = lrtc.plot_decision_surface(model, X, y, others=[cart])
axes[0].figure.savefig(folder / "wine_boundary.png", dpi=130)

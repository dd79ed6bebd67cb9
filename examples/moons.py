"""CART's staircase beside a piecewise-linear boundary. Usage: moons.py [folder for pictures]"""

import sys
from pathlib import Path

from sklearn.datasets import make_moons
from sklearn.tree import DecisionTreeClassifier

import lrtc

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

X, y = make_moons(600, noise=0.2, random_state=42)
# Without curves, only splits can bend the boundary.
model = lrtc.LogisticModelTree(max_leaf_nodes=4, n_hinges=0, select_terms=False).fit(X, y)
cart = DecisionTreeClassifier(min_samples_leaf=5, random_state=0).fit(X, y)

X_new, y_new = make_moons(5000, noise=0.2, random_state=1)
for each in (model, cart):
    accuracy = each.score(X_new, y_new)
    print(f"{type(each).__name__}: {each.get_n_leaves()} leaves, held-out accuracy {accuracy:.3f}")

axes = lrtc.plot_decision_surface(model, X, y, others=[cart])
axes[0].figure.savefig(folder / "moons_boundary.png", dpi=130)
lrtc.plot_coefficients(model).figure.savefig(folder / "moons_coefficients.png", dpi=130)

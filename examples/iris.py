"""A log-loss tree with constant leaves, checked and reloaded. Usage: iris.py [folder for files]"""

import sys
from pathlib import Path

import joblib
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

import lrtc

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

data = load_iris(as_frame=True)
X, y = data.data, data.target_names[data.target]
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, stratify=y, random_state=0)

model = lrtc.LogisticModelTree(criterion="log_loss", leaf_model="constant", min_samples_leaf=5)
rivals = {
    "log-loss tree": model,
    "logistic regression": LogisticRegression(max_iter=1000),
    "CART": DecisionTreeClassifier(random_state=0),
}
print(f"{'':20} accuracy  log loss")
for name, each in rivals.items():
    each.fit(X_train, y_train)
    loss = log_loss(y_test, each.predict_proba(X_test))
    print(f"{name:20} {each.score(X_test, y_test):8.3f}  {loss:8.3f}")

print(model.explain(X_test.iloc[0]), end="\n\n")
print(lrtc.calibration_table(model, X_test, y_test, n_bins=5, strategy="uniform").round(3))
lrtc.plot_tree(model).figure.savefig(folder / "iris_tree.png", dpi=130)
ax = lrtc.plot_calibration(model, X_test, y_test, n_bins=5, strategy="uniform")
ax.figure.savefig(folder / "iris_calibration.png", dpi=110)

joblib.dump(model, folder / "iris.joblib")
reloaded = joblib.load(folder / "iris.joblib")
same = (reloaded.predict_proba(X_test) == model.predict_proba(X_test)).all()
print(f"The reloaded model gives the same probabilities: {same}")

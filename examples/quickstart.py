"""Fit a tree to real data, read it, and score it on rows that it has not seen."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from lrtc import LogisticModelTree, export_text

data = load_breast_cancer(as_frame=True)
X, y = data.data, data.target_names[data.target]
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = LogisticModelTree().fit(X_train, y_train)
print(export_text(model, max_terms=5))
print(f"Held-out accuracy: {model.score(X_test, y_test):.3f}")

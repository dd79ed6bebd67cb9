"""Stores a model of each kind in the current format, for every later release to open.

After raising the format's version, run ``PYTHONPATH=tests python tests/stored/write.py``. The
folders of earlier versions never change.
"""

import json
import pickle
from pathlib import Path

from conftest import output
from rate_cases import frequency, policies
from shipping_cases import hard_rows, make_table, make_target, rows_of

import lrtc
from lrtc._storage.form import VERSION

KNOWLEDGE = {
    "coef_signs": {"select": 1},
    "segments": [("x1", 0.25)],
    "special_values": {"select": [0]},
}
# Each file's name, with its model and the number of classes.
MODELS = {
    "LogisticModelTree": (
        lrtc.LogisticModelTree(max_depth=2, prune=None, n_hinges=1, class_weight="balanced"),
        2,
    ),
    "LinearModelTree": (lrtc.LinearModelTree(max_depth=2, prune=None), 0),
    "ObliqueLogisticTree": (lrtc.ObliqueLogisticTree(max_depth=2), 3),
    "ObliqueLinearTree": (
        lrtc.ObliqueLinearTree(max_depth=1, prune=None, leaf_model="independent"),
        0,
    ),
    # This one is large enough to have a packed array.
    "MultiwayLogisticTree": (lrtc.MultiwayLogisticTree(max_depth=4), 3),
    "binned": (lrtc.LogisticModelTree(max_depth=2, prune=None, binned=True, **KNOWLEDGE), 2),
}


def store(model, rows, stem):
    """Write a model in both forms, with what it predicts for some rows."""
    expected = {
        "rows": rows_of(rows),
        "output": output(model, rows).tolist(),
        "prediction": model.predict(rows).tolist(),
        "leaf": model.apply(rows).tolist(),
    }
    lrtc.save(model, f"{stem}.json")
    Path(f"{stem}.pickle").write_bytes(pickle.dumps(model, protocol=4))
    Path(f"{stem}.expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"version-{VERSION}")
    folder.mkdir()
    X, score = make_table(0)
    for name, (model, n_classes) in MODELS.items():
        model.fit(X, make_target(model, score, n_classes))
        store(model, hard_rows(model, X).iloc[len(X) - 20 :: 3], folder / name)
    card = lrtc.scorecard(MODELS["binned"][0], pdo=40)
    (folder / "card.pickle").write_bytes(pickle.dumps(card, protocol=4))

    X, _, cost = policies(3000)
    model = frequency(loss="tweedie", power=1.25, segments=["use"], bins={"age": [30]})
    store(model.fit(X, cost), X[:20], folder / "rates")

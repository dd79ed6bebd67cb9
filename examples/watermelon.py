"""The tree of Zhou Zhihua's Machine Learning. Usage: watermelon.py [folder for pictures]"""

import sys
from pathlib import Path

import lrtc

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)
sys.stdout.reconfigure(encoding="utf-8")

X, y = lrtc.datasets.load_watermelon()
model = lrtc.MultiwayLogisticTree().fit(X, y)
print(lrtc.export_dict(model))

print("\nAt the root:\nrows right of 17  information gain")
for score in model.attribute_scores_.query("node == 0").itertuples():
    print(f"{score.rows_right:16.0f}  {score.information_gain:16.3f}  {score.attribute}")

lrtc.plot_tree(model).figure.savefig(folder / "watermelon_tree.png", dpi=130)

"""Each example runs, prints what it promises, and makes the pictures that the docs show."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[2]
PRINTS = {
    "quickstart": r"[2-4] leaves.*housing = own.*Held-out ROC AUC: 0\.(7[5-9]|8)",
    "moons": r"LogisticModelTree: [2-4] leaves, held-out accuracy 0\.9",
    "wine": r"ObliqueLogisticTree: \d leaves, 5-fold accuracy 0\.9",
    "iris": r"log loss.*Path to leaf.*logit_difference.*same probabilities: True",
    "watermelon": r"'模糊': '否'.*14 +0\.381 +纹理",
    "credit": r"odds_ratio.*For default:.*credit_report\.html",
    "scorecard": r"Segment 0: everyone.*housing.*gini.*psi.*Recalibrated.*scorecard\.xlsx",
}


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(script, tmp_path, monkeypatch, capsys):
    plt.switch_backend("agg")
    monkeypatch.setattr(sys, "argv", [script.name, str(tmp_path)])
    runpy.run_path(str(script), run_name="__main__")
    plt.close("all")
    assert re.search(PRINTS[script.stem], capsys.readouterr().out, re.DOTALL)
    page = (ROOT / "examples" / "README.md").read_text(encoding="utf-8")
    shown = set(re.findall(rf"images/({script.stem}_\w+\.png)", page))
    assert {path.name for path in tmp_path.glob("*.png")} == shown
    assert all((ROOT / "docs" / "images" / name).is_file() for name in shown)

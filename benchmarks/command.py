"""Times the lrtc command against pandas.read_csv plus the same library calls and output.

    python -m benchmarks.command [--rows 1000000] [--repeats 3]

Every figure is of a whole process, imports included. Peak memory needs Linux.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

_COMMAND = [sys.executable, "-m", "lrtc"]

_FIT_BY_HAND = """
import lrtc, pandas as pd
from sklearn.model_selection import StratifiedKFold
X = pd.read_csv("data.csv")
y = X.pop("label")
model = lrtc.LogisticModelTree().fit(X, y)
print(lrtc.export_text(model))
codes = pd.factorize(y, sort=True)[0]
*_, (train, test) = StratifiedKFold(5, shuffle=True, random_state=0).split(codes, codes)
held = lrtc.LogisticModelTree().fit(X.iloc[train], y.iloc[train]).predict_proba(X.iloc[test])
print((held.argmax(axis=1) == codes[test]).mean())
lrtc.save(model, "by_hand.json")
"""

_PREDICT_BY_HAND = """
import lrtc, pandas as pd
model = lrtc.load("model.json")
probabilities = model.predict_proba(pd.read_csv("data.csv")[model.feature_names_in_])
table = pd.DataFrame(probabilities, columns=model.classes_).add_prefix("probability_")
table.insert(0, "prediction", model.classes_[probabilities.argmax(axis=1)])
table.to_csv("by_hand.csv", index=False)
"""

# A child's ru_maxrss starts at its parent's, so the child reports its own peak.
_PREDICT_AND_REPORT_PEAK = """
import re, sys
from lrtc._cli import main
assert main(["predict", "model.json", sys.argv[1], "-o", "out.csv"]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def write_table(path: Path, n_rows: int) -> None:
    """Eight columns of fractions, one with gaps, two of whole numbers, two of text, and a label."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 8))
    age, visits = rng.integers(18, 90, n_rows), rng.poisson(3, n_rows)
    region = rng.choice(["north", "east", "south", "west"], n_rows)
    plan = rng.choice(["monthly", "yearly"], n_rows)
    logit = np.where(X[:, 0] > 0, 2 * X[:, 1] + (age - 50) / 20, X[:, 2] - X[:, 1])
    logit += (region == "north") - 0.5 * (plan == "yearly")
    label = np.where(logit + rng.logistic(size=n_rows) > 0, "yes", "no")
    X[rng.random(n_rows) < 0.05, 7] = np.nan
    table = pd.DataFrame(X.round(5)).add_prefix("x")
    table = table.assign(age=age, visits=visits, region=region, plan=plan, label=label)
    table.to_csv(path, index=False)


def write_repeated(source: Path, path: Path, times: int) -> None:
    header, body = source.read_bytes().split(b"\n", 1)
    with path.open("wb") as file:
        file.writelines([header, b"\n", *[body] * times])


def seconds(command: list[str], folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def compare(arguments: list[str], by_hand: str, folder: Path, repeats: int) -> None:
    commands = [[*_COMMAND, *arguments], [sys.executable, "-c", by_hand]]
    runs = [[seconds(command, folder) for command in commands] for _ in range(repeats)]
    ours, theirs = np.median(runs, axis=0)
    print(f"{arguments[0]}: {ours:.2f} s, by hand {theirs:.2f} s, ratio {ours / theirs:.2f}")


def check_agreement(folder: Path) -> None:
    ours, theirs = (pd.read_csv(folder / name) for name in ("out.csv", "by_hand.csv"))
    pd.testing.assert_frame_equal(ours, theirs, rtol=0, atol=1e-9)


def peak_megabytes(name: str, folder: Path) -> float:
    command = [sys.executable, "-c", _PREDICT_AND_REPORT_PEAK, name]
    return int(subprocess.check_output(command, cwd=folder)) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="each time is their median")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_table(folder / "data.csv", options.rows)
        print(f"{options.rows:,} rows, {(folder / 'data.csv').stat().st_size / 1e6:.0f} MB")
        waits = [seconds([*_COMMAND, "--help"], folder) for _ in range(5)]
        print(f"--help: {statistics.median(waits):.3f} s")
        compare(["fit", "data.csv", "-o", "model.json"], _FIT_BY_HAND, folder, options.repeats)
        predict = ["predict", "model.json", "data.csv", "-o", "out.csv"]
        compare(predict, _PREDICT_BY_HAND, folder, options.repeats)
        check_agreement(folder)
        write_repeated(folder / "data.csv", folder / "long.csv", 4)
        short, long = (peak_megabytes(each, folder) for each in ("data.csv", "long.csv"))
        print(
            f"predict's peak memory: {short:.0f} MB, and {long:.0f} MB on four times the rows, "
            f"ratio {long / short:.2f}"
        )


if __name__ == "__main__":
    main()

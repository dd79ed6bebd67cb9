"""Every build of the vector kernels that this processor runs gives the same models."""

import numpy as np
import pytest
from conftest import ESTIMATORS, mixed_data, numeric_data, output, recipe, run_python, without_ties
from numpy.testing import assert_allclose
from scipy import sparse

from lrtc import LogisticModelTree
from lrtc._simd.table import AVAILABLE, CHOSEN


def predictions():
    """From fits that reach every kernel, at sizes that do not fill the lanes."""
    cases = [
        (model, *mixed_data(model, 403, n_classes=n_classes))
        for n_classes in (2, 3, 9)
        for model in (
            *(without_ties(make()) for make in ESTIMATORS),
            recipe(criterion="log_loss", max_depth=2),
            LogisticModelTree(n_hinges=2, l1_ratio=0.3, max_depth=2, prune=None),
        )
    ]
    for n_classes in (2, 5):
        X, y = numeric_data(recipe(), 301, n_classes=n_classes, n_features=259)
        cases.append((recipe(max_depth=1), X[:, :17], y))
        cases.append((recipe(max_depth=1), sparse.csr_array(X * (X > 1)), y))
    return [output(model.fit(X, y), X) for model, X, y in cases]


@pytest.mark.parametrize("build", [build for build in AVAILABLE if build != CHOSEN])
def test_another_build_agrees(build, tmp_path):
    script = """
        import sys
        import numpy as np
        from native.test_kernels import CHOSEN, predictions

        np.savez(sys.argv[1], *predictions())
        print(CHOSEN)
    """
    assert run_python(script, tmp_path / "theirs.npz", LRTC_SIMD=build).split() == [build]
    with np.load(tmp_path / "theirs.npz") as theirs:
        for name, ours in zip(theirs, predictions(), strict=True):
            assert_allclose(theirs[name], ours, atol=1e-5, err_msg=name)


def test_an_unknown_build_is_refused():
    with pytest.raises(AssertionError, match="LRTC_SIMD is 'abacus'"):
        run_python("import lrtc._simd.table", LRTC_SIMD="abacus")

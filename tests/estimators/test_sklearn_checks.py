"""scikit-learn's own estimator checks, with no expected failures."""

from conftest import ESTIMATORS, recipe
from sklearn.utils.estimator_checks import parametrize_with_checks


@parametrize_with_checks([*(make() for make in ESTIMATORS), recipe()])
def test_scikit_learn_check(estimator, check):
    check(estimator)

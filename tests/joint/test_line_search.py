"""What the solver does after a Newton step that it had to shorten."""

import numpy as np
import pytest
import reference_joint as reference
from twin_models import Twin, random_model, random_table

from lrtc._joint.solver import Solver


def far_from_the_optimum(kind):
    """Its scores are sure and wrong, and some coefficients with a value have just been left out."""
    rng = np.random.default_rng(4)
    model = random_model(random_table(kind, rng), rng, depth=2)
    for segment in model.root.walk():
        for own in segment.coefficients:
            own.value, own.variance = 20 * own.value, 100 * own.variance
    for own in model.root.coefficients[5::7]:
        own.variance = 0
    return Twin(model)


def objectives(twin, max_steps):
    solver = Solver(twin.matrix, [twin.root], twin.priors)
    solver.fit(0, 1e-6, max_steps, selects=False)
    return [objective for objective, _ in solver.history]


@pytest.mark.parametrize("kind", ["two classes", "three classes"])
def test_a_shortened_step_still_takes_what_is_left_out_to_zero(kind):
    twin = far_from_the_optimum(kind)
    dense = reference.Solver(twin.model, [twin.model.root])
    dense._move_to(dense.values)
    assert dense._step_length(dense.newton_step()[0], dense.objective(dense.values)) < 1

    # A fit zeroes them after its last record too. So the next fit starts at the recorded
    # objective only if the step itself had taken them to zero.
    after_the_step = objectives(twin, max_steps=1)[-1]
    assert objectives(twin, max_steps=0)[0] == pytest.approx(after_the_step, rel=1e-9)

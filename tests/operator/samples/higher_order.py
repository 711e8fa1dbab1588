import numpy as np

from ndgrad.autograd.higher_order import operators
from tests.operator.sample import Sample, drawn, normal, positive


def calling(operator, *inputs, params=()):
    return Sample(
        lambda *xs: operator(*xs, params=params),
        *inputs,
        dtypes=("float32", "float64"),
        label=operator.name,
    )


SAMPLES = [
    calling(operators.sum_at, normal(3), params=([3, 0, 3], (2, 2))),
    calling(operators.einsum, normal(5, 2, 3), normal(3, 4), params=("...ij,jk->...ki", False)),
    calling(operators.solve, drawn(lambda rng: rng.random((3, 3)) + 3 * np.eye(3)), normal(3, 2)),
    calling(operators.polygamma, positive(3), params=(1,)),
]

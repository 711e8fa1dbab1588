import numpy as np

from ndgrad import nd
from ndgrad.operator.registry import FUNCTIONS
from tests.operator.sample import Input, Sample, fixed, normal, positive, uniform
from tests.operator.samples.nn import with_gradient

INTEGERS = ("int8", "int32", "int64")
# The factories give every operator the same dtype handling, so most need only the widest.
WIDE = ("float64",)


def named(names):
    return [FUNCTIONS[name].call for name in names.split()]


def whole(low, high, *shape):
    return Input(lambda rng: rng.integers(low, high, shape), may_hold_zeros=low <= 0)


def inside(bound, *shape):
    return Input(lambda rng: rng.uniform(-bound, bound, shape), may_hold_zeros=True)


def in_place(method):
    def update(target, other):
        # tests/operator/test_elementwise.py has the updates that go through `out=`.
        if isinstance(other, nd.NDArray) and method not in ("__iadd__", "__isub__"):
            other = other.tostype("default")
        return getattr(target.tostype("default"), method)(other)

    update.__name__ = method.strip("_")
    return update


TESTS = "equal not_equal greater greater_equal lesser lesser_equal"
TESTS += " logical_and logical_or logical_xor"
SMOOTH = "abs negative square exp expm1 sin cos arctan sinh cosh tanh arcsinh degrees radians erf"
SMOOTH += " relu sigmoid softsign hard_sigmoid div_sqrt_dim"
OF_POSITIVES = "sqrt rsqrt cbrt rcbrt reciprocal log log2 log10 log1p gamma gammaln digamma"
STEPS = "sign ceil floor trunc fix round rint logical_not isnan isinf isfinite"
CONDITION = fixed(np.arange(12).reshape(3, 4) % 3 * [[1], [0], [1]])

SAMPLES = [
    *(Sample(f, normal(3, 4)) for f in named(SMOOTH)),
    *(Sample(f, positive(3, 4)) for f in named(OF_POSITIVES)),
    *(Sample(f, inside(0.9, 3, 4)) for f in named("tan arcsin arccos arctanh erfinv")),
    Sample(nd.arccosh, uniform(1.5, 3, 3, 4)),
    *(Sample(f, normal(3, 4), order=0) for f in named(f"{STEPS} BlockGrad make_loss")),
    Sample(with_gradient(nd.make_loss), positive(3), order=0),
    Sample(nd.smooth_l1, normal(3, 4), scalar=1.5),
    Sample(nd.clip, normal(3, 4), a_min=-0.5, a_max=0.75),
    Sample(nd.amp_cast, normal(3, 4), dtype="float64"),
    Sample(nd.amp_multicast, normal(3, 4), normal(2)),
    Sample(nd.add_n, normal(3, 4), normal(3, 4), normal(3, 4)),
    Sample(nd.where, CONDITION, normal(3, 4), normal(3, 4)),
    Sample(nd.where, CONDITION, normal(3, 4), normal(1, 4)),
    Sample(nd.where, fixed([2, 0, 1], "int32"), normal(3, 4), normal(3, 4)),
    *(Sample(f, normal(3, 4), normal(3, 4)) for f in named("elemwise_add elemwise_sub")),
    Sample(nd.elemwise_mul, normal(3, 4), normal(3, 4)),
    Sample(nd.elemwise_div, normal(3, 4), positive(3, 4)),
    *(
        Sample(f, normal(3, 4), other, dtypes=WIDE)
        for f in named("add subtract multiply maximum minimum broadcast_hypot")
        for other in (normal(3, 4), normal(3, 1))
    ),
    *(Sample(nd.multiply, normal(*shape), normal(3, 4)) for shape in ((4,), (1, 1))),
    Sample(nd.multiply, normal(3, 2, 2), normal(2, 1)),
    *(Sample(nd.divide, normal(3, 4), positive(*shape)) for shape in ((3, 4), (1, 4))),
    Sample(nd.modulo, normal(3, 4), positive(4), dtypes=WIDE),
    Sample(nd.power, positive(3, 4), normal(4)),
    *(Sample(f, whole(-1, 2, 3, 4), whole(-1, 2, 3, 4), order=0) for f in named(TESTS)),
    *(
        Sample(f, whole(0, 8, 3, 4), whole(0, 4, 4), order=0, dtypes=INTEGERS)
        for f in named("left_shift right_shift")
    ),
    *(
        Sample(f, whole(-9, 9, 3, 4), whole(1, 3, 4), order=0, dtypes=INTEGERS)
        for f in named("divide modulo power")
    ),
    # With a number. Each is one for which the result at zero is zero, where there is one.
    *(
        Sample(FUNCTIONS[f"_{stem}_scalar"].call, normal(3, 4), scalar=scalar, dtypes=WIDE)
        for stem, scalar in (
            *(("plus", 0), ("plus", 2), ("minus", 0), ("rminus", 0), ("mul", 2.5), ("div", 2.5)),
            *(("mod", 0.7), ("rmod", 0.7), ("power", 2), ("maximum", -0.5), ("minimum", 0.5)),
            ("hypot", 0),
        )
    ),
    *(Sample(f, positive(3, 4), scalar=1.5) for f in named("_rdiv_scalar _rpower_scalar")),
    *(
        Sample(f, whole(-2, 3, 3, 4), scalar=scalar, order=0, dtypes=WIDE)
        for scalar, names in (
            (1, "_equal_scalar _greater_scalar _greater_equal_scalar _logical_and_scalar"),
            (0, "_not_equal_scalar _logical_or_scalar _logical_xor_scalar"),
            (-1, "_lesser_scalar _lesser_equal_scalar"),
        )
        for f in named(names)
    ),
    *(
        Sample(f, whole(0, 4, 3, 4), scalar=scalar, order=0, dtypes=INTEGERS)
        for scalar, names in (
            (2, "_left_shift_scalar _right_shift_scalar"),
            (0, "_rleft_shift_scalar _rright_shift_scalar"),
        )
        for f in named(names)
    ),
    *(
        sample
        for update in map(in_place, ("__iadd__", "__isub__", "__imul__", "__itruediv__"))
        for sample in (
            Sample(update, normal(3, 4), positive(3, 4), order=0),
            Sample(update, normal(3, 4), other=1.5, order=0),
        )
    ),
]

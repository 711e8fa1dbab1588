"""For each function of `mx.np`, how to draw arguments that NumPy's function also takes."""

import numpy as np

SHAPES = [(), (), (0,), (1,), (4,), (2, 0), (0, 3), (3, 1), (2, 3), (3, 3), (2, 1, 3), (2, 3, 2)]
DTYPES = ["float64"] * 4 + ["float32", "float16", "int32", "int64", "uint8", "bool"]
FLOATS, INTEGERS = ["float64"] * 3 + ["float32"], ["int8", "int32", "int64", "uint8", "bool"]


class Fixed(np.ndarray):
    """An array argument whose gradient is not checked."""


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.dtype = self.pick(*DTYPES)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def flag(self):
        return self.pick(False, True)

    def shape(self, least=0):
        return self.pick(*(shape for shape in SHAPES if len(shape) >= least))

    def array(self, shape=None, dtype=None, low=-3.0, high=3.0):
        dtype = np.dtype(dtype or self.dtype)
        values = self.rng.uniform(low, high, self.shape() if shape is None else shape)
        values = np.abs(values) if dtype.kind == "u" else values
        return np.asarray(values > (low + high) / 2 if dtype.kind == "b" else values).astype(dtype)

    def floats(self, shape=None, low=-3.0, high=3.0):
        return self.array(shape, self.dtype if self.dtype in FLOATS else "float64", low, high)

    def ranked(self, least):
        return self.array(self.shape(least))

    def ids(self, count, shape=None):
        shape = self.shape() if shape is None else shape
        return np.asarray(self.rng.integers(-count, max(count, 1), shape))

    def within(self, shape):
        """A shape that broadcasts to this one."""
        tail = shape[self.rng.integers(len(shape) + 1) :]
        return tuple(self.pick(size, size, 1) for size in tail)

    def pair(self, dtypes=DTYPES, low=-3.0, numbers=(2, 1.5)):
        shape, dtype = self.shape(), self.pick(*dtypes)
        other = self.array(self.within(shape), self.pick(dtype, dtype, self.pick(*dtypes)), low)
        both = self.array(shape, dtype, low), self.pick(other, other, self.pick(*numbers))
        return both if self.flag() else both[::-1]

    def axis(self, x, *others):
        return self.pick(*range(-x.ndim, x.ndim), *others or [0] * (not x.ndim))

    def axes(self, x):
        some = tuple(int(axis) for axis in self.rng.permutation(x.ndim) if self.flag())
        return self.pick(some, self.axis(x, None))

    def matrices(self, square=True):
        rows, stack = self.pick(0, 1, 2, 3, 3), self.pick((), (), (2,), (0,))
        columns = rows if square else self.pick(1, 2, 4)
        x = self.floats((*stack, rows, columns), -1, 1)
        return x + (np.eye(rows, columns) * np.arange(3, 3 + 4 * columns, 4)).astype(x.dtype)


CASES = {}


def case(names, draw):
    """`draw(d)` gives the positional arguments, and perhaps last a dict of named ones."""
    for name in names.split():
        CASES.setdefault(name, []).append(draw)


def of_array(names, more=lambda d, x: (), least=0):
    case(names, lambda d: (x := d.ranked(least), *more(d, x)))


# fmt: off
of_array("abs absolute arcsinh arctan cbrt ceil cos cosh deg2rad degrees exp expm1 fabs fix floor "
         "isfinite isinf isnan logical_not negative rad2deg radians rint sin sinh square "
         "tanh trunc copy ravel zeros_like ones_like diagflat fliplr flipud atleast_1d atleast_2d "
         "atleast_3d shape ndim size squeeze transpose asarray array")
case("sign positive", lambda d: (d.array(None, d.pick("float64", "float16", "int32")),))
case("log log10 log1p log2 sqrt arccosh", lambda d: (d.array(None, None, 1.1),))
case("reciprocal", lambda d: (d.array(None, d.pick(*FLOATS, "int32"), 1.1),))
case("arccos arcsin arctanh tan", lambda d: (d.floats(None, -0.9, 0.9),))
case("isfinite isinf isnan isneginf isposinf nan_to_num",
     lambda d: (np.array([np.inf, 1, -np.inf, np.nan], d.pick(*FLOATS)).view(Fixed),))
case("nan_to_num", lambda d: (d.array(), {"nan": 1, "posinf": 2}))
case("rint around", lambda d: (np.arange(-3, 3, 0.5).view(Fixed),))
case("invert bitwise_not", lambda d: (d.array(None, d.pick(*INTEGERS, "float32")),))
case("around round round_", lambda d: (d.array(None, d.pick(*FLOATS, "int32"), -99, 99),
                                       d.pick(-1, 0, 1)))
case("add subtract multiply divide true_divide maximum minimum hypot arctan2 copysign logaddexp "
     "equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor "
     "mod remainder floor_divide", lambda d: d.pair())
case("mod floor_divide", lambda d: (np.array([1, -1, 0, 1, np.inf, 3, -3]).view(Fixed),
                                    np.array([0, 0, 0, 0.1, 2, np.inf, np.inf]).view(Fixed)))
case("power", lambda d: d.pair(low=0.5))
case("bitwise_and bitwise_or bitwise_xor", lambda d: d.pair(INTEGERS))
case("lcm left_shift right_shift", lambda d: d.pair(["int32", "int64"], 0, (2,)))
case("ldexp", lambda d: (x := d.floats(), d.ids(3, d.within(x.shape))))
of_array("clip", lambda d, x: d.pick((0, 2), (None, 1), (0.5, None), (2, 1),
                                     (d.array(d.within(x.shape)), 2)))
case("where", lambda d: (d.array(d.within(s := d.shape()), d.pick("bool", "int32")), d.array(s),
                         d.pick(2, d.array(d.within(s), d.pick(*DTYPES)))))
of_array("where nonzero", least=1)
case("polyval", lambda d: (d.floats((d.pick(0, 1, 3),)), d.floats()))

case("zeros ones", lambda d: (d.shape(), d.dtype))
case("full", lambda d: (s := d.shape(), d.pick(2, d.array(d.within(s))), d.dtype))
of_array("full_like", lambda d, x: (d.pick(0, 1), d.pick(None, "int32")))
case("arange", lambda d: (*d.pick((3,), (0,), (1, 5), (5, 1), (0, 1, 0.25), (5, 0, -2)),
                          {"dtype": "float64"}))
case("linspace logspace", lambda d: (*d.pick((0, 2), (d.floats((2,)), d.floats((3, 1)))),
                                     d.pick(0, 1, 4), d.flag(), {"axis": d.pick(0, -1)}))
case("linspace", lambda d: (d.pick(0, -7), d.pick(49, 10), d.pick(50, 11, 1), True, True, "int32"))
case("eye", lambda d: (d.pick(0, 3), d.pick(None, 0, 2), d.pick(-1, 0, 1), d.dtype))
case("identity hanning hamming blackman", lambda d: (d.pick(0, 1, 5),))
case("indices", lambda d: (d.shape(), "int64"))
case("meshgrid", lambda d: (*(d.array() for _ in range(d.pick(1, 2, 3))),
                            {"indexing": d.pick("xy", "ij"), "sparse": d.flag()}))
case("diag_indices_from", lambda d: (d.array(d.pick((3, 3), (2, 2, 2), (2, 3), (2,))),))
case("genfromtxt", lambda d: (["a;b", "1;2", "3;"], {"delimiter": ";", "skip_header": 1}))

of_array("reshape", lambda d, x: (d.pick(-1, x.shape[::-1], (1, -1), (x.size, 1), (), (5,)),
                                  d.pick("C", "F")))
of_array("expand_dims", lambda d, x: (d.pick(0, -1, (0, -1), 3),))
of_array("flip", lambda d, x: (d.axes(x),))
of_array("squeeze", lambda d, x: (d.axes(x),), 1)
of_array("transpose", lambda d, x: (tuple(d.rng.permutation(x.ndim).tolist()),))
of_array("swapaxes moveaxis", lambda d, x: (d.axis(x), d.axis(x)))
of_array("rot90", lambda d, x: (d.pick(-1, 0, 1, 2, 3), (d.axis(x), d.axis(x))), 2)
of_array("roll", lambda d, x: d.pick((2,), (-1, d.axis(x)), ((1, 2), (0, -1))), 1)
of_array("roll tile resize", lambda d, x: (d.pick(2, 0, (2, 3)),))
of_array("repeat", lambda d, x: (d.pick(0, 2), d.axis(x, None)))
of_array("repeat", lambda d, x: (d.rng.integers(3, size=len(x)), 0), 1)
case("broadcast_to", lambda d: (d.array(d.within(s := d.shape())), d.pick(s, s, d.shape())))
case("broadcast_arrays", lambda d: (d.array(d.within(s := d.shape())), d.array(s)))
case("may_share_memory shares_memory", lambda d: (d.array(), d.array()))

case("concatenate stack",
     lambda d: ([x := d.array(), d.array(x.shape, d.pick(*DTYPES))], d.axis(x)))
case("concatenate", lambda d: ([d.array(), d.array()], d.pick(None, 0)))
case("append", lambda d: (d.array(), d.array()))
case("vstack row_stack hstack dstack column_stack", lambda d: ([x := d.array(), d.array(x.shape)],))
of_array("split array_split", lambda d, x: (d.pick(1, 2, 3, [1], [2, 1, 9], []), d.axis(x)), 1)
case("vsplit hsplit dsplit",
     lambda d: (d.array(d.pick((), (4,), (2, 0), (2, 3, 2))), d.pick(2, [1])))
of_array("delete",
         lambda d, x: (d.pick(0, -1, [0, 1], slice(None, None, 2), []), d.axis(x, None)), 1)
of_array("insert", lambda d, x: (d.pick(0, [1], [0, 1], slice(0, 1)),
                                 d.pick(1, d.array(()), d.array((2,))), d.axis(x, None)), 1)
of_array("pad", lambda d, x: (d.pick(0, 1, (4, 0), [(1, 2)] * x.ndim), d.pick(
    "constant", "edge", "reflect", "symmetric", "wrap", "maximum", "minimum", "mean")), 1)
of_array("pad", lambda d, x: (1, {"constant_values": d.pick(1, (1, 0))}), 1)
of_array("diag diagflat tril triu", lambda d, x: (d.pick(-1, 0, 2),), 1)
of_array("diagonal trace", lambda d, x: (d.pick(-1, 0, 2), d.axis(x), d.axis(x)), 1)
of_array("take",
         lambda d, x: (d.ids(2), d.axis(x, None), {"mode": d.pick("raise", "wrap", "clip")}))

of_array("sum prod product mean max amax min amin all alltrue any sometrue",
         lambda d, x: (d.axes(x), {"keepdims": d.flag()}))
of_array("sum prod mean cumsum std", lambda d, x: ({"dtype": d.pick("float32", "float64")},))
of_array("sum", lambda d, x: ({"initial": 2},))
of_array("var std", lambda d, x: (d.axes(x), {"keepdims": d.flag(), "ddof": d.pick(0, 1)}))
of_array("argmax argmin cumsum", lambda d, x: (d.axis(x, None),))
of_array("sort argsort", lambda d, x: (d.axis(x, None), "stable"))
of_array("unique", lambda d, x: (d.flag(), d.flag(), d.flag(), d.axis(x, None)))
case("bincount", lambda d: (abs(d.ids(4, d.pick(0, 5))), None, 2))
case("bincount", lambda d: (abs(d.ids(4, 5)), d.floats((5,))))
case("histogram", lambda d: (d.floats().view(Fixed), d.pick(3, np.array([-1.0, 0, 2]).view(Fixed))))
case("unravel_index", lambda d: (abs(d.ids(5)), (2, 3), d.pick("C", "F")))
case("average", lambda d: (x := d.floats(d.pick((4,), (2, 3), (3, 3))), axis := d.axis(x), d.pick(
    None, d.floats(x.shape, 1), d.floats((x.shape[axis],), 1)), d.flag()))
case("median", lambda d: (x := d.floats(d.pick((), (4,), (2, 3))), d.axis(x, None)))
case("median", lambda d: (np.array([[1, np.nan, 2], [1, 2, 3]]).view(Fixed), 1))
case("quantile percentile", lambda d: (
    x := d.array(d.pick((), (4,), (2, 3, 2)), d.pick(*FLOATS, "int32")), d.pick(0.3, [0, 0.5, 1]),
    d.axis(x, None), {"method": d.pick("linear", "lower", "higher", "midpoint", "nearest"),
                      "keepdims": d.flag()}))
of_array("diff",
         lambda d, x: (d.pick(0, 1, 2, 5), d.axis(x), d.pick({}, {"prepend": d.array(())})), 1)
case("ediff1d", lambda d: (d.floats(), d.floats(), 2))

PAIRS = [((), ()), ((), (2,)), ((3,), (3,)), ((0,), (0,)), ((2, 3), (3,)), ((3,), (3, 2)),
         ((2, 3), (3, 2)), ((2, 0), (0, 3)), ((0, 3), (3, 3)), ((2, 1, 3), (3, 2)), ((2,), (3,)),
         ((3,), (2, 3, 3)), ((2, 3, 3), (1, 3, 3)), ((2, 3), (2, 3))]
case("dot matmul inner outer vdot kron", lambda d: tuple(map(d.array, d.pick(*PAIRS))))
case("tensordot", lambda d: (*map(d.array, d.pick(*PAIRS)),
                             d.pick(0, 1, 2, (-1, -1), ([0, 1], [1, 0]))))
SUBSCRIPTS = ["i", "ii", "ii->i", "ij->", "ji", "i,i", "i,j", ",", ",ij", "ij,jk", "ij,ij->i",
              "bij,bjk->bki", "...j,...j", "i...->...", "ij,jk,kl->li", "iij,jk->ik", "i,i,i->i",
              "ij,kl->k", "...ij,jk->...ik", "Ba,aA", "i->j", "i->ii"]
# fmt: on


def _einsum(d):
    subscripts, sizes, lead = d.pick(*SUBSCRIPTS), {}, d.pick((), (2,), (3, 2))
    arrays = []
    for term in subscripts.partition("->")[0].split(","):
        shape = []
        for letter in term.replace("...", "."):
            size = sizes.setdefault(letter, d.pick(0, 1, 2, 2, 3, 3))
            shape += d.within(lead) if letter == "." else [size]
        arrays.append(d.array(tuple(shape)))
    return subscripts, *arrays


# fmt: off
case("einsum einsum einsum", _einsum)
case("einsum",
     lambda d: (d.array((2, 3)), [0, 1], d.array((1, 2)), [1, ...], *d.pick([], [[..., 0]])))

case("linalg.inv linalg.det linalg.slogdet linalg.eigvals linalg.eig", lambda d: (d.matrices(),))
case("linalg.cholesky", lambda d: (d.matrices(),))
case("linalg.eigh linalg.eigvalsh", lambda d: (d.matrices(), d.pick("L", "U")))
case("linalg.svd", lambda d: (d.matrices(False), False, d.flag()))
case("linalg.pinv", lambda d: (d.matrices(False),))
case("linalg.pinv", lambda d: (d.matrices(), 1e-6, True))
case("linalg.solve", lambda d: (a := d.matrices(), d.floats(d.pick(
    a.shape[-1:], (*a.shape[:-1], 5), (1, a.shape[-1], 1)))))
case("linalg.tensorinv",
     lambda d: ((d.floats((4, 4)) + 9 * np.eye(4)).reshape(2, 2, 4), d.pick(1, 2)))
case("linalg.tensorsolve", lambda d: ((d.floats((4, 4)) + 9 * np.eye(4)).reshape(4, 2, 2),
                                      d.floats((4,)), d.pick(None, (1,))))
case("linalg.norm", lambda d: (x := d.floats(), None, d.axis(x, None), d.flag()))
case("linalg.norm", lambda d: (x := d.floats(d.shape(1)), d.pick(0, 1, 2, 3, -1, np.inf, -np.inf),
                               d.axis(x), d.flag()))
case("linalg.norm", lambda d: (d.floats(d.pick((2, 3), (2, 3, 2))), d.pick(
    "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf, 3), d.pick((0, 1), (-1, 0)), d.flag()))

# Those that NumPy computes.
VECTOR = """argwhere corrcoef count_nonzero cov cumprod flatnonzero frexp histogram_bin_edges i0
modf nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin nanprod nanstd nansum
nanvar poly polyint ptp real roots signbit spacing trapz trim_zeros unwrap vander min_scalar_type
msort histogramdd"""
VECTORS = """allclose array_equal array_equiv compress correlate divmod extract float_power
heaviside histogram2d in1d intersect1d isclose isin polyadd polydiv polymul polysub searchsorted
setdiff1d setxor1d union1d"""
HOSTED = {}
for names, draw in {
    VECTOR: lambda d: (d.floats((4,)),),
    VECTORS: lambda d: (d.floats((4,), 1), d.floats((4,))),
    "argpartition partition nanpercentile nanquantile rollaxis linalg.matrix_power":
        lambda d: (d.floats((3, 3)), 1),
    "tril_indices_from triu_indices_from lexsort linalg.cond linalg.matrix_rank linalg.qr":
        lambda d: (d.floats((3, 3)),),
    "linalg.lstsq": lambda d: (d.floats((4, 2)), d.floats((4,))),
    "linalg.multi_dot": lambda d: ([d.floats((2, 2)) for _ in range(3)],),
    "apply_along_axis": lambda d: (np.sum, 0, d.floats((2, 3))),
    "apply_over_axes": lambda d: (np.sum, d.floats((2, 3)), 0),
    "choose": lambda d: (abs(d.ids(1, 3)), d.floats((2, 3))),
    "digitize": lambda d: (d.floats(), [0, 1]),
    "interp": lambda d: (d.floats(), [0, 1], d.floats((2,))),
    "ix_": lambda d: (d.ids(3, 2), d.ids(3, 2)),
    "packbits unpackbits": lambda d: (d.array((9,), "uint8"),),
    "piecewise": lambda d: (x := d.floats((4,)), [x > 0], [1, np.abs]),
    "select": lambda d: ([d.array((3,), "bool")], [d.floats((3,))]),
    "polyfit": lambda d: (d.floats((4,)), d.floats((4,)), 1),
    "take_along_axis": lambda d: (d.floats((2, 3)), d.ids(3, (2, 1)), 1),
}.items():
    HOSTED.update(dict.fromkeys(names.split(), draw))
# fmt: on

# What NumPy 2 has in the place of names that it has dropped.
REFERENCES = {
    "alltrue": np.all,
    "sometrue": np.any,
    "product": np.prod,
    "round_": np.round,
    "row_stack": np.vstack,
    "trapz": np.trapezoid,
    "in1d": np.isin,
    "fix": np.trunc,
    "msort": np.sort,
    "linalg.eig": lambda a: tuple(map(np.real_if_close, np.linalg.eig(a))),
    "linalg.eigvals": lambda a: np.real_if_close(np.linalg.eigvals(a)),
}

# An earlier NumPy is no reference for these: it rounds bools to floats, or refuses an empty norm.
SINCE = dict.fromkeys(["ceil", "fix", "floor", "trunc"], "2.1.0") | {"linalg.norm": "2.3.0"}
NO_REFERENCE = {name for name in SINCE if np.lib.NumpyVersion(np.__version__) < SINCE[name]}

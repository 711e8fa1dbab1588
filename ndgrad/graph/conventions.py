"""What MXNet's graphs assume about operators, and no signature says."""

from __future__ import annotations

import re
from collections.abc import Callable

from ndgrad.graph.nodes import Attributes

# Their second input is a label, which prediction does without.
OUTPUT_LAYER = re.compile(r"(Softmax|SVM|\w+Regression)Output")
BATCH_NORM = re.compile(r"(_contrib_)?(Sync)?BatchNorm(WithReLU|_v1)?")

# The operators of two arrays of one shape, and those that broadcast instead.
BROADCASTING = {f"elemwise_{name}": f"broadcast_{name}" for name in ("add", "sub", "mul", "div")}
BROADCASTING |= {
    f"_{name}": f"broadcast_{name}"
    for name in (
        "mod", "power", "maximum", "minimum", "hypot", "equal", "not_equal", "greater", "lesser",
        "greater_equal", "lesser_equal", "logical_and", "logical_or", "logical_xor",
    )
}  # fmt: skip


def is_used(name: str, attributes: Attributes) -> bool:
    """Whether a call with these attributes has the optional input of this name."""
    if f"use_{name}" in attributes:
        return bool(attributes[f"use_{name}"])
    if f"no_{name}" in attributes:
        return not attributes[f"no_{name}"]
    match name:
        case "state_cell":
            return attributes.get("mode") == "lstm"
        case "gamma":
            return attributes.get("act_type") == "prelu"
        case "like":
            return attributes.get("mode") == "like"
        case "bins":
            return attributes.get("bin_cnt") is None
    return name == "label"


def default_initializer(op: str, input_name: str) -> str | None:
    """How a variable starts, if it does not say, when it is this input of this operator."""
    return {
        "moving_mean": '["zero", {}]',
        "moving_var": '["one", {}]',
        "LeakyReLU gamma": '["constant", {"value": 0.25}]',
        "UpSampling weight": '["bilinear", {}]',
    }.get(input_name if BATCH_NORM.fullmatch(op) else f"{op} {input_name}")


def _with_statistics(given: Attributes) -> int:
    return 3 if given.get("output_mean_var") else 1


def _pieces(given: Attributes) -> int:
    return given.get("sections") or len(given["indices"])


def _weights(given: Attributes) -> int:
    return int(given["num_weights" if "num_weights" in given else "num_tensors"])


def _one_for_each_input(given: Attributes) -> int:
    return int(given["num_args"])


# By the attributes, among which "num_args" is the number of inputs.
_COUNTS: dict[str, int | Callable[[Attributes], int]] = {
    r"(_contrib_)?(Sync)?(Batch|Layer|Group)Norm(WithReLU|_v1)?": _with_statistics,
    "SliceChannel": lambda given: given["num_outputs"],
    "_split_v2|_npi_[hd]split": _pieces,
    "amp_multicast|_np_atleast_[123]d": _one_for_each_input,
    r"(_|preloaded_)?multi_\w+_update": _weights,
    "topk": lambda given: 1 + (given["ret_typ"] == "both"),
    "RNN": lambda given: 2 + (given["mode"] == "lstm") if given["state_outputs"] else 1,
    "_sample_multinomial": lambda given: 1 + bool(given["get_prob"]),
    "_contrib_(Multi)?Proposal": lambda given: 1 + bool(given["output_score"]),
    "_npi_average": lambda given: 1 + bool(given.get("returned")),
    "_npi_unique": lambda given: (
        1 + sum(bool(given.get(f"return_{part}")) for part in ("index", "inverse", "counts"))
    ),
    "moments|_histogram|_linalg_(gelqf|syevd|slogdet)|_npi_eigh?|_sample_unique_zipfian": 2,
    "_contrib_(box_encode|bipartite_matching|hawkesll)": 2,
    "_contrib_MultiBoxTarget|_npi_svd": 3,
}

_OUTPUT_NAMES = {
    BATCH_NORM.pattern: ("output", "mean", "var"),
    "(Layer|Group)Norm": ("output", "mean", "std"),
    "RNN": ("output", "state_output", "statecell_output"),
    "_contrib_(Multi)?Proposal": ("output", "score"),
    "_contrib_MultiBoxTarget": ("loc_target", "loc_mask", "cls_target"),
}


def output_count(op: str) -> int | Callable[[Attributes], int] | None:
    """The number of an operator's results, if it can have several."""
    return next((count for pattern, count in _COUNTS.items() if re.fullmatch(pattern, op)), None)


def output_names(op: str) -> tuple[str, ...]:
    """The names of an operator's results, unless they are numbered."""
    return next((names for each, names in _OUTPUT_NAMES.items() if re.fullmatch(each, op)), ())

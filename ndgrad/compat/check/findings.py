"""What `check` reports, and the uses whose results differ from MXNet's on purpose."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

Place = tuple[int, ...]  # a line; or a notebook's cell, and a line in it


class Finding(NamedTuple):
    place: Place
    kind: Literal["absent", "differs", "unreadable"]
    text: str


class _Note(NamedTuple):
    """`names` are of functions, classes or operators. In quotes, one is an argument's value, and
    after a dot it is a method. `when` is an argument that must be given, with `=value` or any."""

    names: str
    text: str
    when: str = ""
    kind: Literal["absent", "differs"] = "differs"


_NOTES = (
    _Note("norm .norm L2Normalization LRN", "no overflow or underflow, and no NaN gradient at 0"),
    _Note("prod nanprod", "the gradient at a zero is the product of the others, not NaN"),
    _Note("max min max_axis min_axis", "tied entries share the gradient; MXNet gives each all"),
    _Note("grad", "higher derivatives are right where MXNet's are not", "create_graph=True"),
    _Note("SELU 'selu'", "the gradient is right for negative inputs"),
    _Note("PReLU 'prelu'", "the slopes' gradient is right where MXNet's is not"),
    _Note("'rrelu'", "it returns one array"),
    _Note("Pooling", "an average's gradient is right at the edge", "pooling_convention=full"),
    _Note("AvgPool1D AvgPool2D AvgPool3D", "the gradient is right at the edge", "ceil_mode=True"),
    _Note("arange", "the step keeps its fraction", "dtype=float16"),
    _Note("softmax_cross_entropy", "it is not capped at 18.42"),
    _Note("ctc_loss CTCLoss", "labels that do not fit give inf, not 0"),
    _Note("SoftmaxOutput", "smooth_alpha is honoured with multi_output", "smooth_alpha"),
    _Note("Dropout", "it gives zeros, not NaN", "p=1"),
    _Note("box_iou box_encode box_decode", "it has its true gradient, where MXNet gives zero"),
    _Note("box_nms", "boxes with a negative first coordinate are converted too", "out_format"),
    _Note("bipartite_matching", "it gives topk pairs, not one more", "topk"),
    _Note("MultiBoxDetection", "it is honoured on the CPU too", "background_id"),
    _Note("MultiBoxTarget", "it is honoured on the CPU too", "minimum_negative_samples"),
    _Note("SyncBatchNorm", "in training, each device uses its own batch"),
    _Note("AdaDelta 'adadelta'", "the caller's gradient is not rescaled"),
    _Note("LBSGD 'lbsgd'", "gradients are summed in an array that backward does not overwrite"),
    _Note("Nadam 'nadam'", "each weight has a momentum schedule of its own"),
    _Note("clip_global_norm", "sparse gradients stay sparse, and an inf or NaN norm clips nothing"),
    _Note("F1 MCC PCC", "one probability for each label means class 1 above a half"),
    _Note(".save_parameters", "a shared parameter keeps its first name", "deduplicate=True"),
    _Note("CSVIter LibSVMIter", "a header is not read as zeros, and each pass starts at row 0"),
    _Note(
        "random_saturation RandomSaturation random_color_jitter RandomColorJitter",
        "the grey is taken from all three channels",
    ),
    _Note("ImageRecordIter ImageDetRecordIter", "each pass starts at record 0, padding is zeros"),
    _Note("CheckpointHandler", "it writes no symbol file"),
    _Note("seed", "the random numbers are not MXNet's, though their distributions are"),
    _Note("sort argsort topk", "ties keep their order, and NaN comes last"),
    _Note("histogram", "the counts are int64"),
    _Note("'dist_sync' 'dist_device_sync' 'dist_sync_device'", "it runs under MPI's launcher"),
    _Note(".load_states .load_optimizer_states", "state files that MXNet wrote are refused"),
    _Note("'dist_async'", "use dist_sync", kind="absent"),
    _Note(".set_gradient_compression", "gradients travel exactly", kind="absent"),
    _Note("Trainer Module", "gradients travel exactly", "compression_params", "absent"),
    _Note("'bfloat16'", "use float16", kind="absent"),
)
_BY_NAME: dict[str, list[_Note]] = {}
for _note in _NOTES:
    for _name in _note.names.split():
        _BY_NAME.setdefault(_name, []).append(_note)


def notes_on(place: Place, name: str, arguments: Mapping[object, str]) -> Iterator[Finding]:
    """The findings for a call of `name`, with its arguments as text by name or position."""
    quoted = [f"'{value.lower()}'" for value in arguments.values()]
    for subject in name, *quoted:
        for note in _BY_NAME.get(subject, ()):
            key, _, wanted = note.when.partition("=")
            given = arguments.get(key, "None").removesuffix(".0")
            if not key or (given == wanted if wanted else given != "None"):
                shown = f"{subject}({note.when})" if key else subject
                yield Finding(place, note.kind, f"{shown.lstrip('.')}: {note.text}")

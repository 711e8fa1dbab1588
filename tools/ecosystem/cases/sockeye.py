"""Translation, through the library's own commands."""

import functools
import json
import subprocess
import sys

import numpy as np

TRAINING = """--num-layers 1 --num-embed 16 --transformer-model-size 16 --batch-size 8
--transformer-attention-heads 2 --transformer-feed-forward-num-hidden 32 --batch-type sentence
--max-seq-len 8 --checkpoint-interval 3 --max-updates 6 --initial-learning-rate 0.003
--decode-and-evaluate 0 --transformer-dropout-attention 0 --transformer-dropout-act 0
--transformer-dropout-prepost 0 --no-bucketing"""


def command(name, options, **paths):
    arguments = [
        word for key, path in paths.items() for word in (f"--{key.replace('_', '-')}", path)
    ]
    line = [sys.executable, "-m", f"sockeye.{name}", "--use-cpu", *options.split(), *arguments]
    done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)


def translate(options, trial):
    """Learn to reverse digits, starting on both sides from the weights of MXNet's first run."""
    own = trial.own
    lines = [np.random.randint(0, 10, np.random.randint(3, 7)).astype(str) for _ in range(24)]
    (own / "source").write_text("".join(" ".join(line) + "\n" for line in lines))
    (own / "target").write_text("".join(" ".join(line[::-1]) + "\n" for line in lines))
    data = {side: own / side for side in ("source", "target")}
    both = data | {f"validation_{side}": path for side, path in data.items()}
    if own == trial.reference:
        command("train", f"{TRAINING} {options}", **both, output=own / "first")
    start = trial.reference / "first/params.best"
    command("train", f"{TRAINING} {options}", **both, output=own / "model", params=start)
    metrics = (own / "model/metrics").read_text().split()
    trial.note(
        "perplexity", [float(x.split("=")[1]) for x in metrics if x.startswith("perplexity")]
    )

    search = "--beam-size 3 --batch-size 8 --output-type json"
    command(
        "translate",
        search,
        models=trial.reference / "model",
        input=own / "source",
        output=own / "out",
    )
    found = [json.loads(line) for line in (own / "out").read_text().splitlines()]
    trial.note("scores", np.array([each["score"] for each in found]))
    trial.note("translations", [np.array(list(each["translation"].encode())) for each in found])
    run_exports(trial)


def run_exports(trial):
    """Score the references with this side's trained model."""
    data = {side: trial.own / side for side in ("source", "target")}
    command("score", "", model=trial.own / "model", **data, output=trial.own / "scores")
    trial.note("references", np.loadtxt(trial.own / "scores"))


CASES = {
    "transformer": functools.partial(translate, ""),
    "ssru": functools.partial(
        translate, "--decoder ssru_transformer --loss cross-entropy --optimizer sgd"
    ),
}

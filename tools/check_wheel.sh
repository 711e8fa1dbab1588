#!/usr/bin/env bash
# Build a wheel from the sdist, install it in a clean environment, and run the main job away from
# the checkout. Usage: check_wheel.sh PYTHON, where PYTHON has the `build` package.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$1" -m build --outdir "$scratch" . >"$scratch/log" 2>&1 || { cat "$scratch/log"; exit 1; }
"$1" -m build --wheel --outdir "$scratch" alias >"$scratch/log" 2>&1 || { cat "$scratch/log"; exit 1; }
"$1" -m venv "$scratch/env"
sources=$(find ndgrad -name '*.py' -o -name '*.cu' -o -name '*.cuh' -o -name '*.json' -o -name py.typed)
cd "$scratch"
env/bin/python -m pip install -q --no-compile ./*.whl
for file in $sources; do
  ls env/lib/python*/site-packages/"$file" >/dev/null
done
env/bin/python -c "import mxnet.gluon.nn, ndgrad; assert mxnet is ndgrad"
env/bin/python -m ndgrad.examples.word_vectors --steps 100 2>log || { cat log; exit 1; }

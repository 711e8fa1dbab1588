PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint wheel bench ecosystem interop

run: .venv/.run
	$(BIN)/python -m ndgrad.examples.word_vectors

test: lint wheel
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/.dev
	tools/check_wheel.sh $(BIN)/python

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ROWS)
	$(if $(ROWS),,$(BIN)/python -m benchmarks.extras)
	$(if $(ROWS),,$(BIN)/python -m benchmarks.twins)

ecosystem: .venv/.run
	$(BIN)/python -m tools.ecosystem $(LIBRARIES)

interop: .venv/.dev
	$(BIN)/python -m tools.interop

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@

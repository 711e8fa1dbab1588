PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint docs wheel bench ecosystem interop

run: .venv/.run
	$(BIN)/python -m ndgrad.examples.word_vectors

# The manual is built beside the linters, since each keeps one core busy.
test: .venv/.dev
	$(MAKE) -j2 lint docs
	$(MAKE) wheel
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/python -m mkdocs build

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

.venv/.docs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[docs]'
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@ .venv/.docs

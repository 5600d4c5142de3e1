# Each target sets up what it needs in .venv. It takes only Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark

demo: .venv/has-product
	$(BIN)/apnn-hw demo --out out/demo.png

# Tests that need Icarus, Verilator, Yosys, ngspice or GTKWave skip where those are missing.
test: .venv/has-tests
	$(BIN)/python -m tests.warm_up
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These two variables, where they are set, hold NumPy back.
benchmark: .venv/has-tests
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m experiments.benchmark

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/has-tests: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[test]'
	touch $@ .venv/has-product

.venv/has-lint: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[test,lint]'
	touch $@ .venv/has-tests .venv/has-product

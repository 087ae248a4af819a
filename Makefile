PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BASE_VENV ?= .venv-base

.PHONY: demo test test-base lint

demo: $(VENV)/.base
	$(BIN)/igre demo

# The tests' matrices are small, so two processes of one thread beat one process of two.
test: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

# What a plain `pip install .` gives, in an environment that has never had PyTorch.
test-base: | $(BASE_VENV)/bin/python
	$(BASE_VENV)/bin/python -m pip install -q . pytest hypothesis
	$(BASE_VENV)/bin/python -m pytest tests/test_base_install.py $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo --no-cache

%/bin/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "igre needs Python 3.11 or newer: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $*

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@ $(VENV)/.base

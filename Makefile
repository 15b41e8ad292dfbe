PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
CONTRACTS := $(BIN)/python scripts/contracts.py

.PHONY: install demo test test-long test-docker test-kubernetes check bench contracts format

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("BGFL needs Python 3.11 or newer: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: $(INSTALLED)
	$(BIN)/bgfl demo

test: $(INSTALLED)
	$(CONTRACTS) check
	$(CONTRACTS) test
	$(BIN)/pytest

test-long: $(INSTALLED)
	$(BIN)/pytest -m long

test-docker: $(INSTALLED)
	$(BIN)/pytest -m docker

test-kubernetes: $(INSTALLED)
	$(BIN)/pytest -m kubernetes

check: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(CONTRACTS) lint

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(BENCH)

contracts: $(INSTALLED)
	$(CONTRACTS) build

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(CONTRACTS) format

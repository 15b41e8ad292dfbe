VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
CONTRACTS := $(BIN)/python scripts/contracts.py
# uv links packages from one cache, so only the first clone unpacks PyTorch. It is fetched if it is not installed.
UV := $(or $(shell command -v uv),build/uv/bin/uv)
export UV_SYSTEM_CERTS ?= 1

.PHONY: install demo test test-long test-docker test-kubernetes check bench contracts format

install: $(INSTALLED)

build/uv/bin/uv:
	python3 -m venv build/uv
	build/uv/bin/pip install --quiet --disable-pip-version-check uv

# Where uv can neither find nor download the Python of .python-version, python3 serves, with a C compiler.
$(INSTALLED): pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --clear $(VENV) || $(UV) venv --quiet --clear --python python3 $(VENV)
	$(UV) pip install --quiet --python $(VENV) --editable '.[dev]'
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

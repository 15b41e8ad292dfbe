VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
CONTRACTS := $(BIN)/python scripts/contracts.py
# uv links packages from one cache, so only the first clone unpacks PyTorch. It is fetched if it is not installed.
UV := $(or $(shell command -v uv),build/uv/bin/uv)
export UV_SYSTEM_CERTS ?= 1
# Without its cache, each command that the tests start would compile PyTorch or BGFL again.
unexport PYTHONDONTWRITEBYTECODE
# Asked outside this folder, where .python-version cannot make pyenv refuse.
PYTHON = $(shell cd / && python3 -c 'import sys; print(sys.executable)')

.PHONY: install demo test test-long test-docker test-kubernetes check bench contracts format

install: $(INSTALLED)

build/uv/bin/uv:
	$(PYTHON) -m venv build/uv
	build/uv/bin/pip install --quiet --disable-pip-version-check uv

# Where uv can neither find nor download the Python of .python-version, python3 serves, with a C compiler.
# torch comes from PyPI; UV_TORCH_BACKEND=cpu takes PyTorch's smaller CPU build.
$(INSTALLED): pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --clear --seed $(VENV) \
		|| { echo "Using $(PYTHON) instead."; $(UV) venv --quiet --clear --seed --python $(PYTHON) $(VENV); }
	$(UV) pip install --quiet --python $(VENV) --editable '.[dev]'
	@# uv compiles nothing, and this compiles only what a run imports.
	$(BIN)/python -c 'import bgfl.cli.main, bgfl.testbed.preload, bgfl.testbed.run.running'
	@touch $@

demo: $(INSTALLED)
	$(BIN)/bgfl demo

test: $(INSTALLED)
	$(CONTRACTS) check
	$(CONTRACTS) test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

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
	$(BIN)/python scripts/javascript.py check
	$(CONTRACTS) lint

bench: $(INSTALLED)
	UV=$(UV) $(BIN)/python -m benchmarks $(BENCH)

contracts: $(INSTALLED)
	$(CONTRACTS) build

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/python scripts/javascript.py format
	$(CONTRACTS) format

# Every target sets up what it needs, from Python 3.11+ alone.

PYTHON ?= $(shell for p in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: test lint test-long demo bench

# The order of sets decides which orderings tests/simulation plays. Another seed plays others.
test: export PYTHONHASHSEED ?= 0
test: lint
	$(BIN)/pytest --numprocesses=3 --dist=loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test-long: .venv/.dev
	$(BIN)/pytest -m long --timeout=0 $(ARGS)

demo: .venv/.run
	@$(BIN)/podwake demo $(ARGS)

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing podwake into .venv"
	@$(INSTALL) -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing podwake and its development tools into .venv"
	@$(INSTALL) -e '.[dev]'
	@touch $@ .venv/.run

$(BIN)/pip:
	$(if $(PYTHON),,$(error podwake needs Python 3.11 or later: install it, or set PYTHON))
	$(PYTHON) -m venv .venv

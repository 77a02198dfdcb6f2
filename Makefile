PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test quick lint

demo: $(VENV)/installed
	$(BIN)/chyll demo

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest -q -n 2 --dist loadgroup

# The core, the automaton, its gradients, the file and the readers: the rest trains networks for minutes.
QUICK := automaton filter rollout imports model_damage jumps scoring reading

quick: $(VENV)/installed-dev
	$(BIN)/python -m pytest -q -n 2 --dist loadfile $(QUICK:%=tests/test_%.py)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "chyll needs Python 3.11 or newer. Name one: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)

# Byte-compiling every dependency would take longer than the rest of the install.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --editable

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/installed

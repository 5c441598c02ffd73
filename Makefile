PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/.installed
	$(BIN)/python examples/write_table.py demo-run/tumours.csv
	$(BIN)/hpo tune demo-run/tumours.csv --target diagnosis --time-budget 20 --seed 0 --out demo-run
	$(BIN)/hpo predict demo-run demo-run/tumours.csv --out demo-run/predictions.csv

test: $(VENV)/.installed-test
	$(BIN)/pytest -q -n auto --dist loadfile

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@

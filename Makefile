PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lowest lint wheel

demo: $(VENV)/.installed
	$(BIN)/python examples/write_table.py demo-run/tumours.csv
	$(BIN)/hpo tune demo-run/tumours.csv --target diagnosis --time-budget 20 --seed 0 --out demo-run
	$(BIN)/hpo predict demo-run demo-run/tumours.csv --out demo-run/predictions.csv

test: $(VENV)/.installed-test
	$(BIN)/pytest -q -n auto --dist loadfile

# A quick part of the tests, with each library at the lower bound that pyproject.toml gives it.
LOWEST = .venv-lowest
LOWEST_TESTS ?= tests/tables/test_files.py tests/tables/test_schema.py tests/study/test_store.py \
	tests/spaces/test_configspace.py tests/boosting/test_awkward_input.py tests/cli/test_predict.py \
	tests/estimators/test_polars.py tests/estimators/test_columns.py tests/estimators/test_related_rows.py \
	tests/estimators/automl/test_metrics.py
lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest -q -n auto --dist loadfile $(LOWEST_TESTS)

$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	grep -oE '"[A-Za-z0-9-]+>=[0-9.]+"' pyproject.toml | tr -d '"' | tr '>' '=' > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/python -m pip install -q --no-compile -c $(LOWEST)/bounds.txt \
		-e ".[boosting,tpe,files]" hypothesis polars pytest pytest-xdist
	touch $@

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Build the wheel and try it with no optional library, away from the checkout.
# SOURCE=git+file://$PWD tries an install from git instead.
SOURCE ?= $(CURDIR)/dist/*.whl
wheel: | $(BIN)/python
	rm -rf dist && $(BIN)/python -m pip wheel -q --no-deps --wheel-dir dist .
	set -e; cd "$$(mktemp -d)"; trap 'rm -rf "$$PWD"' EXIT; \
	$(PYTHON) -m venv env; \
	env/bin/python -m pip install -q $(SOURCE); \
	env/bin/python "$(CURDIR)/tests/install/check.py"

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@

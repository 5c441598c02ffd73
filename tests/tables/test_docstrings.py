"""The examples in the docstrings of tables and saved models run."""

import doctest
import importlib

import pytest

TABLES = ["tables.inference", "tables.schema", "tables.validation", "tables.predictions"]


@pytest.mark.parametrize("name", [*TABLES, "estimators.saved"])
def test_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(importlib.import_module(f"hpo.{name}"))
    assert results.attempted > 0 == results.failed

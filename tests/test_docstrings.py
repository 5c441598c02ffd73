"""Every public name has a docstring that covers its arguments, and whose examples run."""

import doctest
import importlib
import inspect

import pytest

import hpo


@pytest.mark.parametrize("name", hpo.__all__)
def test_a_public_name_is_documented(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value = getattr(hpo, name)
    if not (inspect.isclass(value) and issubclass(value, Exception)) and name != "Strategy":
        parameters = inspect.signature(value).parameters
        assert [each for each in parameters if each not in value.__doc__] == []
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(value, name, globs={"hpo": hpo}):
        runner.run(test)
    assert not runner.failures


@pytest.mark.parametrize("name", ["tables.validation", "tables.predictions", "estimators.saved"])
def test_the_examples_of_other_documented_names_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(importlib.import_module(f"hpo.{name}"))
    assert results.attempted > 0 == results.failed

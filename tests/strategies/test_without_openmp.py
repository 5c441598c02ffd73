"""XGBoost is installed but does not load, as on macOS without libomp."""

import subprocess
import sys

SCRIPT = """
import ctypes, sys, hpo

def load(path, usual=ctypes.cdll.LoadLibrary):
    if "xgboost" in path:
        raise OSError("Library not loaded: @rpath/libomp.dylib")
    return usual(path)

def search(**options):
    trials = []
    try:
        hpo.minimize(lambda params: trials.append(0) or 0, {"x": hpo.Float(0, 1)}, **options)
    except ImportError as error:
        assert "brew install libomp" in str(error)
    return len(trials)

ctypes.cdll.LoadLibrary = load
print(search(), search(strategy="greedy"), search(n_trials=8), search(strategy="random"))
del ctypes.cdll.LoadLibrary
print(search(callbacks=[lambda *_: True]), "xgboost" in sys.modules)
"""


def test_only_a_search_that_needs_it_is_refused_and_before_its_first_trial():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    assert output.splitlines() == ["0 0 8 50", "1 False"]

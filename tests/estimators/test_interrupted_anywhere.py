"""Ctrl-C on entering each function of the package that runs once a first trial has ended."""

import gc
import inspect
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import hpo

PACKAGE = str(Path(hpo.__file__).parent)
X, y = make_regression(40, 2, noise=1, random_state=0)
OPTIONS = {"n_trials": 2, "cv": KFold(2), "n_jobs": 1, "random_state": 0, "verbose": 0}


@contextmanager
def on_each_call(visit):
    """Yield a callback that starts calling `visit` with each function that is entered."""

    def trace(frame, event, argument):
        # Python ignores what is raised while it closes a generator.
        code = frame.f_code
        if code.co_filename.startswith(PACKAGE) and not code.co_flags & inspect.CO_GENERATOR:
            visit(code)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield lambda study, trial: sys.settrace(trace)
    finally:
        sys.settrace(None)
        signal.signal(signal.SIGINT, usual)


@pytest.mark.parametrize(
    "search",
    [
        hpo.AutoMLRegressor(families=["linear"], **OPTIONS),
        hpo.SearchCV(Ridge(), {"alpha": hpo.Float(0.1, 10)}, **OPTIONS),
    ],
    ids=["AutoML", "SearchCV"],
)
def test_ctrl_c_anywhere_arrives_as_itself_and_keeps_the_best(search):
    search.fit(X, y)
    # What earlier tests left behind has finalizers in the package, which would run only once.
    gc.collect()
    entered = {}
    with on_each_call(entered.setdefault) as start:
        search.set_params(callbacks=[start]).fit(X, y)
    assert len(entered) > 50

    for function in entered:
        waiting = {function}

        def interrupt(code, waiting=waiting):
            if code in waiting:
                waiting.clear()
                signal.raise_signal(signal.SIGINT)

        with pytest.raises(KeyboardInterrupt), on_each_call(interrupt) as start:
            search.set_params(callbacks=[start]).fit(X, y)
        assert search.study_.trials[0].state == "complete", function
        assert search.study_.best.value >= search.study_.trials[0].value, function

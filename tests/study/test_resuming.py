"""An edit to anything that a search reaches is noticed, and a rerun of one script goes on."""

import importlib
import json
import linecache
import pickle
import runpy
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

import hpo
from tests.study import first_release
from tests.study.support import SPACE, bowl, outline

IMPORTS = """
import argparse, dataclasses, functools, os, pathlib, random, sqlite3, tempfile, time, uuid
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.pipeline import make_pipeline
noise = random.SystemRandom().random
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Run a text as the user's script, with @@ replaced, and return its variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("HPO_TEST_SHIFT", "")

    def run(text, edit=""):
        sys.modules.pop("own", None)
        importlib.invalidate_caches()
        Path("job.py").write_text(IMPORTS + text.replace("@@", edit))
        # The source is cached by size and time, which quick edits may share.
        linecache.clearcache()
        return runpy.run_path("job.py", run_name="job")

    yield run
    sys.modules.pop("own", None)


def resume(variables, n_trials=4, **options):
    options |= {"strategy": "random", "n_trials": n_trials, "store": "runs.db"}
    return hpo.minimize(variables["f"], variables.get("space", SPACE), **options)


def module(text):
    return f"pathlib.Path('own.py').write_text({text!r})\n"


# The noise hides each edit from a new measurement, so only the fingerprint can find these.
REACHED = {
    "global": "A = @@\ndef f(p): return A + 99 * noise()",
    "computed global": "A = 100 / 3 + @@\ndef f(p): return A * noise()",
    "text": "A = 'v@@'\ndef f(p): return len(A) + noise()",
    "nested dict": "C = {'a': {'b': @@}}\n"
    "def f(p):\n C['x'] = p['x']\n return C['a']['b'] * noise()",
    "dataclass": "@dataclasses.dataclass(slots=True)\nclass C: a: int\nc = C(@@)\n"
    "def g(c): return c.a\ndef f(p): return g(c) * noise()",
    "arguments": "c = argparse.Namespace(a=@@)\ndef f(p): return sum(vars(c).values()) * noise()",
    "inherited property": "class A:\n @property\n def a(self): return @@\nclass B(A): pass\n"
    "def f(p): return B().a * noise()",
    "class attribute": "class A: a = @@\ndef f(p): return A.a * noise()",
    "table of functions": "G = {'g': lambda: @@}\ndef f(p): return G['g']() * noise()",
    "decorator": "def d(g):\n @functools.wraps(g)\n def h(p): return g(p) * @@\n return h\n"
    "@d\ndef f(p): return noise()",
    "cached helper": "@functools.cache\ndef g(): return @@\ndef f(p): return g() * noise()",
    "estimator": "M = Ridge(alpha=@@)\ndef f(p): return M.alpha * noise()",
    "module": module("A = @@\ndef g(): return A")
    + "import own\ndef f(p): return own.g() * noise()",
    "module as an argument": module("A = @@")
    + "import own\ndef g(c): return c.A\ndef f(p): return g(own) * noise()",
    "member of a module by name": module("def g1(): return @@")
    + "import own\ndef f(p): return getattr(own, f'g{len(p) - 1}')() * noise()",
    "None, then a dict": "W = [0, None, {0: 5}][@@]\ndef f(p): return bool(W) + noise()",
    "None, then an estimator": "M = [0, None, Ridge()][@@]\ndef f(p): return bool(M) + noise()",
    "setting that comes to equal the budget": "EPOCHS = 3 * @@\ndef f(p): return EPOCHS * noise()",
    "date that comes to be today": "UNTIL = [0, '2020-01-31', time.strftime('%Y-%m-%d')][@@]\n"
    "def f(p): return len(UNTIL) * noise()",
    "XGBoost's matrix": "import xgboost\nD = xgboost.DMatrix(np.full((2, 2), @@), [0, 1])\n"
    "def f(p): return D.num_row() * noise()",
    "CatBoost's pool": "import catboost\nD = catboost.Pool([['a', 1], ['b', 2]], [0, @@], [0])\n"
    "def f(p): return D.num_row() * noise()",
    "late import": module("A = @@") + "def f(p):\n from own import A\n return A * noise()",
    "installed objective": "lib = {'__file__': '/site-packages/lib.py', 'noise': noise}\n"
    "exec('def f(p, a=@@): return a * noise()', lib)\nf = lib['f']",
    "choice": "def g(): return @@\nspace = {'g': [g], 'x': list(range(9))}\n"
    "def f(p): return p['g']() * noise()",
    "file in a folder": "D = pathlib.Path('data')\nD.mkdir(exist_ok=True)\n"
    "(D / 'a.txt').write_text('@@')\ndef f(p): return int((D / 'a.txt').read_text()) * noise()",
    "file beside a log": "pathlib.Path('a.txt').write_text('@@')\nlog = []\n"
    "def f(p):\n log.append(p)\n return np.loadtxt('a.txt') * noise()",
}
MEASURED = {
    "computed path": "pathlib.Path('a7.txt').write_text('@@')\n"
    "def f(p): return np.loadtxt(f'a{len(p) + 5}.txt') + noise() / 1000",
    "environment": "os.environ['HPO_TEST_SHIFT'] = '@@'\nlog = []\n"
    "def f(p):\n log.append(p)\n return int(os.environ['HPO_TEST_SHIFT'])",
    "database": "D = sqlite3.connect(':memory:')\nD.execute('CREATE TABLE t AS SELECT @@')\n"
    "def f(p): return D.execute('SELECT * FROM t').fetchone()[0]",
    "only the worst trials": "A = @@\nspace = {'n': [1, 2, 3, 4]}\n"
    "def f(p): return p['n'] + A * (p['n'] == 4)",
}


@pytest.mark.parametrize("case", REACHED | MEASURED)
def test_an_edit_is_refused_and_its_absence_is_not(script, case):
    text = (REACHED | MEASURED)[case]
    first = outline(resume(script(text, "1")))
    assert len(resume(script(text, "1")).trials) == 4
    with pytest.raises(ValueError, match=r"was run with other (objective|choice).*warm_start"):
        resume(script(text, "2"), n_trials=6)
    assert [row[2:] for row in outline(hpo.load_study("runs.db"))] == [row[2:] for row in first]


RERUNS = {
    "log and counter": "log, n = [], 0\n"
    "def f(p):\n global n\n n += 1\n log.append((n, p))\n return noise()",
    "checkpoints": "os.makedirs('out', exist_ok=True)\ndef f(p):\n"
    " for name in ('best.txt', f'out/{p}'): pathlib.Path(name).write_text(str(noise()))\n"
    " return noise()",
    "new folder": "D = tempfile.mkdtemp(dir=os.getcwd())\nRUN = uuid.uuid4().hex\n"
    "def f(p):\n pathlib.Path(D, RUN).touch()\n return noise()",
    "clocks": "A, B = time.time(), time.perf_counter()\ndef f(p): return noise() + 0 * (A + B)",
    "budget": "c = argparse.Namespace(a=1, rounds=3 * @@, db='runs.db')\nN = @@\n"
    "def f(p): return c.a * noise() + 0 * N * len(c.db)",
    "comments": "def f(p):\n 'Version @@.'\n # Version @@.\n return noise()",
    "harmless setting": "TAG = 'v@@'\ndef f(p): return p['x'] + 0 * len(TAG)",
    "rare luck": "def f(p): return -float(noise() < 0.1)",
    "generator": "rng = np.random.default_rng()\ndef f(p): yield from rng.random(1)",
}


@pytest.mark.parametrize("case", RERUNS)
def test_a_rerun_resumes(script, case):
    seen, stride = [], 20 if case == "rare luck" else 4
    for total in (stride, 2 * stride, 3 * stride):
        variables = script(RERUNS[case], str(total))
        # The second call has the variables that the first has changed, as in a notebook.
        for _ in range(2):
            trials = outline(resume(variables, total, random_state=0))
            assert (trials[: len(seen)], len(trials)) == (seen, total)
            seen = trials


def test_a_file_that_the_script_writes_after_each_search_is_no_input(script):
    text = "C = {'scale': 2, 'out': 'best.txt'}\ndef f(p): return C['scale'] * noise()"
    for total in (2, 4, 6):
        study = resume(script(text), total)
        Path("best.txt").write_text(str(total))
    assert len(study.trials) == 6


def test_a_data_file_that_was_missing_at_first_is_still_followed(script):
    variables = script("def f(p): return np.loadtxt('a.txt') * noise()")
    with pytest.raises(hpo.AllTrialsFailed):
        resume(variables, 1)
    Path("a.txt").write_text("1")
    resume(variables, 3)
    Path("a.txt").write_text("2")
    with pytest.raises(ValueError, match=r"file a\.txt"):
        resume(variables, 5)


def test_fitting_the_template_of_a_model_between_searches_is_no_change(script):
    variables = script("M = Ridge()\ndef f(p): return M.alpha * p['x']")
    for total in (2, 4, 6):
        assert len(resume(variables, total).trials) == total
        variables["M"].fit([[0], [1]], [0, total])


def test_a_small_setting_is_no_clock_after_the_machine_has_slept(script, monkeypatch):
    # The monotonic clock stands still in sleep, so it can show less than this process's age.
    now, began = time.monotonic, time.monotonic() - 1
    monkeypatch.setattr(time, "monotonic", lambda: now() - began)
    text = "RATE = @@e-5\ndef f(p): return RATE + noise()"
    resume(script(text, "1"))
    with pytest.raises(ValueError, match="RATE"):
        resume(script(text, "2"))


def test_a_part_can_be_declared_harmless(script):
    text = "TAG = 'v@@'\ndef f(p): return noise() + 0 * len(TAG)"
    first = outline(resume(script(text, "1")))
    with pytest.raises(ValueError, match=r"identity=..objective's TAG.: 'ignored'"):
        resume(script(text, "2"))
    assert outline(resume(script(text, "2"), identity={"objective's TAG": "ignored"})) == first


def test_a_trial_is_measured_again_in_a_worker_if_the_search_is_isolated(script):
    text = "A, HERE = @@, os.getpid()\ndef f(p): return A / (os.getpid() != HERE)"
    variables = {}
    for edit in ("1", "1.0"):
        exec(IMPORTS + text.replace("@@", edit), variables)
        assert resume(variables, 1, isolate=True).best.value == 1


MODELS = {
    "transformer": "class T(TransformerMixin, BaseEstimator):\n def fit(self, X, y): return self\n"
    " def transform(self, X): return X[:, @@:]\nmodel = make_pipeline(T(), Ridge())",
    "transformer's file": "pathlib.Path('a.txt').write_text('@@')\nfits = []\n"
    "class T(TransformerMixin, BaseEstimator):\n def __init__(self, path): self.path = path\n"
    " def fit(self, X, y): return fits.append(1) or self\n"
    " def transform(self, X): return X * np.loadtxt(self.path)\n"
    "model = make_pipeline(T('a.txt'), Ridge())",
    "subclass's global": "A = @@\nclass R(Ridge):\n def predict(self, X): return X[:, A]\n"
    "from sklearn.pipeline import Pipeline\nmodel = Pipeline([('ridge', R())])",
    "scorer's module": module("def g(): return @@") + "import own\n"
    "def m(y, p): return own.g()\nscoring = {'m': make_scorer(m)}\nmodel = make_pipeline(Ridge())",
    "scorer object": "class S:\n def __call__(self, m, X, y): return self.a\n"
    "scoring = S()\nscoring.a = @@\nmodel = make_pipeline(Ridge())",
}


@pytest.mark.parametrize("case", MODELS)
def test_an_edit_to_the_users_part_of_an_estimator_is_refused(script, regression, case):
    def fit(variables):
        options = {"scoring": variables.get("scoring"), "refit": False, "store": "runs.db"}
        search = hpo.SearchCV(variables["model"], {"ridge__alpha": [1]}, cv=2, n_jobs=1, **options)
        return outline(search.fit(*regression).study_)

    variables = script(MODELS[case], "1")
    assert fit(variables) == fit(variables) == fit(script(MODELS[case], "1"))
    with pytest.raises(ValueError, match=r"other (estimator|metric) \("):
        fit(script(MODELS[case], "2"))


def test_a_log_that_only_the_refit_writes_in_this_process_is_no_change(store, regression):
    variables = {}
    text = "fits = []\nclass Own(Ridge):\n"
    text += " def fit(self, X, y): return fits.append(1) or super().fit(X, y)"
    exec(IMPORTS + text, variables)
    space = {"alpha": hpo.Float(1, 9)}
    for total in (1, 2):
        search = hpo.SearchCV(variables["Own"](), space, cv=2, n_jobs=1, isolate=True, store=store)
        assert len(search.set_params(n_trials=total).fit(*regression).study_.trials) == total
    assert variables["fits"] == [1, 1]


def test_an_allowed_change_starts_from_the_old_leaders_and_loses_nothing(script):
    text = "A = @@\ndef f(p): return p['x'] ** 2 + A"
    old = resume(script(text, "0"), 8)
    leaders = sorted(old.trials, key=lambda trial: trial.value)[:5]
    first = {"x": 2.0, "n": 1}
    for total in (2, 8):
        new = resume(script(text, "9"), total, allow_changes=True, enqueue=[first])
    assert [t.params for t in new.trials[:6]] == [first, *(t.params for t in leaders)]
    assert [t.value for t in new.trials] == [t.params["x"] ** 2 + 9 for t in new.trials]
    assert outline(hpo.load_study("runs.db")) == outline(new)
    assert outline(pickle.loads(pickle.dumps(new))) == outline(new)
    resume(script(text, "5"), 1, allow_changes=True)
    for name, study in (("default~1", old), ("default~2", new)):
        assert outline(hpo.load_study("runs.db", name)) == outline(study)


def test_a_study_in_memory_keeps_what_an_allowed_change_sets_aside():
    study = hpo.Study(SPACE, allow_changes=True).optimize(bowl, n_trials=3)
    old = study.trials
    assert study.optimize(lambda params: 99, n_trials=2).best.value == 99
    assert study.superseded == old


@pytest.mark.parametrize("kind", ["SearchCV", "AutoML"])
def test_after_an_allowed_change_the_score_is_of_todays_rows(store, regression, kind):
    options = {"n_trials": 8, "cv": 2, "n_jobs": 1, "store": store, "name": "a", "scoring": "r2"}
    search = hpo.SearchCV(Ridge(), {"alpha": hpo.Float(0.1, 9)}, **options)
    if kind == "AutoML":
        search = hpo.AutoMLRegressor(["linear", "tree"], ensemble=False, random_state=0, **options)
    X, y = regression
    old = outline(search.fit(X, y).study_)
    X, y = X[:200], np.random.default_rng(0).permutation(y[:200])
    search.set_params(allow_changes=True).fit(X, y)
    scores = cross_val_score(search.best_estimator_, X, y, cv=search.splits_)
    assert search.best_score_ == pytest.approx(scores.mean(), abs=1e-4)
    assert not any(trial.error for trial in search.study_.trials)
    assert outline(hpo.load_study(store, "a~1")) == old


def test_a_dict_in_a_study_of_the_first_release_is_compared(script):
    text = "C = {'a': @@}\ndef f(p): return C['a'] * noise()"
    resume(script(text, "1"))
    with closing(sqlite3.connect("runs.db")) as connection, connection:
        header = json.loads(connection.execute("SELECT header FROM hpo_studies").fetchone()[0])
        # What that release wrote for this dict.
        parts = {
            "objective": header["identity"]["objective"],
            "objective's C?": "hash 7647a3a66e15",
        }
        del header["written"]
        connection.execute(
            "UPDATE hpo_studies SET header = ?", [json.dumps(header | {"identity": parts})]
        )
    with pytest.raises(ValueError, match="objective's C"):
        resume(script(text, "2"))
    for total in (5, 6):
        assert len(resume(script(text, "1"), total).trials) == total


def test_studies_of_the_first_release_resume_and_refuse_changes(store, monkeypatch):
    with closing(sqlite3.connect(store)) as connection:
        connection.executescript((Path(__file__).parent / "format_1_identities.sql").read_text())
    with pytest.raises(ValueError, match="objective's shift"):
        first_release.function(store, 3, shift=2)
    with pytest.raises(ValueError, match="other estimator"):
        first_release.search(store, 2, "plain", ridge__fit_intercept=False)
    old = {name: outline(hpo.load_study(store, name)) for name in ("function", "own", "plain")}
    for total in (3, 4):
        assert outline(first_release.function(store, total))[:2] == old["function"]
        for name in ("own", "plain"):
            assert outline(first_release.search(store, total, name))[:1] == old[name]
    monkeypatch.setattr(first_release.scaled, "__defaults__", (4,))
    with pytest.raises(ValueError, match="factor"):
        first_release.search(store, 4, "own")

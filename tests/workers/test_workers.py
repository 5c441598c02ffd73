import gc
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest

import hpo

SPACE = {"n": list(range(12))}


def test_one_job_runs_in_the_callers_thread():
    here = (os.getpid(), threading.get_ident())
    study = hpo.minimize(lambda p: (os.getpid(), threading.get_ident()) == here, SPACE, n_trials=2)
    assert [trial.value for trial in study.trials] == [1, 1]


def test_workers_are_long_lived_and_get_the_objective_once():
    class Counter:
        calls = 0

        def __call__(self, params):
            self.calls += 1
            return os.getpid() * 100 + self.calls

    values = [t.value for t in hpo.minimize(Counter(), SPACE, strategy="grid", n_jobs=2).trials]
    processes = {value // 100 for value in values}
    assert os.getpid() not in processes
    assert len(processes) <= 2
    assert len(set(values)) == 12


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import hpo\n"
        "class Shift:\n"
        "    by = 3\n"
        "print('started')\n"
        "study = hpo.minimize(lambda p: abs(p['n'] - Shift.by), {'n': range(6)}, n_jobs=2,\n"
        "                     strategy='grid')\n"
        "print(study.best.params)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("started\n{'n': 3}\n", "")


def test_workers_share_large_arrays_and_may_still_write_to_them():
    table = np.asfortranarray(np.arange(8e6).reshape(-1, 4))

    def objective(params):
        total, before = table.sum(), table[0, 0]
        table[0, 0] = 0.5
        mappings = psutil.Process().memory_maps()
        own = sum(mapping.anonymous for mapping in mappings if "memfd" in mapping.path)
        shared = sum(mapping.rss for mapping in mappings if "memfd" in mapping.path)
        return total - before, own, shared

    options = {"strategy": "grid", "n_jobs": 2, "directions": ["minimize"] * 3}
    for trial in hpo.minimize(objective, {"n": range(4)}, **options).trials:
        total, own, shared = trial.values
        assert total == table.sum()
        assert own < table.nbytes / 10 < table.nbytes <= shared
    assert table[0, 0] == 0
    gc.collect()
    assert not any("memfd" in os.path.realpath(file) for file in Path("/proc/self/fd").iterdir())


def test_what_cannot_be_sent_is_named():
    lock = threading.Lock()
    with pytest.raises(ValueError, match=r"cannot be sent.*n_jobs=1"):
        hpo.minimize(lambda params: lock.locked(), SPACE, n_jobs=2)

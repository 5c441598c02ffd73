import gc
import os
import resource
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import hpo
from tests.study.support import wait_for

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


SEARCH_ON_IMPORT = """
import os, hpo

def objective(params):
    return 1

# Without the guard under test, this alone would end the chain of processes.
os.environ["DEPTH"] = os.environ.get("DEPTH", "") + "."
if len(os.environ["DEPTH"]) < 3:
    hpo.minimize(objective, {"n": [0]}, isolate=True)
"""


def test_a_search_that_starts_on_import_is_not_started_again_by_its_workers(tmp_path):
    (tmp_path / "tuning.py").write_text(SEARCH_ON_IMPORT)
    command = [sys.executable, "-c", "import tuning"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "Move that search into a function" in done.stderr


def test_a_trial_may_run_a_search_with_workers():
    def objective(params):
        return (
            hpo.minimize(lambda _: os.getppid(), {"n": [0]}, isolate=True).best.value - os.getpid()
        )

    assert hpo.minimize(objective, {"n": [0]}, isolate=True).best.value == 0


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


def memory_files(pid="self"):
    found = set()
    for file in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            if "memfd:hpo" in os.readlink(file):
                found.add(file.stat().st_ino)
    return found


def test_shared_arrays_are_let_go_though_a_cycle_or_a_traceback_refers_to_them():
    table, workers, before = np.ones(200_000), [], memory_files()

    class Cycle:
        def __call__(self, params):
            self.itself = self
            return os.getpid() * table[0]

    def interrupt(study, trial):
        workers.append(int(trial.value))
        assert memory_files(workers[0])
        raise KeyboardInterrupt

    # The exception is kept, as a notebook keeps it.
    with pytest.raises(KeyboardInterrupt) as _kept:
        hpo.minimize(Cycle(), SPACE, isolate=True, callbacks=[interrupt])
    assert memory_files() <= before
    wait_for(lambda: not memory_files(workers[0]))


def test_under_a_limit_on_file_sizes_workers_get_copies():
    table, usual = np.arange(4e6), resource.getrlimit(resource.RLIMIT_FSIZE)
    before = memory_files()
    # Started now, so that no worker inherits the limit.
    hpo.minimize(lambda params: 0, SPACE, n_trials=1, isolate=True)
    resource.setrlimit(resource.RLIMIT_FSIZE, (table.nbytes // 2, usual[1]))
    try:
        study = hpo.minimize(lambda params: table[-1], SPACE, n_trials=1, isolate=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert study.best.value == table[-1]
    assert memory_files() <= before


IMPORTS = """
import sys, hpo

class NewModules:
    def __reduce__(self):
        return NewModules, ()

    def __init__(self):
        self.loaded = set(sys.modules)

    def __call__(self, params):
        return sum(name.startswith("hpo") for name in set(sys.modules) - self.loaded)

print(hpo.minimize(NewModules(), {"n": [0]}, trial_timeout=600).best.value)
"""


def test_a_new_workers_imports_do_not_count_against_trial_timeout():
    assert subprocess.check_output([sys.executable, "-c", IMPORTS], text=True) == "0.0\n"


def test_what_cannot_be_sent_is_named():
    lock = threading.Lock()
    with pytest.raises(ValueError, match=r"cannot be sent.*n_jobs=1"):
        hpo.minimize(lambda params: lock.locked(), SPACE, n_jobs=2)


FEW_DESCRIPTORS = """
import resource, sys, psutil, hpo

limit = psutil.Process().num_fds() + 12
hard = limit if sys.argv[1] == "hard" else resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
print(hpo.minimize(lambda p: p["n"], {"n": [3, 4]}, strategy="grid", n_jobs=2).best.value)
"""


def test_a_soft_limit_on_open_files_is_raised_and_a_hard_one_is_named():
    soft, hard = (
        subprocess.run(
            [sys.executable, "-c", FEW_DESCRIPTORS, kind], capture_output=True, text=True
        )
        for kind in ("soft", "hard")
    )
    assert (soft.stdout, soft.stderr) == ("3.0\n", "")
    assert "open files. Lower n_jobs" in hard.stderr


def test_a_workers_collections_pass_over_what_came_with_the_objective():
    class Objective:
        def __init__(self):
            self.kept = [[]]

        def __call__(self, params):
            return any(found is self.kept for found in gc.get_objects())

    for isolate in (False, True):
        study = hpo.minimize(Objective(), SPACE, n_trials=1, isolate=isolate)
        assert study.best.value == (not isolate)

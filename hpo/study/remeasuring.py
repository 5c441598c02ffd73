"""Measure a function's stored trials again, to learn whether their values still hold."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from hpo.study.evaluator import Evaluator
from hpo.study.front import ranked, spread
from hpo.study.ledger import Ledger
from hpo.workers import Pool, Resources, open_pool, run_tasks
from hpo_strategies import Trial

# A trial is measured again only if it takes at most this long, and this share of a time budget.
CHEAP_SECONDS, CHEAP_SHARE = 5.0, 0.05
# A stored value is no draw of the noise if it is further than so many ranges from so many draws.
NOISE_RANGES, NOISE_DRAWS = 3, 6
# A trial's values and constraints as they are today, or None if it fails.
Measure = Callable[[Trial], tuple[float, ...] | None]


@contextmanager
def measuring(evaluator: Evaluator, resources: Resources) -> Iterator[Measure]:
    """Measure trials where the search would, on a worker that starts when needed."""
    alone = replace(resources, workers=1, isolate=resources.uses_processes)

    @cache
    def pool() -> Pool:
        return stack.enter_context(closing(open_pool(evaluator.context, alone)))

    def measure(trial: Trial) -> tuple[float, ...] | None:
        [task] = next(evaluator.evaluate([trial]))
        task.timeout = 4 * CHEAP_SECONDS
        _, result = next(run_tasks(pool(), [task]))
        value = result.value
        return None if value is None or value.fault else (*value.values, *value.constraints)

    with ExitStack() as stack:
        yield measure


def cheap_seconds(time_budget: float | None) -> float:
    return min(CHEAP_SECONDS, CHEAP_SHARE * (time_budget or math.inf))


def _cheap_results(ledger: Ledger, seconds: float) -> list[Trial]:
    """Best first. A result that was added by hand never started, and may have another source."""
    inside = [trial for trial in ledger.trials.values() if trial.number not in ledger.outside]
    ours = [trial for trial in inside if trial.started and trial.details.get("repeatable", True)]
    cheap = [trial for trial in ours if trial.cost <= seconds]
    return ranked(cheap, ledger.history.directions)


def results_stand(ledger: Ledger, measure: Measure, seconds: float, most: int) -> bool:
    """Whether trials from the best to the worst, as many as time allows, give what they gave."""
    deadline = time.monotonic() + seconds
    ledger.recover()
    # Processes that start together have no result to check against until one of them gets it.
    while not ledger.has_result and ledger.others_are_running() and time.monotonic() < deadline:
        time.sleep(0.05)
        ledger.sync()
    if not (trials := _cheap_results(ledger, seconds)):
        return not (ledger.others_are_running() or any(t.values for t in ledger.trials.values()))
    affordable = seconds / max(float(np.mean([trial.cost for trial in trials])), 1e-9)
    chosen = spread(trials, int(min(affordable, most)))
    return all(_is_near(trial, [measure(trial)], tolerance=1e-7) for trial in chosen)


def drift(ledger: Ledger, measure: Measure, seconds: float) -> dict[str, str]:
    """Catches what no fingerprint sees, such as a database or the version of a library.

    The best trial of a noisy objective is a lucky one, so a typical one must differ as well.
    """
    trials, findings = _cheap_results(ledger, seconds), []
    for trial in trials[:: max(len(trials) // 2, 1)][:2]:
        draws = []
        for _ in range(NOISE_DRAWS):
            draws.append(measure(trial))
            # Other threads or another processor change a sum's last digits.
            if draws[-1] is None or _is_near(trial, draws, tolerance=1e-4):
                return {}
        then, now = (", ".join(map("{:g}".format, row or ())) for row in (_row(trial), draws[-1]))
        findings.append(f"trial {trial.number} gave {then}, and now gives {now}")
    return {"objective's inputs": findings[0]} if findings else {}


def _row(trial: Trial) -> tuple[float, ...]:
    return (*trial.values, *trial.constraints)


def _is_near(trial: Trial, draws: list[Any], tolerance: float) -> bool:
    stored = _row(trial)
    if any(draw is None or len(draw) != len(stored) for draw in draws):
        return False
    noise = NOISE_RANGES * np.ptp(np.nan_to_num(draws), axis=0)
    return bool(np.isclose(draws, stored, rtol=tolerance, atol=noise).any(axis=0).all())

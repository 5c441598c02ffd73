import numpy as np
import pytest

import hpo
from hpo_spaces import as_space
from hpo_strategies import State

optuna = pytest.importorskip("optuna")


def suggest(trial):
    """The space below, under the names of its columns."""
    return [
        trial.suggest_float("0", 0, 1),
        trial.suggest_int("1", 1, 500, log=True),
        trial.suggest_categorical("2", range(3)),
    ]


@pytest.mark.parametrize("objectives", [1, 2])
def test_it_proposes_what_optuna_does_as_results_arrive_out_of_order(objectives):
    space = as_space({"a": hpo.Float(0, 1), "b": hpo.Integer(1, 500, log=True), "c": list("xyz")})
    directions, rng = ["minimize"] * objectives, np.random.default_rng(0)
    history, known = hpo.History(space, directions), {}

    def record(number, vector, values=()):
        state = State.COMPLETE if values else State.RUNNING
        history.record(hpo.Trial(number, space.decode(vector), state, values, vector=vector))
        known[number] = vector, values

    def plain(vector):
        return [vector[0], space.decode(vector)["b"], int(vector[2])]

    for number, vector in enumerate(space.sample(12, rng)):
        record(number, vector, tuple(rng.random(objectives)) if number % 4 else ())
    for number in range(12, 20):
        seed = int(np.random.default_rng(number).integers(2**32))
        sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=seed)
        twin = optuna.create_study(sampler=sampler, directions=directions)
        for vector, values in known.values():
            twin.enqueue_trial(dict(zip("012", plain(vector), strict=True)))
            suggest(trial := twin.ask())
            if values:
                twin.tell(trial, values)
        proposed = hpo.TPE().propose(space, history, np.random.default_rng(number))
        assert plain(proposed) == pytest.approx(suggest(twin.ask()))
        record(number, proposed)
        late = rng.choice([n for n, (_, values) in known.items() if not values])
        record(int(late), known[late][0], tuple(rng.random(objectives)))

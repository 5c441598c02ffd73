"""YAHPO Gym: networks that predict the outcome of real training runs."""

import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ConfigSpace import ConfigurationSpace

from experiments.surrogate.problem import Problem

# Taken at even steps from the tasks in numeric order, before any was run.
_TASKS = {
    "rbv2_xgboost": [3, 32, 188, 554, 1220, 1480, 1590, 23517, 40927, 40996, 41161, 41278],
    "lcbench": [3945, 146212, 167184, 168330, 189354, 189909],
}
NAMES = [f"{scenario}/{task}" for scenario, tasks in _TASKS.items() for task in tasks]
REPORTED = NAMES[2::3]

_INPUTS = {
    "rbv2_xgboost": (
        "task_id booster num.impute.selected.cpo",
        "nrounds eta gamma lambda alpha subsample max_depth min_child_weight colsample_bytree "
        "colsample_bylevel rate_drop skip_drop trainsize repl",
    ),
    "lcbench": (
        "OpenML_task_id",
        "epoch batch_size learning_rate momentum weight_decay num_layers max_units max_dropout",
    ),
}
_FULL_FIDELITY = {"trainsize": 1, "repl": 10, "epoch": 52}


Outputs = Callable[[dict[str, Any]], np.ndarray]


def load(folder: Path, name: str) -> Problem:
    space, outputs = network(folder, name)
    if name.startswith("lcbench"):
        return Problem(space, lambda params: 1 - outputs(params)[1] / 100)
    return Problem(space, lambda params: outputs(params)[5])


def network(folder: Path, name: str) -> tuple[ConfigurationSpace, Outputs]:
    """A task's space, and all that is predicted of a run: at full fidelity unless params say."""
    import onnxruntime

    scenario, task = name.split("/")
    categorical, numeric = (names.split() for names in _INPUTS[scenario])
    fixed = _FULL_FIDELITY | {categorical[0]: task}
    codes = json.loads((folder / scenario / "encoding.json").read_text())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / scenario / "model.onnx", options)

    def outputs(params: dict[str, Any]) -> np.ndarray:
        params = fixed | params
        # An array among the params, such as of epochs, gives a row for each of its values.
        numbers = np.column_stack(np.broadcast_arrays(*(params.get(n, 0) for n in numeric)))
        kinds = [[codes[n][params.get(n, "#na#")] for n in categorical]] * len(numbers)
        inputs = {"x_cat": np.array(kinds, np.int32), "x_cont": numbers.astype(np.float32)}
        return session.run(None, inputs)[0].squeeze()

    return _space(folder / scenario / "config_space.json", fixed), outputs


def _space(path: Path, fixed: dict[str, Any]) -> ConfigurationSpace:
    data = json.loads(path.read_text())
    data["hyperparameters"] = [h for h in data["hyperparameters"] if h["name"] not in fixed]
    with warnings.catch_warnings(action="ignore"):
        return ConfigurationSpace.from_serialized_dict(data)

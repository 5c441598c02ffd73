"""Judge the memory: on the emulated benchmark tables, and on YAHPO with other tasks' studies."""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments import records
from experiments.memory import emulators
from experiments.memory.emulators import OLD, SPACES, TEST, TODAY, Emulator
from experiments.surrogate import report, run, yahpo
from hpo.study.warm_start import Earlier, recall
from hpo_spaces import Space, Vector, as_space
from hpo_strategies import History, Random, Surrogate
from hpo_strategies.memory import Memory
from hpo_strategies.shipped import Facts, Shipped

OUT = records.RESULTS / "memory.jsonl"
OTHER_TASKS = 10


class Reversed:
    """A memory that misleads on purpose."""

    is_shipped = True

    def __init__(self, memory: Shipped) -> None:
        self._memory, self.names, self.log_cost = memory, memory.names, memory.log_cost

    def predict(self, vectors: Vector) -> Vector:
        # The worst becomes the best, on the same scale of gaps.
        return np.log(np.maximum(8 - np.exp(self._memory.predict(vectors)), 0) / 5 + 0.3)


class Primed:
    """The surrogate with these first trials and memories, as a search would hand them over."""

    def __init__(self, starts: Sequence[Vector] = (), memories: Sequence[Memory] = ()) -> None:
        self.starts, self.memories = starts, memories

    def propose(self, space: Space, history: History, rng: np.random.Generator) -> Vector | None:
        history.memories, start = self.memories, history.first_unseen(self.starts)
        return Surrogate().propose(space, history, rng) if start is None else start


def earlier(history: History, direction: str = "minimize") -> Earlier:
    return Earlier(history.trials, [direction])


class Case:
    """One model on one table."""

    def __init__(self, record: dict[str, Any]) -> None:
        model, shape = record["model"], emulators.shape_of(record)
        self.name = f"{model}/{record['table']}"
        self.spec = emulators.space_for(model, shape.classifies)
        self.space = space = as_space(self.spec)
        self.losses = [Emulator(space, record["rows"], which) for which in (TODAY, OLD, TEST)]
        facts = Facts(shape, is_calibrated=model != "svm")
        names = {name: name for name in space.names}
        self.shipped = Shipped(space, model, facts, names, SPACES[model][1])

    def method(self, name: str, seed: int) -> run.Method:
        if name in run.PEERS:
            return run.PEERS[name][0]
        strategy: Any = {"cold": Primed(), "random": Random()}.get(name)
        if name in ("memory", "reversed"):
            strategy = Primed((), [self.shipped if name == "memory" else Reversed(self.shipped)])
        elif name == "retuned":
            old = run.drive(
                Primed((), [self.shipped]), self.spec, self.losses[OLD], 100, seed + 100
            )
            starts, memories = recall([earlier(old)], self.space)
            strategy = Primed(starts, [*memories, self.shipped])
        return partial(run.drive, strategy)

    def measure(self, name: str, seed: int, trials: int) -> dict[str, Any]:
        """`bests` has [trials so far, cross-validated loss, test loss] for each improvement."""
        bests: list[list[float]] = []
        losses: list[float] = []

        def evaluate(params: dict[str, Any]) -> float:
            losses.append(loss := self.losses[TODAY](params))
            if loss <= min(losses):
                scores = (float(f"{each:.5g}") for each in (loss, self.losses[TEST](params)))
                bests.append([len(losses), *scores])
            return loss

        method = self.method(name, seed)
        start = time.process_time()
        method(self.spec, evaluate, trials, seed)
        ms = round(1000 * (time.process_time() - start) / trials, 1)
        return {"bests": bests, "median": float(f"{np.median(losses):.5g}"), "ms": ms}


def on_tables(args: argparse.Namespace) -> None:
    cases = [Case(record) for record in records.read(emulators.OUT)]
    for seed in range(args.seeds):
        # The stride is coprime with the number of models, so that a thinned run has them all.
        for case in cases[seed % args.every :: args.every]:
            for name in args.methods:
                key = {"problem": case.name, "method": name, "seed": seed, "trials": args.trials}
                records.once(args.out, key, partial(case.measure, name, seed, args.trials))


def on_yahpo(args: argparse.Namespace) -> None:
    """The earlier studies are cold searches of 100 trials on tasks that are not reported."""
    tasks = pd.read_json(args.yahpo / "tasks.json", typ="series")

    @cache
    def studies(scenario: str) -> list[Earlier]:
        names = [f"{scenario}/{task}" for task in tasks[scenario]]
        names = [name for name in names if name not in yahpo.NAMES][:OTHER_TASKS]
        others = (yahpo.load(args.yahpo, name) for name in names)
        return [
            earlier(run.drive(Surrogate(), p.space, p.loss, 100, k)) for k, p in enumerate(others)
        ]

    for name in yahpo.REPORTED:
        problem = yahpo.load(args.yahpo, name)
        starts, memories = recall(studies(name.split("/")[0]), as_space(problem.space))
        for method, used in {"warm": memories, "warm-starts-only": []}.items():
            for seed in range(args.seeds):
                search = partial(run.drive, Primed(starts, used))
                key = {"problem": name, "method": method, "seed": seed, "trials": args.trials}
                records.once(
                    args.out, key, partial(run.measure, search, problem, seed, args.trials)
                )


def curves(runs: list[dict[str, Any]], column: int) -> pd.DataFrame:
    """A row for each run and a column for each trial: log test losses, or log regrets."""
    found = {}
    for each in runs:
        curve = np.full(run.TRIALS, np.nan)
        for best in each["bests"]:
            curve[best[0] - 1 : each["trials"]] = best[column]
        found[each["method"], each["problem"], each["seed"]] = curve
    frame = pd.DataFrame(found, index=range(1, run.TRIALS + 1)).T
    frame.index.names = ["method", "problem", "seed"]
    if column == 1:
        best = frame.min(axis=1).groupby("problem").min()
        usual = pd.DataFrame(runs).query("method == 'random'").groupby("problem")["median"].median()
        frame = frame.sub(best, axis=0, level="problem").div(usual - best, axis=0, level="problem")
        frame += 0.01
    return np.log(frame).groupby(["method", "problem"]).mean()


def over_tables(differences: pd.DataFrame, summary: Callable[[Any], Any], form: str) -> str:
    """With a 90% interval from resampling the tables."""
    by_table = differences.groupby(lambda name: name.split("/")[1]).mean().to_numpy()
    draws = np.random.default_rng(0).integers(len(by_table), size=(1000, len(by_table)))
    means = np.vstack([by_table.mean(axis=0), by_table[draws].mean(axis=1)])
    return report.with_interval(summary(means), form)


def show_tables(frame: pd.DataFrame) -> None:
    methods = list(frame.index.unique("method"))
    goal, counts = frame.loc["optuna-tpe"][100], [1, 3, 5, 10, 15, 25, 50, 100]
    rows = [
        [m, len(frame.loc[m]), *np.exp(frame.loc[m].sub(goal, axis=0).mean()[counts]).round(3)]
        for m in methods
    ]
    report.show(["Over TPE at 100", "Problems", *map(str, counts)], rows)

    def needed(method: str, other: str, count: int) -> str:
        lead = frame.loc[method].sub(frame.loc[other][count], axis=0).dropna(how="all")
        return over_tables(lead, lambda m: np.c_[m <= 0, np.ones(len(m))].argmax(axis=1) + 1, "d")

    ours = [name for name in ("cold", "memory", "retuned", "reversed") if name in methods]
    goals = [(name, 100) for name in methods if name in run.PEERS] + [
        ("cold", n) for n in (10, 25, 50, 100)
    ]
    rows = [[f"{name} at {n}", *(needed(m, name, n) for m in ours)] for name, n in goals]
    report.show(["Trials to reach", *ours], rows)
    gain = frame.loc["memory"] - frame.loc["cold"]
    cells = [over_tables(gain[[n]], lambda m: np.exp(m[:, 0]), ".3f") for n in counts]
    report.show(["Trials", *map(str, counts)], [["memory / cold", *cells]])


def show(args: argparse.Namespace) -> None:
    runs = records.read(args.out)
    if emulated := [each for each in runs if each["problem"] not in yahpo.NAMES]:
        for title, column in [("Test loss", 2), ("Cross-validated regret", 1)]:
            print(f"## {title}\n")
            show_tables(curves(emulated, column))
    runs = [each for each in records.read(run.RESULTS) + runs if each["problem"] in yahpo.REPORTED]
    means = {name: report.means(found) for name, found in report.curves_of(runs).items()}
    rows = []
    for name, mean in means.items():
        needed = report.trials_to_reach(mean, means["smac"][:, -1])
        regrets = np.exp(mean[0, [4, 9, 19, 49]]).round(4)
        rows.append([name, *regrets, report.with_interval(needed, "d")])
    report.show(["YAHPO", "Regret at 5", "10", "20", "50", "Trials to SMAC at 100"], rows)


def main() -> None:
    steps = {"tables": on_tables, "yahpo": on_yahpo, "show": show}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument(
        "methods", nargs="*", help="memory, cold, retuned, reversed, random, a peer"
    )
    parser.add_argument("--yahpo", type=Path, help="the folder of YAHPO scenarios")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--trials", type=int, default=run.TRIALS)
    parser.add_argument("--every", type=int, default=1, help="an odd number, to run fewer problems")
    parser.add_argument("--out", type=Path, default=OUT)
    args = parser.parse_args()
    steps[args.step](args)


if __name__ == "__main__":
    main()

"""Read the user's earlier studies, and see them from the space of a new one."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hpo.store.log import Location
from hpo.store.passwords import Handle, unwrap
from hpo.study.front import SIGNS, Front, ranked, spread
from hpo.study.ledger import Ledger
from hpo.study.optuna_studies import is_optuna_study
from hpo_spaces import Choice, Space, Vector
from hpo_strategies import History, State, Trial
from hpo_strategies.from_optuna import TrialReader, directions_of
from hpo_strategies.memory import Memory, Remembered
from hpo_strategies.prior import Cover

#: A study of ours or of Optuna's, a store, or a list of those.
WarmStart = Any
STARTS = 5
# Each costs a proposal about half a millisecond.
MOST_STUDIES = 32


@dataclass(frozen=True)
class Earlier:
    """One study, or one family's part of it. `place` is its store and its name there."""

    trials: Sequence[Trial]
    directions: Sequence[str]
    place: tuple[str, str] | None = None

    @property
    def names(self) -> set[str]:
        return {name for trial in self.trials for name in trial.configuration}

    def parts(self, key: str) -> dict[Any, "Earlier"]:
        """By the value of the parameter `key`, where that is the prefix of all the others."""
        if key not in self.names:
            return {}
        values = dict.fromkeys(str(trial.params.get(key)) for trial in self.trials)
        if not all(name == key or name.partition("__")[0] in values for name in self.names):
            return {}
        return {value: self._part(key, value) for value in values}

    def _part(self, key: str, value: str) -> "Earlier":
        own = replace(self, trials=[t for t in self.trials if t.params.get(key) == value])
        names = {name for trial in own.trials for name in trial.params} - {key}
        return own.renamed({name: name.removeprefix(f"{value}__") for name in names})

    def renamed(self, names: Mapping[str, str]) -> "Earlier":
        """Other parameters are dropped."""

        def rename(params: Mapping[str, Any]) -> dict[str, Any]:
            return {names[name]: value for name, value in params.items() if name in names}

        trials = [
            replace(t, params=rename(t.params), settings=rename(t.settings)) for t in self.trials
        ]
        return replace(self, trials=trials)

    def seen_from(self, space: Space) -> "Earlier | None":
        """With the space's names, so that a Pipeline's prefix does not matter. None if they have
        too little in common, as an SVM and XGBoost do, which both have a `gamma`.
        """
        own = list(dict.fromkeys(name for trial in self.trials for name in trial.params))
        names = {name: _counterpart(name, own, space.names) for name in own}
        shared = {names[name] for name in self.names} & set(space.names)
        fewer, more = sorted([len(self.names), len(space.names)])
        is_related = shared and len(shared) >= min(fewer, max(fewer / 2, more / 3))
        is_scored = any(trial.state == State.COMPLETE for trial in self.trials)
        return self.renamed(names) if is_related and is_scored else None

    def leaders(self, space: Space) -> list[Vector]:
        """The best that fit the space, or some from all along a front."""
        front = Front(self.directions, self.trials).trials
        found: dict[bytes, Vector] = {}
        for trial in [*spread(front, STARTS), *front, *ranked(self.trials, self.directions)]:
            if trial.configuration and (vector := _fitted(space, trial.params)) is not None:
                found.setdefault(space.key(vector), vector)
            if len(found) == STARTS:
                break
        return list(found.values())

    def memory(self, space: Space) -> Remembered | None:
        """Of the first objective. A trial that broke a constraint counts as one that failed."""
        trials = [t for t in self.trials if t.role.is_comparable and t.fidelity == 1]
        trials = [t for t in trials if t.values or t.state == State.FAILED]
        sign = SIGNS[self.directions[0]]
        losses = np.array(
            [sign * t.values[0] if t.values and t.feasible else np.nan for t in trials]
        )
        losses[~np.isfinite(losses)] = np.nan
        if len(np.unique(losses[~np.isnan(losses)])) < 3:
            return None
        return Remembered(space, [trial.configuration for trial in trials], losses)


def read(warm_start: WarmStart, store: Location = None) -> list[Earlier]:
    """A store that does not exist yet holds no studies, if it is the new study's own `store`."""
    found: list[Earlier] = []
    for source in warm_start if isinstance(warm_start, list | tuple) else [warm_start]:
        if isinstance(source, str | os.PathLike | Handle):
            found += _stored(source, store)
        elif is_optuna_study(source):
            trials = map(TrialReader(), source.get_trials(deepcopy=False))
            found.append(Earlier([t for t in trials if t.state.finished], directions_of(source)))
        elif hasattr(source, "trials") and hasattr(source, "directions"):
            found.append(Earlier([t for t in source.trials if t.state.finished], source.directions))
        # scikit-learn's own code sets any parameter of this name to False.
        elif source is not None and source is not False:
            raise TypeError(
                "warm_start takes an earlier study, such as search.study_ or an Optuna study, the "
                f"path or URL of a store, or a list of those; got a {type(source).__name__}."
            )
    return found


def besides(studies: Sequence[Earlier], store: Location, name: str) -> list[Earlier]:
    """Without the study itself, whose trials would count twice once it resumed."""
    own = None if store is None else (_address(store), name)
    return [each for each in studies if each.place is None or each.place != own]


def recall(studies: Sequence[Earlier], space: Space) -> tuple[list[Vector], list[Memory]]:
    """What to try first, and what the surrogate learns from. Of many studies, the last count."""
    related = [seen for each in studies if (seen := each.seen_from(space))][-MOST_STUDIES:]
    memories: list[Memory] = [memory for each in related if (memory := each.memory(space))]
    leaders = [each.leaders(space) for each in reversed(related)]
    if len(related) == 1 or not memories or not any(leaders):
        return [own[k] for k in range(STARTS) for own in leaders if k < len(own)][:STARTS], memories
    candidates, starts = np.array([own[0] for own in leaders if own]), np.empty((0, space.width))
    while len(starts) < STARTS and len(candidates):
        best = Cover(memories, starts).gaps(candidates).argmin()
        starts, candidates = np.vstack([starts, candidates[best]]), np.delete(candidates, best, 0)
    return list(starts), memories


def warn_if_cold(studies: Sequence[Earlier], is_used: bool) -> None:
    if studies and not is_used:
        names = sorted(set().union(*(each.names for each in studies)))
        warnings.warn(
            "warm_start has no complete trials over the parameters of this space, so the search "
            f"starts cold. Its studies searched {names!s:.200}.",
            stacklevel=3,
        )


def _counterpart(name: str, old: Sequence[str], new: Sequence[str]) -> str:
    """The one new name that differs only by a prefix, or else the name itself."""
    found = [
        n for n in new if n not in old and (n.endswith(f"__{name}") or name.endswith(f"__{n}"))
    ]
    return found[0] if name not in new and len(found) == 1 else name


def _fitted(space: Space, params: Mapping[str, Any]) -> Vector | None:
    """None if a value is out of range. What `params` lacks is in the middle of its range."""
    known = {name: value for name, value in params.items() if name in space.names}
    with suppress(ValueError):
        return space.encode(known)

    def pick(column: int) -> float:
        name, values = space.columns[column], space.dimensions[column]
        if name not in known:
            is_unordered = isinstance(values, Choice) and values.ranks is None
            return values.from_unit(np.array([0.0 if is_unordered else 0.5]))[0]
        if (coordinate := values.encode(known[name])) is None:
            raise ValueError(name)
        return coordinate

    with suppress(ValueError):
        return next(iter(space.build(pick, np.random.default_rng(0))), None)
    return None


def _address(location: Any) -> str:
    from hpo.store.engines import as_url

    url = as_url(unwrap(location))
    return os.path.realpath(url.database or "") if url.get_backend_name() == "sqlite" else str(url)


def _stored(location: Any, own: Location) -> Iterator[Earlier]:
    from hpo.store.database import Database
    from hpo.store.sql import SqlStore

    address = _address(location)
    database = Database(location, create=own is not None and address == _address(own))
    for name in database.names():
        store = SqlStore(database, name)
        header = store.open({})
        space = Space.from_description(header["space"])
        ledger = Ledger(space, History(space, header["directions"]), store)
        ledger.sync()
        trials = [trial for trial in ledger.trials.values() if trial.state.finished]
        yield Earlier(trials, header["directions"], (address, name))
    database.disconnect()

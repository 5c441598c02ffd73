"""What a study's results depend on, and whether that has changed since they were stored.

A change of stated text, of code or of a table is certain to matter. A change of another value is
a doubt, which stored trials settle by being measured again. A value that changes while trials run,
such as a log or a checkpoint, is the objective's own work and no change.

The header keeps the text of each part under "identity", and under "written" the latest text of
those that the trials change. That is None until a run has been watched, and absent in format 1.
"""

import math
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hpo.store.log import Header
from hpo.study.evaluator import Evaluator
from hpo.study.fingerprint import (
    IDLE_PARAMETERS,
    Kind,
    Part,
    digest_data,
    fingerprint,
    is_users_function,
    source_of,
)
from hpo.study.front import ranked, spread
from hpo.study.ledger import Ledger
from hpo.workers import Pool, Resources, open_pool
from hpo_spaces import Choice, Space
from hpo_spaces.plain import digest, label_of
from hpo_strategies import Trial

if TYPE_CHECKING:
    from hpo.data.dataset import Dataset

# As the text of a part, this lets it change.
IGNORED = "ignored"
# A trial is measured again only if it takes at most this long, and this share of a time budget.
CHEAP_SECONDS, CHEAP_SHARE = 5.0, 0.05
# A stored value is no draw of the noise if it is further than so many ranges from so many draws.
NOISE_RANGES, NOISE_DRAWS = 3, 6
# A trial's values and constraints as they are today, or None if it fails.
Measure = Callable[[Trial], tuple[float, ...] | None]


@dataclass(frozen=True)
class Code:
    """In an identity, stands for all of the user's code that `target` reaches."""

    target: Any


class Identity:
    """Today's side of the comparison. `stated` has a text or a `Code` for each name.

    Numbers in the code that equal one of `limits` are taken for the budget, which may change.
    """

    def __init__(
        self, stated: Mapping[str, Any], store: str | None = None, limits: Collection[Any] = ()
    ) -> None:
        self._stated, self._store, self._limits = stated, store, limits
        self._ignored = {name for name, text in stated.items() if text == IGNORED}
        self.has_code = any(isinstance(value, Code) for value in stated.values())
        self._parts = self._describe()

    def changes(
        self,
        header: Header,
        ledger: Ledger,
        measure: Measure | None = None,
        time_budget: float | None = None,
        is_continued: bool = False,
    ) -> dict[str, str]:
        """The parts that make the stored results unlike today's, each with how it differs.

        Without any sign of a change, a trial is measured again only if the objective writes
        nothing, and if the study has come from the store rather than `is_continued`.
        """
        stored, written = self._stored(header), header.get("written", {})
        texts = {
            name: part.text
            for name, part in self._parts.items()
            if part.former_text is None or part.former_text != stored.get(name)
        }
        changes = {k: f"was {stored[k]}, now {texts[k]}" for k in changed_parts(stored, texts)}
        kinds = {name: _kind_of_change(name, self._parts[name], written) for name in changes}
        certain = {k: how for k, how in changes.items() if kinds[k] in (Kind.CODE, Kind.TABLE)}
        doubtful = {name: how for name, how in changes.items() if kinds[name] == Kind.SETTING}
        incidental = Kind.INCIDENTAL in kinds.values()
        for one, other in (("objective", "estimator"), ("estimator", "objective")):
            if one in self._parts.keys() - stored and other in stored.keys() - self._parts:
                certain[one] = f"was not used, now {self._parts[one].text}"
        if certain or measure is None:
            return certain or doubtful
        seconds = min(CHEAP_SECONDS, CHEAP_SHARE * (time_budget or math.inf))
        if doubtful:
            # What writes a log or a checkpoint is called as little as will do.
            most = 5 if written else 100
            return {} if _results_stand(ledger, measure, seconds, most) else doubtful
        is_measured = "objective" in stored and "objective's inputs" not in self._ignored
        if is_measured and (incidental or (written == {} and not is_continued)):
            return _drift(ledger, measure, seconds)
        return {}

    def recorded(self, header: Header) -> Header:
        """The header with today's parts. What the trials write keeps its first text."""
        written = header.get("written") or {}
        texts = {name: part.text for name, part in self._parts.items() if name not in written}
        stored = {k: text for k, text in self._stored(header).items() if k not in self._ignored}
        return header | {"identity": stored | texts} if texts or self._ignored else header

    def watch(self, after_first_trial: bool) -> Callable[[Header], Header]:
        """The change of the header that notes what the trials have written so far."""
        now = self._describe()
        written: dict[str, str | None] = {}
        for name, part in (self._parts | now).items():
            before = self._parts.get(name)
            # Over a whole search, someone else may well have replaced a data file.
            is_input = before and part.is_file and part.kind == Kind.SETTING
            text = now[name].text if name in now else None
            if part.kind != Kind.CODE and (after_first_trial or not is_input):
                written |= {} if before and before.text == text else {name: text}
        return lambda header: header | {"written": (header.get("written") or {}) | written}

    def _describe(self) -> dict[str, Part]:
        parts: dict[str, Part] = {}
        for name, value in self._stated.items():
            if isinstance(value, Code):
                is_own = name == "objective"
                parts |= fingerprint(value.target, name, self._store, self._limits, is_own)
        for name, value in self._stated.items():
            if not isinstance(value, Code):
                parts[name] = value if isinstance(value, Part) else Part(value)
        return {name: part for name, part in parts.items() if name not in self._ignored}

    def _stored(self, header: Header) -> dict[str, Any]:
        """Format 1 marked doubts with a ?, and folded a function's values into its text."""
        if "written" in header:
            return header["identity"]
        stored = {name.removesuffix("?"): text for name, text in header["identity"].items()}
        for name in stored.keys() & {"metric", "objective"}:
            stored[name] = re.sub(r" with values \w+", "", stored[name])
        for name, value in self._stated.items():
            if name.endswith(" code") and _has_function_with_values(value):
                stored.pop(name.removesuffix(" code"), None)
        return stored


def changed_parts(stored: Mapping[str, Any], given: Mapping[str, Any]) -> list[str]:
    """A part that only one side states is no change: ask and tell states none."""
    return [name for name, text in given.items() if stored.get(name, text) != text]


def describe_objective(objective: Any, in_full: bool) -> dict[str, Any]:
    if not callable(objective):
        raise TypeError(f"The objective must be a function of a dict; got {objective!r:.80}.")
    return {"objective": Code(objective) if in_full else source_of(objective)}


def describe_choices(space: Space) -> dict[str, Code]:
    """A choice may be the user's own function or transformer, or name a file."""
    return {
        f"choice {digest(label_of(option))[:6]} of {name}": Code(option)
        for name, dimension in zip(space.columns, space.dimensions, strict=True)
        if isinstance(dimension, Choice)
        for option in dimension.options
        if not isinstance(option, int | float | None)
    }


@contextmanager
def measuring(evaluator: Evaluator, resources: Resources) -> Iterator[Measure]:
    """Measure a function's trials where the search would, on a worker that starts when needed."""
    pools: list[Pool] = []
    alone = replace(resources, workers=1, isolate=resources.uses_processes)

    def measure(trial: Trial) -> tuple[float, ...] | None:
        if not pools:
            pools.append(stack.enter_context(closing(open_pool(evaluator.context, alone))))
        [pool], [task] = pools, next(evaluator.evaluate([trial]))
        task.timeout = 4 * CHEAP_SECONDS
        while not pool.idle():
            pool.collect(1)
        pool.submit(task)
        while not (ended := pool.collect(None)):
            continue
        result = ended[0][1].value
        return None if result is None or result.fault else (*result.values, *result.constraints)

    with ExitStack() as stack:
        yield measure


def refusal(name: str, changes: Mapping[str, str]) -> ValueError:
    shown = dict(list(changes.items())[:5])
    details = "; ".join(f"{part}: {change}" for part, change in shown.items())
    subjects = dict.fromkeys(part.partition("'s ")[0].removesuffix(" code") for part in changes)
    reached = [part for part in shown if part.startswith("objective's")]
    hint = "".join(
        f" If that cannot affect the results, pass identity={{{part!r}: {IGNORED!r}}}."
        for part in reached[:1]
    )
    return ValueError(
        f"The study {name!r} was run with other {' and '.join(subjects)} ({details}), so its "
        "results do not compare with new ones. Pass another name= to start afresh, and with it "
        f"warm_start=hpo.load_study(store, {name!r}) to try the old leaders first. "
        f"allow_changes=True does both under this name, and keeps the old trials aside.{hint}"
    )


def check_directions(name: str, stored: list[str], given: list[str]) -> None:
    """No `allow_changes` lifts this, since the old leaders would be the worst to start from."""
    if stored != given:
        had = f"direction {stored[0]!r}" if len(stored) == 1 else f"directions {stored}"
        raise ValueError(
            f"The study {name!r} in this store has {had}. Use that, or pass another name=."
        )


def describe_data(X: Any, y: Any, params: dict[str, Any]) -> str:
    from hpo.data.dataset import count_rows
    from hpo.data.frames import as_pandas

    given = {name: as_pandas(v) for name, v in {**params, "X": X, "y": y}.items() if v is not None}
    return f"{count_rows(X)} rows (hash {digest_data(given)})"


def describe_folds(splitter: Any, data: "Dataset", params: dict[str, Any]) -> str:
    """Folds drawn at random are described by how they are drawn: the study keeps its own."""
    from hpo.data.folds import is_unseeded, make_splits

    count, exact = len(data.splits), digest_data(data.splits)
    varies = is_unseeded(splitter)
    if not varies and not type(splitter).__module__.startswith("sklearn."):
        # The user's own splitter may shuffle without saying so.
        varies = exact != digest_data(make_splits(splitter, data.rows.X, data.rows.y, params, 1))
    if not varies:
        return f"{count} folds (hash {exact})"
    settings = {k: v for k, v in vars(splitter).items() if k != "random_state" and k[0] != "_"}
    kind = type(splitter).__name__
    return f"{count} folds of an unseeded {kind} (settings {digest(label_of(settings))})"


def describe_estimator(estimator: Any, ignored: Collection[str] = ()) -> str:
    """Its class and settings. The user's own code in it is stated apart, as `Code`."""
    params = estimator.get_params()
    settings = {}
    for name, value in params.items():
        if name in ignored or name.rpartition("__")[2] in IDLE_PARAMETERS or value is None:
            continue
        # The parameters of a nested estimator are listed under their own names.
        if hasattr(value, "get_params"):
            settings[name] = type(value).__name__
        elif is_users_function(value):
            settings[name] = _source_text(value)
        elif name.rpartition("__")[2] == "steps":
            settings[name] = repr([step for step, _ in value])
        else:
            settings[name] = label_of(value)
    return f"{type(estimator).__name__} (settings {digest(label_of(settings))})"


def describe_metric(scoring: Any, followed: Any) -> str:
    if isinstance(scoring, dict | list | tuple | set):
        specs = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
        listed = ", ".join(
            f"{name}: {describe_metric(specs[name], None)}" for name in sorted(specs)
        )
        return f"{followed} of {listed}"
    if scoring is None or isinstance(scoring, str):
        return scoring or "the estimator's score method"
    if hasattr(scoring, "_score_func"):
        return f"{scoring!r} of {_source_text(scoring._score_func)}"
    return _source_text(scoring) + (f", {followed}" if isinstance(followed, str) else "")


def _source_text(function: Any) -> str:
    source = source_of(function)
    return source.former_text or source.text


def _has_function_with_values(code: Any) -> bool:
    params: Any = getattr(getattr(code, "target", None), "get_params", dict)()
    return any(is_users_function(v) and len(fingerprint(v, "")) > 1 for v in params.values())


def _kind_of_change(name: str, part: Part, written: Mapping[str, Any] | None) -> Kind | None:
    """None if the trials themselves account for the difference, or may yet prove to."""
    if written is None or name not in written:
        return None if part.is_file and written is None else part.kind
    if part.is_file or written[name] == part.text:
        return None
    return Kind.SETTING if part.kind == Kind.TABLE else Kind.INCIDENTAL


def _cheap_results(ledger: Ledger, seconds: float) -> list[Trial]:
    """Best first. A result that was added by hand never started, and may have another source."""
    inside = [trial for trial in ledger.trials.values() if trial.number not in ledger.outside]
    cheap = [trial for trial in inside if trial.started and trial.cost <= seconds]
    return ranked(cheap, ledger.history.directions)


def _results_stand(ledger: Ledger, measure: Measure, seconds: float, most: int) -> bool:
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


def _drift(ledger: Ledger, measure: Measure, seconds: float) -> dict[str, str]:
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

"""One HTML file that needs nothing else, with the answer first."""

import base64
import io
import os
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hpo.data.files import write_text
from hpo.data.messages import count
from hpo.models.naming import FAMILY, unqualified
from hpo.reporting import answer, parameter_plots, study_plots
from hpo.reporting.answer import Facts, Rows
from hpo.reporting.canvas import SIZE
from hpo.reporting.front_plot import plot_pareto_front
from hpo.reporting.metric import format_score, format_value
from hpo.reporting.trials import WELL_TRIED, Trials
from hpo.study.front import spread
from hpo_strategies import Trial

BEST_TRIALS, FRONT_TRIALS, EFFECTS = 5, 20, 4


@dataclass(frozen=True)
class Picture:
    title: str
    source: str


@dataclass(frozen=True)
class Section:
    """Each item is a paragraph, a table with its header first, or a picture."""

    title: str
    items: Sequence[str | Rows | Picture]


def write_report(study: Any, path: str | os.PathLike[str]) -> None:
    """Write one HTML file with the best trials, the plots that apply and any errors.

    Args:
        study: A study, stored or still running, or a fitted `SearchCV` or AutoML estimator.
        path: The file to write or replace. It needs no other file and no network.

    Example:
        >>> import hpo
        >>> space = {"x": hpo.Float(0, 1), "y": hpo.Float(0, 1)}
        >>> study = hpo.minimize(lambda p: p["x"] + p["y"] / 9, space, n_trials=10, verbose=0)
        >>> hpo.write_report(study, "report.html")
    """
    trials = Trials.of(study)
    name = getattr(study, "name", None) or "default"
    title = "Study report" if name == "default" else f"Study report: {name}"
    page = _render(title, _standing(trials), _search_sections(trials))
    write_text(path, page)


def run_page(study: Any, summary: Facts, held_back: dict[str, np.ndarray] | None) -> str:
    """The report on a run of `hpo tune`. `held_back` goes with the summary's result."""
    data, settings = summary["data"], summary["settings"]
    trials = Trials.of(study, settings.get("trials_metric", settings["metric"]))
    title, status = f"Predicting {data['target']} in {data['file']}", summary["status"]
    notice = {
        "running": "This run is still going.",
        "interrupted": "This run was interrupted. Repeat its command to resume it.",
        "failed": "This run ended with an error.",
    }.get(status, "")
    sections = [*_search_sections(trials), _data_section(summary)]
    if held_back is None:
        notice += " No model has been checked on the held-back rows yet."
        return _render(title, _standing(trials), sections, notice=notice, notes=data["notes"])
    if notice:
        notice += " The model and its scores are from the last time that it finished."
    sections[:0] = _model_sections(summary, held_back)
    verdict = summary["result"]["verdict"] + answer.about_model(summary["result"])
    return _render(
        title, verdict, sections, notice=notice, notes=data["notes"], tiles=_tiles(summary)
    )


def comparison_page(title: str, lead: list[str], rows: Rows, plot: Callable[..., Axes]) -> str:
    pictures = [_picture(plot, against) for against in ("trials", "time")]
    return _render(title, lead, [Section("Strategies", [rows, *pictures])])


def _render(title: str, lead: list[str], sections: list[Section], **more: Any) -> str:
    loader = jinja2.PackageLoader("hpo.reporting")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    template = environment.get_template("report.html")
    return template.render(
        title=title, lead=lead, sections=sections, version=version("surrogate-hpo"), **more
    )


def _picture(plot: Callable[..., Axes], *arguments: Any) -> Picture:
    """An SVG in an <img> can run no script. The browser draws its text, having more fonts."""
    figure, buffer = Figure(SIZE, layout="tight"), io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "text.usetex": False}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        title = plot(*arguments, ax=figure.subplots()).get_title("left")
        figure.savefig(buffer, format="svg", dpi=150)
    return Picture(
        title, f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    )


def _tiles(summary: Facts) -> list[dict[str, str]]:
    result, label = summary["result"], answer.metric_of_run(summary).label
    scores = result["held_back"][label]
    return [
        {"name": name.capitalize(), "value": format_score(scores[who]["value"]), "unit": label}
        | {"interval": answer.interval(scores[who])}
        for who, name in answer.contenders(result).items()
    ]


def _standing(trials: Trials) -> list[str]:
    if (best := trials.best) is None:
        has_any = bool(trials.complete)
        return ["No trial meets the constraints." if has_any else "No trial has completed yet."]
    values, settings = _values(trials, best), _settings(trials, best)
    if len(values) == 1:
        lead = f"The best {trials.metric.label} is {values[0]}, from trial {best.number}."
        return [lead, settings]
    lead = f"The Pareto front has {count(len(trials.front), 'trial')}."
    if trials.chosen is None:
        return [lead]
    pairs = zip(trials.metrics, values, strict=True)
    scores = " and ".join(f"{metric.label} {value}" for metric, value in pairs)
    return [f"{lead} The search chose trial {best.number}, with {scores}.", settings]


def _values(trials: Trials, trial: Trial) -> list[str]:
    pairs = zip(trials.metrics, trial.values, strict=True)
    return [format_value(metric.shown(value)) for metric, value in pairs]


def _settings(trials: Trials, trial: Trial) -> str:
    if not trials.has_families:
        return answer.settings_text(trial.params)
    family = trial.params[FAMILY]
    return f"{family}: {answer.settings_text(unqualified(family, trial.params))}"


def _model_sections(summary: Facts, held_back: dict[str, np.ndarray]) -> list[Section]:
    # It imports scikit-learn, which a study's report does not need.
    from hpo.reporting import model_plots

    result, labels = summary["result"], np.array(summary["data"]["labels"])
    y, predicted = held_back["y"], held_back["predicted"]
    items: list[Any] = [
        "The search never saw these rows. Brackets give 95% intervals. The saved model was then "
        "refitted on all rows.",
        answer.score_rows(summary),
    ]
    if result["influence"]:
        metric = answer.metric_of_run(summary)
        items.append(_picture(model_plots.draw_influence, result["influence"], metric))
    if len(labels):
        items.append(_picture(model_plots.plot_confusion, labels[y], labels[predicted]))
    else:
        items.append(_picture(model_plots.plot_residuals, y, predicted))
    sections = [Section("On the held-back rows", items)]
    if len(labels) == 2 == len(np.unique(y)):
        sections.append(_threshold_section(held_back, str(labels[1]), result.get("threshold", 0.5)))
    choice: list[Any] = [
        f"The model's cross-validated score is {format_value(result['cross_validated'])}. It was "
        "chosen on those folds, so the held-back score is the one to trust.",
        answer.leaderboard_rows(summary),
        answer.member_rows(summary),
    ]
    if derived := result.get("derived_columns"):
        choice.append([["derived column"], *([name] for name in derived)])
    settings = summary["settings"]
    if settings.get("trials_metric", settings["metric"]) != settings["metric"]:
        choice[0] += (
            f" The trials were compared by log loss, since {answer.metric_of_run(summary).label} "
            "moves in steps. It then chose how their probabilities become labels."
        )
    return [*sections, Section("Model families, and the chosen model", choice)]


def _threshold_section(held_back: dict[str, np.ndarray], positive: str, own: float) -> Section:
    from hpo.reporting import model_plots

    data, weights = (held_back["y"], held_back["probabilities"]), held_back.get("sample_weight")
    thresholds = sorted({*model_plots.THRESHOLDS, own})
    table = model_plots.threshold_table(*data, thresholds=thresholds, sample_weight=weights)
    rows = [["threshold", *(name.replace("_", " ") for name in table)]]
    for threshold, *shares in table.itertuples():
        name = f"{threshold} (the model's)" if threshold == own else str(threshold)
        rows.append([name, *("" if np.isnan(s) else f"{s:.1%}" for s in shares)])
    curve = _picture(partial(model_plots.plot_roc, sample_weight=weights), *data)
    return Section(f"When to predict {positive}", [curve, rows])


def _search_sections(trials: Trials) -> list[Section]:
    if not trials.all:
        return []
    states = Counter(trial.state.value for trial in trials.all)
    tally = ", ".join(f"{number:,} {state}" for state, number in states.most_common())
    items: list[Any] = [f"{count(len(trials.all), 'trial')}: {tally}."]
    items += [
        _picture(plot, trials) for plot in (study_plots.plot_history, study_plots.plot_timeline)
    ]
    if any(map(study_plots.chose_rounds, trials.ranked)):
        items.append(_picture(study_plots.plot_rounds, trials))
    if any(map(study_plots.reported_steps, trials.all)):
        items.append(_picture(study_plots.plot_steps, trials))
    sections = [Section("The search", items)]
    if len(trials.directions) == 1:
        sections += _parameter_sections(trials.focused())
        if trials.ranked:
            sections.append(Section("Best trials", [_rows(trials, trials.ranked[:BEST_TRIALS])]))
    else:
        sections = [*_front_sections(trials), *sections]
        for view in map(trials.on, range(len(trials.directions))):
            sections += _parameter_sections(view, f"Hyperparameters and {view.metric.label}")
    if errors := Counter(t.error.splitlines()[0][:300] for t in trials.all if t.error):
        rows = [[str(number), error] for error, number in errors.most_common(BEST_TRIALS)]
        sections.append(Section("Failed trials", [[["trials", "error"], *rows]]))
    return sections


def _front_sections(trials: Trials) -> list[Section]:
    if not (front := trials.front):
        return []
    pairs = [(0, other) for other in range(1, len(trials.directions))]
    items: list[Any] = [_picture(plot_pareto_front, trials, pair) for pair in pairs]
    if len(front) > FRONT_TRIALS:
        items.append(f"{FRONT_TRIALS} of its trials, from one end to the other:")
    return [Section("The Pareto front", [*items, _rows(trials, spread(front, FRONT_TRIALS))])]


def _rows(trials: Trials, listed: list[Trial]) -> Rows:
    header = ["trial", *(metric.label for metric in trials.metrics), "settings"]
    return [header, *([str(t.number), *_values(trials, t), _settings(trials, t)] for t in listed)]


def _parameter_sections(trials: Trials, title: str = "Hyperparameters") -> list[Section]:
    if len(trials.placed) < WELL_TRIED or not trials.varied:
        return []
    items: list[Any] = [f"As the surrogate sees them after {count(len(trials.placed), 'trial')}."]
    plots = (parameter_plots.plot_importance, parameter_plots.plot_parallel)
    items += [_picture(plot, trials) for plot in plots]
    names = list(trials.importance)[:EFFECTS]
    items += [_picture(parameter_plots.plot_effect, trials, name) for name in names]
    return [Section(trials.titled(title), items)]


def _data_section(summary: Facts) -> Section:
    data, settings = summary["data"], summary["settings"]
    told = f"{data['description']} {data['validation']} Seed {settings['seed']}."
    columns = [["column", "kind", "use", "format"], *data["columns"]]
    return Section("The table", [told, columns])

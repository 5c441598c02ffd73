"""A run's result in words and tables, the same for the terminal and the report."""

from collections import Counter
from typing import Any

from hpo.data.cells import count
from hpo.reporting.metric import Metric, format_interval, format_score, format_value

Facts = dict[str, Any]
Rows = list[list[str]]


def metric_of_run(summary: Facts) -> Metric:
    return Metric(summary["settings"]["metric"])


def model_name(result: Facts) -> str:
    weights: Counter[str] = Counter()
    for member in result["members"]:
        weights[member["family"]] += member["weight"]
    if len(result["members"]) == 1:
        return next(iter(weights))
    if len(weights) == 1:
        return f"an ensemble of {len(result['members'])} {next(iter(weights))} models"
    shares = ", ".join(f"{family} {weight:.0%}" for family, weight in weights.most_common())
    return f"an ensemble of {len(result['members'])} models ({shares})"


def contenders(result: Facts) -> dict[str, str]:
    untuned = f"untuned {result['untuned']}"
    return {"tuned": "tuned", "untuned": untuned, "baseline": "naive baseline"}


def interval(estimate: Facts) -> str:
    return format_interval(estimate["low"], estimate["high"])


def verdict(result: Facts, metric: Metric) -> list[str]:
    """Which model and how good; whether tuning helped; whether it beats guessing."""
    tuned, rows = result["held_back"][metric.label]["tuned"], result["held_back_rows"]
    chosen, held = f"The model is {model_name(result)}.", count(rows, "held-back row")
    if tuned["value"] is None:
        return [f"{chosen} Its {metric.label} is undefined on the {held}, so it is unchecked."]
    span = f"95% interval {interval(tuned)}" if interval(tuned) else "these rows give no interval"
    untuned, baseline = result["gain_over"]["untuned"], result["gain_over"]["baseline"]
    tuning = "Tuning helped" if untuned["is_clear"] else "Tuning did not help"
    if not untuned["is_clear"] and (untuned["value"] or 0) > 0:
        tuning = "Tuning did not help measurably"
    guessing = "It beats guessing" if baseline["is_clear"] else "It does not clearly beat guessing"
    return [
        f"{chosen} Its {metric.label} on {held} is {format_value(tuned['value'])} ({span}).",
        f"{tuning}: {_against(contenders(result)['untuned'], untuned, metric)}.",
        f"{guessing}: {_against('the naive baseline', baseline, metric)}.",
    ]


def _against(rival: str, gain: Facts, metric: Metric) -> str:
    if gain["value"] is None:
        return f"{rival} has no {metric.label} on these rows"
    if gain["value"] == 0:
        return f"{rival} does just as well"
    scale, unit = (100, "%") if gain["is_share"] else (1, "")
    scale, word = (scale, "better") if gain["value"] > 0 else (-scale, "worse")
    size = format_value(scale * gain["value"], 2)
    difference = f"{metric.label} is {size}{unit} {word} than with {rival}"
    if not interval(gain):
        return difference
    low, high = sorted(scale * gain[end] for end in ("low", "high"))
    noise = "" if low > 0 else ", which is within noise"
    return f"{difference} (95% interval {format_interval(low, high)}{unit}){noise}"


def score_rows(summary: Facts) -> Rows:
    result = summary["result"]
    names = contenders(result)

    def cell(estimate: Facts) -> str:
        score, span = format_score(estimate["value"]), interval(estimate)
        return f"{score} ({span})" if span else score

    rows = [
        [name, *(cell(s[who]) for s in result["held_back"].values())] for who, name in names.items()
    ]
    return [["held-back rows", *result["held_back"]], *rows]


def leaderboard_rows(summary: Facts) -> Rows:
    metric = f"cross-validated {metric_of_run(summary).label}"
    rows = [["family", metric, "weight", "trials", "seconds", ""]]
    for place, entry in enumerate(summary["result"]["leaderboard"]):
        tie = "within noise of the best" if place and entry["tied"] else ""
        score = "" if entry["score"] is None else format_value(entry["score"])
        weight = f"{entry['weight']:.0%}" if entry["weight"] else ""
        work = [str(entry["trials"]), f"{entry['seconds']:.1f}"]
        rows.append([entry["family"], score, weight, *work, entry["note"] or tie])
    return rows


def member_rows(summary: Facts) -> Rows:
    members = summary["result"]["members"]
    rows = [[m["family"], f"{m['weight']:.0%}", settings_text(m["params"])] for m in members]
    return [["family", "weight", "settings"], *rows]


def settings_text(params: Facts) -> str:
    return ", ".join(f"{name}={format_value(value)}" for name, value in params.items())

"""A run's result in words and tables, the same for the terminal and the report."""

import math
from collections import Counter
from typing import Any

from hpo.data.messages import count, listing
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
    """Which model and how good; whether it beats guessing; whether tuning helped.

    If it does not beat guessing, that comes first, since the rest then hardly matters.
    """
    tuned, rows = result["held_back"][metric.label]["tuned"], result["held_back_rows"]
    chosen, held = f"The model is {model_name(result)}.", count(rows, "held-back row")
    if tuned["value"] is None:
        return [f"{chosen} Its {metric.label} is undefined on the {held}, so it is unchecked."]
    span = f"95% interval {interval(tuned)}" if interval(tuned) else "these rows give no interval"
    score = f"{chosen} Its {metric.label} on {held} is {format_value(tuned['value'])} ({span})."
    untuned, baseline = result["gain_over"]["untuned"], result["gain_over"]["baseline"]
    guessing = _against("the naive baseline", baseline, metric)
    tuning = _against(contenders(result)["untuned"], untuned, metric)
    tuning = f"{_tuning(untuned, baseline['is_clear'])}: {tuning}."
    if baseline["is_clear"]:
        return [score, f"It beats guessing: {guessing}.", tuning]
    standing = "is worse than" if _is_worse(baseline) else "does not clearly beat"
    return [f"The model {standing} guessing: {guessing}.", score, tuning]


def about_model(result: Facts) -> list[str]:
    """What it costs to use, and the columns that it makes. Older runs have recorded neither."""
    said = []
    if "model_bytes" in result:
        size = _in_units(result["model_bytes"] / 1e3, ("kB", "MB", "GB"))
        time = _in_units(result["predict_time"] * 1e6, ("µs", "ms", "s"))
        said.append(
            f"The saved model is {size}. It predicts a row in {time}, when given "
            f"{result['timed_rows']:,} at once."
        )
    if derived := result.get("derived_columns"):
        said.append(f"It derives {count(len(derived), 'column')}: {listing(derived, 8)}.")
    return said


def _in_units(amount: float, units: tuple[str, ...]) -> str:
    """Each unit is a thousand of the one before."""
    if amount >= 999.5 and units[1:]:
        return _in_units(amount / 1000, units[1:])
    return f"{format_value(amount, 3 if amount >= 10 else 2)} {units[0]}"


def _is_worse(gain: Facts) -> bool:
    return gain["high"] is not None and gain["high"] < 0


def _tuning(gain: Facts, beats_guessing: bool) -> str:
    if gain["is_clear"]:
        return "Tuning helped" if beats_guessing else "Tuning only improved on a poor start"
    if _is_worse(gain):
        return "Tuning made it worse"
    return "Tuning did not help measurably" if (gain["value"] or 0) > 0 else "Tuning did not help"


def _against(rival: str, gain: Facts, metric: Metric) -> str:
    if gain["value"] is None:
        return f"{rival} has no {metric.label} on these rows"
    if gain["value"] == 0:
        return f"{rival} does just as well"
    scale, unit = (100, "%") if gain["is_share"] else (1, "")
    scale, word = (scale, "better") if gain["value"] > 0 else (-scale, "worse")

    def spelt(text: str, share: float) -> str:
        """100% would say that no loss is left, so a share above 99% is rounded down."""
        if not (gain["is_share"] and share > 0.99):
            return text
        steps = 1000 if share < 0.999 else 10_000
        return f"{math.copysign(100, scale) * min(int(share * steps), steps - 1) / steps:g}"

    size = spelt(format_value(scale * gain["value"], 2), gain["value"])
    difference = f"{metric.label} is {size}{unit} {word} than with {rival}"
    if not interval(gain):
        return difference
    ends = sorted((gain["low"], gain["high"]), key=lambda end: scale * end)
    texts = format_interval(scale * ends[0], scale * ends[1]).split(" to ")
    noise = "" if scale * ends[0] > 0 else ", which is within noise"
    return f"{difference} (95% interval {' to '.join(map(spelt, texts, ends))}{unit}){noise}"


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

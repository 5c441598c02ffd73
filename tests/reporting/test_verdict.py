"""The verdict's words for given gains."""

import pytest

from hpo.reporting.answer import verdict
from hpo.reporting.metric import Metric

BETTER, UNCLEAR, WORSE = (0.2, 0.1, 0.3), (-0.05, -0.2, 0.1), (-0.2, -0.3, -0.1)


def words(untuned, baseline):
    def gain(value, low, high):
        return {"value": value, "low": low, "high": high, "is_share": True, "is_clear": low > 0}

    result = {
        "held_back": {"RMSE": {"tuned": {"value": 2.0, "low": 1.5, "high": 2.5}}},
        "held_back_rows": 200,
        "members": [{"family": "linear", "weight": 1}],
        "untuned": "linear",
        "gain_over": {"untuned": gain(*untuned), "baseline": gain(*baseline)},
    }
    return " ".join(verdict(result, Metric("neg_root_mean_squared_error")))


@pytest.mark.parametrize(
    ("baseline", "lead"), [(UNCLEAR, "does not clearly beat"), (WORSE, "is worse than")]
)
def test_not_beating_guessing_comes_first(baseline, lead):
    text = words(BETTER, baseline)
    assert text.startswith(f"The model {lead} guessing")
    assert "Tuning helped" not in text


@pytest.mark.parametrize(
    ("untuned", "expected"),
    [
        (BETTER, "Tuning helped: RMSE is 20% better"),
        (UNCLEAR, "Tuning did not help: RMSE is 5% worse"),
        (WORSE, "Tuning made it worse: RMSE is 20% worse"),
    ],
)
def test_what_tuning_did(untuned, expected):
    assert expected in words(untuned, BETTER)


@pytest.mark.parametrize(
    ("gain", "size", "span"),
    [
        ((0.9962, 0.98, 0.99951), "99.6% better", "98.0 to 99.95%"),
        ((0.97, 0.8, 0.9972), "97% better", "80 to 99.7%"),
        ((1.0, 1 - 1e-12, 1.0), "99.99% better", "99.99 to 99.99%"),
    ],
)
def test_no_gain_is_rounded_to_everything(gain, size, span):
    assert f"{size} than with the naive baseline (95% interval {span})" in words(BETTER, gain)

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hpo
from hpo.cli.held_back import ClassPredictions, Jackknife, Predictions, blocks_of
from hpo.evaluation.dataset import Rows
from hpo.reporting.metric import Metric


def estimate(scorer, y, made, blocks):
    jackknife, metric = Jackknife(Rows(None, y), blocks), Metric(scorer)
    return jackknife.shown(metric, jackknife.scores(metric, made))


def test_for_a_mean_it_is_the_t_interval_over_blocks():
    y = np.random.default_rng(0).exponential(size=120)
    found = estimate("neg_mean_absolute_error", y, Predictions(0 * y), np.arange(120) // 10)
    expected = stats.ttest_1samp(y.reshape(12, 10).mean(axis=1), 0).confidence_interval()
    assert [found["low"], found["high"]] == pytest.approx(list(expected))


def test_a_perfect_score_is_not_claimed_to_be_certain():
    y = np.arange(40) % 2
    made = ClassPredictions(y, np.arange(2), np.eye(2)[y])
    assert estimate("accuracy", y, made, np.arange(40) // 4)["low"] == pytest.approx(40 / 43.8415)
    assert estimate("roc_auc", y, made, np.arange(40) // 4) == {
        "value": 1,
        "low": None,
        "high": None,
    }


def test_rows_of_one_group_or_one_time_share_a_block():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"tie": rng.integers(50, size=300), "x": rng.random(300)})
    rows["y"] = rng.random(300)
    for option in ("group_column", "time_column"):
        blocks = blocks_of(hpo.read_table(rows, "y", **{option: "tie"}), np.arange(300))
        assert rows.assign(block=blocks).groupby("tie")["block"].nunique().max() == 1
    assert (np.diff(blocks[np.argsort(rows["tie"])]) >= 0).all()

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hpo
from hpo.boosting.stages import Prediction
from hpo.cli.held_back import Jackknife, blocks_of
from hpo.data.dataset import Rows
from hpo.reporting.metric import Metric


def estimate(scorer, y, made, blocks):
    jackknife, metric = Jackknife(Rows(None, y), blocks), Metric(scorer)
    return jackknife.shown(metric, jackknife.scores(metric, made))


def test_a_gain_in_a_mean_has_the_paired_t_interval_over_blocks():
    y = (np.random.default_rng(0).random(120) < 0.6).astype(int)
    always, never = (Prediction(np.eye(2)[0 * y + guess], chosen=0 * y + guess) for guess in (1, 0))
    jackknife, metric = Jackknife(Rows(None, y), np.arange(120) // 10), Metric("accuracy")
    found = jackknife.gain(metric, *(jackknife.scores(metric, made) for made in (always, never)))
    right = y.reshape(12, 10).mean(axis=1)
    expected = stats.ttest_rel(right, 1 - right).confidence_interval()
    assert [found["low"], found["high"]] == pytest.approx(list(expected))


def test_intervals_cover_a_known_loss_when_errors_are_skewed_and_come_in_blocks():
    rng, blocks, covered = np.random.default_rng(0), np.arange(150) // 10, 0
    for _ in range(100):
        y = rng.exponential(size=15)[blocks] * rng.exponential(size=150)
        found = estimate("neg_mean_absolute_error", y, Prediction(0 * y), blocks)
        covered += found["low"] < 1 < found["high"]
    assert 87 <= covered < 100


def test_a_perfect_score_is_not_claimed_to_be_certain():
    y = np.arange(40) % 2
    made = Prediction(np.eye(2)[y], chosen=y)
    assert estimate("accuracy", y, made, np.arange(40) // 4)["low"] == pytest.approx(40 / 43.8415)
    assert estimate("roc_auc", y, made, np.arange(40) // 4) == {
        "value": 1,
        "low": None,
        "high": None,
    }


def test_a_perfect_ranking_clearly_beats_guessing_unless_rows_are_few():
    y, metric = np.arange(40) % 2, Metric("roc_auc")
    made = [Prediction(p, chosen=y) for p in (np.eye(2)[y], np.full((40, 2), 0.5))]
    for size, is_clear in [(2, True), (20, False)]:
        jackknife = Jackknife(Rows(None, y), np.arange(40) // size)
        gain = jackknife.gain(metric, *(jackknife.scores(metric, each) for each in made))
        assert (gain["value"], gain["is_clear"]) == (0.5, is_clear)


def test_rows_of_one_group_or_one_time_share_a_block():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"tie": rng.integers(50, size=300), "x": rng.random(300)})
    rows["y"] = rng.random(300)
    for option in ("group_column", "time_column"):
        blocks = blocks_of(hpo.read_table(rows, "y", **{option: "tie"}), np.arange(300))
        assert rows.assign(block=blocks).groupby("tie")["block"].nunique().max() == 1
    assert (np.diff(blocks[np.argsort(rows["tie"])]) >= 0).all()

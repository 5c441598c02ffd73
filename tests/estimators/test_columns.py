"""Dates, text, numbers held as text and identifiers get one treatment at every door."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostRegressor
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBClassifier, XGBRegressor

import hpo
from hpo.data.ngrams import NgramCounter

FEW = {"n_trials": 2, "n_jobs": 1, "random_state": 0, "verbose": 0}
WORDS = np.array([f"{a}{b}{c}" for a in "bcdfgh" for b in ("al", "on", "ur") for c in "aeiouy"])
DOORS = {
    "automl": lambda: hpo.AutoMLRegressor(["xgboost"], ensemble=False, **FEW),
    "search": lambda: hpo.SearchCV(XGBRegressor(), {"max_depth": [3, 4]}, **FEW),
    "boosting": lambda: hpo.BoostingRegressor(n_estimators=60, n_jobs=1, random_state=0),
    "encoded": lambda: hpo.EncodedBooster(XGBRegressor(max_depth=3, n_jobs=1)),
}


def sentences(rng, endings):
    return [" ".join(rng.permutation([*rng.choice(WORDS, 6), ending])) for ending in endings]


def orders(rows=900):
    """Each awkward column carries a part of the target."""
    rng = np.random.default_rng(0)
    times = pd.Series(pd.date_range("2024-01-01", periods=rows, freq="7h"))
    price, urgent = rng.uniform(1, 9, rows).round(2), rng.random(rows) < 0.4
    X = pd.DataFrame(
        {
            "order_id": rng.permutation(rows) + 5000,
            "placed": times.dt.strftime("%d.%m.%Y %H:%M"),
            "price": [f"${value}" for value in price],
            "note": sentences(rng, np.where(urgent, "urgent", "whenever")),
            "city": rng.choice(["Bonn", "BONN ", "Ulm"], rows),
        }
    )
    effects = 5 * (times.dt.day_of_week > 4) + 4 * times.dt.hour.between(8, 18) + 5 * urgent
    return X, (effects + price + 3 * (X.city == "Ulm") + rng.normal(size=rows) * 0.3).to_numpy()


@pytest.mark.parametrize("door", DOORS)
def test_every_door_learns_from_dates_text_and_written_numbers(door):
    X, y = orders()
    model = pickle.loads(pickle.dumps(DOORS[door]().fit(X[:700], y[:700])))
    # Without any one of the columns, R² stays under 0.91.
    assert r2_score(y[700:], model.predict(X[700:])) > 0.95
    without_id = X[700:].drop(columns="order_id") if door != "boosting" else X[700:]
    assert model.predict(without_id.iloc[:1, ::-1]) == pytest.approx(model.predict(X[700:])[0])


def test_a_frame_its_polars_copy_and_its_file_get_the_same_features_and_folds(tmp_path):
    X, y = orders(300)
    X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    table = hpo.read_table(tmp_path / "t.csv", "y")
    copies = X, pl.DataFrame(X.to_dict("list")), pd.read_csv(tmp_path / "t.csv").drop(columns="y")
    first, *others = [DOORS["automl"]().fit(copy, y) for copy in copies]
    kinds = ["identifier", "date", "number", "text", "category"]
    assert first.schema_.kinds == dict(zip(X, kinds, strict=True))
    assert first.schema_.columns == table.schema.columns[:-1]
    assert first.schema_.time_columns == table.schema.time_columns == ("placed",)
    assert any("'order_id'" in note for note in first.notes_)
    for other in others:
        assert other.validation_ == first.validation_
        assert other.best_score_ == first.best_score_
    from_file = hpo.EncodedBooster(XGBRegressor(n_estimators=1)).fit(table.X, table.y)
    pd.testing.assert_frame_equal(
        from_file.encoding_.features(table.X), first.best_estimator_.encoding_.features(X)
    )


@pytest.mark.parametrize("door", ["automl", "search"])
def test_a_clone_gives_the_best_score_on_the_raw_table(door):
    X, y = orders(300)
    weights = np.random.default_rng(1).integers(0, 3, len(y))
    if door == "automl":
        model = hpo.AutoMLRegressor(["xgboost", "linear"], scoring="r2", **FEW)
    else:
        model = hpo.SearchCV(LGBMRegressor(n_jobs=1, verbose=-1), scoring="r2", **FEW)
    model.fit(X, y, sample_weight=weights)
    scores = []
    for train, test in model.splits_:
        fitted = clone(model.best_estimator_)
        fitted.fit(X.iloc[train], y[train], sample_weight=weights[train])
        scores.append(r2_score(y[test], fitted.predict(X.iloc[test]), sample_weight=weights[test]))
    assert np.mean(scores) == pytest.approx(model.best_score_, abs=1e-6)


def test_text_features_do_not_hand_a_model_its_own_targets():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"note": sentences(rng, ["x"] * 600)}), rng.integers(0, 2, 600)
    # Stumps cannot memorise rows, unless a feature has done so for them.
    model = hpo.EncodedBooster(XGBClassifier(n_estimators=20, max_depth=1)).fit(X, y)
    new = pd.DataFrame({"note": sentences(rng, ["x"] * 600)})
    assert model.predict_proba(new)[:, 1].std() < 0.1


def test_a_text_that_each_group_repeats_is_not_trusted_for_new_groups():
    rng = np.random.default_rng(0)
    product = rng.permutation(np.repeat(np.arange(150), 4))
    titles, x = np.array(sentences(rng, ["x"] * 150))[product], rng.normal(size=600)
    X, y = pd.DataFrame({"title": titles, "x": x}), x + rng.normal(size=150)[product]
    model = hpo.AutoMLRegressor(["linear"], scoring="r2", **FEW).fit(X, y, groups=product)
    assert model.best_score_ > 0.35


@pytest.mark.parametrize(
    ("spell", "ending"),
    [
        (lambda rng, end: "".join(rng.choice(list("东南西北山水火木金土日月"), 8)) + end, "坏好"),
        (lambda rng, end: f"{rng.choice(WORDS)}{rng.choice(WORDS)}{end} Jo", ["sson", "escu"]),
    ],
    ids=["without spaces", "names"],
)
def test_characters_tell_what_words_cannot(spell, ending):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 400)
    X = pd.DataFrame({"name": [spell(rng, ending[label]) for label in y]})
    X.loc[::9, "name"] = None
    model = hpo.EncodedBooster(XGBClassifier(n_estimators=10)).fit(X[:300], y[:300])
    assert roc_auc_score(y[300:], model.predict_proba(X[300:])[:, 1]) > 0.97


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.text("abC é", max_size=25), min_size=1, max_size=8))
def test_character_ngrams_are_those_of_scikit_learn(texts):
    ours = NgramCounter().fit_transform(np.array(texts, object)).characters
    counts = CountVectorizer(analyzer="char_wb", ngram_range=(3, 4)).fit([*texts, "a"])
    theirs = TfidfTransformer(sublinear_tf=True).fit_transform(counts.transform(texts))
    np.testing.assert_allclose(ours.toarray(), theirs.toarray(), atol=1e-6)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.none() | st.text(max_size=12), min_size=2, max_size=12))
def test_any_cells_can_be_called_text(cells):
    X = pd.DataFrame({"note": pd.Series(cells, dtype=object), "x": np.arange(len(cells)) % 2})
    columns = hpo.read_table(X, types={"note": "text"}).schema.columns[:1]
    model = hpo.EncodedBooster(LGBMRegressor(n_estimators=1, n_jobs=1, verbose=-1), columns=columns)
    assert np.isfinite(model.fit(X, X.x).predict(X)).all()
    assert np.isfinite(model.encoding_.features(X).select_dtypes("number")).all(axis=None)


@pytest.mark.parametrize(
    ("cv", "kind"), [(None, "identifier"), ("groups", "identifier"), (KFold(3), "category")]
)
def test_an_identifier_that_repeats_is_left_out_only_if_the_folds_are_grouped_by_it(cv, kind):
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 30, 400)
    X, y = pd.DataFrame({"shop_id": shop, "x": rng.normal(size=400)}), rng.normal(size=30)[shop]
    cv = list(GroupKFold(3).split(X, groups=shop)) if cv == "groups" else cv
    model = hpo.AutoMLRegressor(["xgboost"], cv=cv, scoring="r2", **FEW).fit(X, y)
    assert model.schema_.kinds["shop_id"] == kind
    assert (model.best_score_ > 0.9) == (kind == "category")


def test_stated_kinds_hold_also_after_read_table():
    X, y = orders(200)
    types = {"order_id": "number", "note": "ignored", "price": "category"}
    direct = hpo.AutoMLRegressor(["linear"], types=types, **FEW).fit(X, y)
    assert types.items() <= direct.schema_.kinds.items()
    table = hpo.read_table(X.assign(y=y), "y", types=types)
    kinds = hpo.AutoMLRegressor(["linear"], **FEW).fit(table.X, table.y).schema_.kinds
    assert (kinds["order_id"], kinds["price"]) == ("number", "category")
    with pytest.raises(ValueError, match="Did you mean 'price'"):
        hpo.AutoMLRegressor(types={"prize": "number"}).fit(X, y)


@pytest.mark.parametrize(
    "booster",
    [
        XGBRegressor(monotone_constraints=(0, 0, -1, 0, 0)),
        XGBRegressor(monotone_constraints="(0,0,-1,0,0)"),
        XGBRegressor(monotone_constraints={"price": -1}),
        LGBMRegressor(monotone_constraints=[0, 0, -1, 0, 0], n_jobs=1, verbose=-1),
        LGBMRegressor(mc=[0, 0, -1, 0, 0], n_jobs=1, verbose=-1),
        CatBoostRegressor(monotone_constraints=[0, 0, -1, 0, 0], iterations=10, verbose=0),
        HistGradientBoostingRegressor(monotonic_cst=[0, 0, -1, 0, 0], max_iter=20),
    ],
    ids=repr,
)
def test_a_constraint_follows_its_column(booster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = orders(300)
    search = hpo.SearchCV(booster, {"max_depth": [3]}, cv=2, scoring="r2", n_jobs=1).fit(X, y)
    # The target rises with the price, so only the constraint can keep the model from doing so.
    cheap, dear = (search.predict(X.assign(price=price)) for price in ("$2", "$8"))
    assert (dear <= cheap + 1e-6).all()
    again = cross_val_score(search.best_estimator_, X, y, cv=search.splits_, scoring="r2")
    assert again.mean() == pytest.approx(search.best_score_)


def test_importances_add_up_for_each_column():
    X, y = orders(300)
    for influence in (
        DOORS["search"]().fit(X, y).feature_importances_ * 100,
        DOORS["boosting"]().fit(X, y).relative_influence_,
    ):
        assert influence.sum() == pytest.approx(100, abs=1e-3)
        assert influence["order_id"] == 0 < influence[["placed", "price", "note"]].min()


def test_doubtful_and_changed_formats_are_named():
    X, y = orders(200)
    doubtful = X.assign(placed=np.resize(["01/02/2024", "03/04/2024"], 200))
    with pytest.warns(UserWarning, match=r"more than one date.*pd\.to_datetime"):
        assert DOORS["boosting"]().fit(doubtful, y).schema_.kinds["placed"] == "category"
    with pytest.warns(UserWarning, match="'placed' has 200 cells that cannot be read"):
        DOORS["encoded"]().fit(X, y).predict(X.assign(placed="soon"))


def test_a_study_is_not_resumed_with_other_kinds(tmp_path):
    X, y = orders(200)
    model = hpo.AutoMLRegressor(["linear"], store=tmp_path / "s.db", name="a", **FEW).fit(X, y)
    assert len(model.set_params(n_trials=3).fit(X, y).study_.trials) == 3
    with pytest.raises(ValueError, match="other estimator"):
        model.set_params(types={"note": "ignored"}).fit(X, y)


def test_seasons_carry_over_into_the_next_year():
    days = pd.date_range("2021-01-01", "2023-12-31")
    X, y = pd.DataFrame({"day": days}), np.cos(2 * np.pi * (days.day_of_year - 20) / 365)
    model = hpo.AutoMLRegressor(["linear"], **FEW).fit(X[:730], y[:730])
    assert r2_score(y[730:], model.predict(X[730:])) > 0.98


@pytest.mark.parametrize(
    "model",
    [
        hpo.SearchCV(make_pipeline(FunctionTransformer(), XGBRegressor()), cv=3, **FEW),
        hpo.EncodedBooster(XGBRegressor(n_estimators=30)),
        hpo.BoostingRegressor(n_estimators=60, learning_rate=0.5, cv=None, n_jobs=1),
    ],
    ids=["pipeline", "encoded", "no folds"],
)
def test_an_identifier_that_no_folds_are_grouped_by_stays_a_feature(model):
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 25, 400)
    X = pd.DataFrame({"shop_id": shop, "kind": rng.choice(["a", "b"], 400)})
    assert model.fit(X, y := rng.normal(size=25)[shop]).score(X, y) > 0.95


def kind_in_python(name, cells):
    X = pd.DataFrame({name: cells, "x": np.arange(len(cells)) % 7})
    model = hpo.BoostingRegressor(n_estimators=1, cv=2, n_jobs=1).fit(X, X.x)
    return model.schema_.kinds[name]


MANY = [f"{a}{b}" for a in WORDS[:20] for b in WORDS[:10]]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("subject", [f"About the {word}" for word in MANY], "text"),
        ("customer_name", [f"Mrs. {word}" for word in MANY], "text"),
        ("first_name", [word.title() for word in MANY], "text"),
        ("page", [f"https://example.com/{word}" for word in MANY], "text"),
        ("booking", [word.upper() for word in MANY], "identifier"),
        ("subject", np.repeat(WORDS[:12], 10), "category"),
        ("device", np.repeat([f"Phone {number}" for number in range(30)], 10), "category"),
        ("household", np.repeat(np.arange(1, 12), 10), "number"),
        ("income", [f"${number:,}" for number in range(20_000, 90_000, 701)], "number"),
        ("sales_to_date", np.arange(12_000, 70_000, 577), "number"),
        ("tenor", ["1d", "1w", "1m", "3m", "6m"] * 20, "category"),
        ("race", ["400m", "800m", "5k", "10k"] * 20, "category"),
        ("date", pd.date_range("2019-01-10", periods=50).strftime("%Y_%m_%d"), "date"),
        ("tags", [[n % 3, 1] for n in range(60)], "category"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_kinds_that_a_name_or_a_spelling_could_mislead_about(name, cells, kind):
    assert kind_in_python(name, cells) == kind


def test_a_unit_may_be_singular_or_plural():
    stays = pd.DataFrame({"stay": [f"{n} day{'s' * (n > 1)}" for n in range(1, 30)]})
    assert hpo.read_table(stays).X.stay.tolist() == list(range(1, 30))


def test_a_frame_shows_its_decimal_point_as_its_file_does():
    frame = pd.DataFrame({"income": ["43,811", "52,000", "61,500"], "x": [0.5, 1, 2]})
    assert hpo.read_table(frame).X.income.tolist() == [43_811, 52_000, 61_500]


def test_numbers_may_come_back_as_text_with_blanks():
    X = pd.DataFrame({"x": np.arange(40) % 4 * 0.5, "kind": ["a", "b"] * 20})
    model = hpo.EncodedBooster(XGBRegressor(n_estimators=5)).fit(X, X.x)
    as_text, as_numbers = (X[:3].assign(x=x) for x in (["1.5", " ", "?"], [1.5, np.nan, np.nan]))
    assert model.predict(as_text).tolist() == model.predict(as_numbers).tolist()


def test_words_that_neighbouring_rows_share_are_not_trusted_for_others():
    rng = np.random.default_rng(0)
    series = np.arange(1600) // 3
    titles = [f"Series s{number} part {row}" for row, number in enumerate(series)]
    X, y = pd.DataFrame({"title": titles}), rng.normal(size=534)[series]
    model = hpo.EncodedBooster(XGBRegressor(n_estimators=10, max_depth=1)).fit(X, y)
    gains = pd.Series(model.estimator_.get_booster().get_score(importance_type="total_gain"))
    # Scores that had learnt from a row's neighbours would explain most of the target.
    assert gains.filter(like="score").sum() < 0.2 * len(y) * y.var()

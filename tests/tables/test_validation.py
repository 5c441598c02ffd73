"""Time order, groups, and the splits that honour them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpo.tables import TableError, plan_validation, read_table

DAYS = pd.date_range("2023-01-01", periods=40).repeat(3)


def frame(n_rows=120, seed=0, **columns):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_rows) % 4 == 0)
    return pd.DataFrame({"x": rng.normal(size=n_rows), "y": y} | columns)


def all_splits(plan):
    return [(plan.train, plan.test)] + [(plan.train[a], plan.train[b]) for a, b in plan.splits]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "columns",
    [
        {"sold": DAYS.strftime("%d/%m/%Y")},
        {"Date": DAYS.strftime("%Y-%m-%d"), "Time": ["08:00", "12:30", "18:00"] * 40},
        {"Date": DAYS, "Hour": [0, 8, 16] * 40},
        {"day": DAYS.day, "month": DAYS.month, "year": DAYS.year},
        {"sale_year": DAYS.year, "sale_month": DAYS.strftime("%b"), "sale_day": DAYS.day},
    ],
)
def test_rows_in_date_order_hold_back_the_latest(columns, step):
    table = read_table(frame(**columns)[::step], "y")
    assert set(table.schema.time_columns) == set(columns)
    plan = plan_validation(table)
    assert sorted(np.arange(120)[::step][plan.test]) == list(range(96, 120))
    assert "time order" in plan.description
    assert "24 of 120 rows" in plan.description


def test_blocks_that_each_run_in_date_order_are_cut_at_one_date():
    days = np.tile(DAYS.unique(), 3)
    plan = plan_validation(read_table(frame(sold=days), "y"))
    assert set(days[plan.test]) == set(days[32:40])
    assert len(plan.test) == 24


def test_shuffled_dates_order_nothing_unless_named():
    data = frame(born=np.random.default_rng(0).permutation(DAYS))
    assert read_table(data, "y").times is None
    plan = plan_validation(read_table(data, "y", time_column="born"))
    assert data.born[plan.train].max() < data.born[plan.test].min()


def test_an_ignored_date_orders_nothing():
    assert read_table(frame(sold=DAYS), "y", types={"sold": "ignored"}).times is None


def test_undated_rows_are_never_tested():
    plan = plan_validation(read_table(frame(sold=DAYS.where(np.arange(120) != 119)), "y"))
    assert all(119 not in check for _, check in all_splits(plan))
    assert "1 row without a time" in plan.description


def test_an_identifier_that_repeats_keeps_its_rows_together():
    data = frame(visit_id=np.arange(120), patient=np.arange(120) % 30)
    table = read_table(data, "y")
    plan = plan_validation(table)
    assert list(table.X) == ["x"]
    assert "'patient'" in plan.description
    assert len(plan.test) == 24
    for fit, check in all_splits(plan):
        assert not set(data.patient[fit]) & set(data.patient[check])


def test_other_tables_are_stratified_and_seeded():
    table = read_table(frame(200), "y")
    plan = plan_validation(table, random_state=1)
    assert (len(plan.test), table.y[plan.test].sum()) == (40, 10)
    assert [table.y[check].sum() for _, check in all_splits(plan)[1:]] == [8] * 5
    assert sorted(np.concatenate([check for _, check in plan.splits])) == list(range(160))
    assert plan.test.tolist() == plan_validation(table, random_state=1).test.tolist()
    assert plan.test.tolist() != plan_validation(table, random_state=2).test.tolist()
    assert len(plan_validation(table, test_size=0).train) == 200


def test_a_class_of_one_row_stays_in_training():
    table = read_table(frame(y=["a", "b"] * 59 + ["a", "c"]), "y")
    assert all(119 in plan_validation(table, random_state=seed).train for seed in range(20))


def test_no_fold_is_without_weight():
    table = read_table(frame(w=[1] * 8 + [0] * 112), "y", weight_column="w")
    for seed in range(5):
        plan = plan_validation(table, n_splits=10, random_state=seed)
        assert all(table.weights[plan.train[check]].any() for _, check in plan.splits)


def test_a_class_that_is_too_small_is_named():
    with pytest.raises(TableError, match="class 'b' has 1 row"):
        plan_validation(read_table(frame(y=["a"] * 119 + ["b"]), "y"))


def test_too_few_groups_is_an_error():
    with pytest.raises(TableError, match="too few groups"):
        plan_validation(read_table(frame(site=["a", "b"] * 60), "y", group_column="site"))


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 1000),
    n_times=st.sampled_from([None, 8, 30, 1000]),
    n_groups=st.sampled_from([None, 12, 60]),
    regression=st.booleans(),
)
def test_no_time_or_group_is_on_both_sides(seed, n_times, n_groups, regression):
    rng = np.random.default_rng(seed)
    data = frame(150, seed, t=rng.integers(n_times or 2, size=150))
    data["g"] = rng.integers(n_groups or 2, size=150)
    data["y"] = rng.normal(size=150) if regression else data.y
    table = read_table(data, "y", time_column=n_times and "t", group_column=n_groups and "g")
    for fit, check in all_splits(plan_validation(table, random_state=seed)):
        assert len(fit) > 0 < len(check)
        assert not set(fit) & set(check)
        assert not n_times or data.t[fit].max() < data.t[check].min()
        assert not n_groups or not set(data.g[fit]) & set(data.g[check])


def test_time_order_can_be_turned_off():
    table = read_table(frame(sold=DAYS), "y", time_column=[])
    assert table.times is None
    assert "sold (month)" in table.X


def test_groups_of_very_different_sizes_give_about_the_share_asked_for():
    sites = np.repeat(np.arange(10), [2, 3, 5, 5, 10, 15, 20, 30, 40, 70])
    table = read_table(frame(200, site=sites), "y", group_column="site")
    for seed in range(5):
        assert 30 <= len(plan_validation(table, random_state=seed).test) <= 50


def walk(n_rows=600, seed=0, name="day"):
    """A target that drifts with the date, in no order."""
    rng = np.random.default_rng(seed)
    days = pd.date_range("2020-01-01", periods=n_rows)
    rows = {name: days, "x": rng.normal(size=n_rows), "y": rng.normal(size=n_rows).cumsum()}
    return pd.DataFrame(rows).sample(frac=1, random_state=seed, ignore_index=True)


def panel(entities, periods, seed=0):
    rng = np.random.default_rng(seed)
    days = pd.date_range("2024-01-01", periods=periods).repeat(entities)
    shops = np.tile(np.arange(entities) + 100, periods)
    return frame(len(days), seed, day=days, shop_id=shops, y=shops + rng.normal(size=len(days)))


@pytest.mark.parametrize("classifies", [False, True])
def test_shuffled_rows_run_forwards_if_the_target_drifts(classifies):
    data = walk()
    if classifies:
        chance = data.day.rank(pct=True) * 0.6 + 0.2
        data["y"] = np.random.default_rng(0).random(600) < chance
    for fit, check in all_splits(plan_validation(read_table(data, "y"))):
        assert data.day[fit].max() < data.day[check].min()


@pytest.mark.parametrize("name", ["date_of_birth", "DOB", "Birthdate"])
def test_a_date_of_birth_orders_nothing(name):
    data = walk(name=name)
    assert read_table(data, "y").times is None
    assert read_table(data.sort_values(name), "y").times is None


@pytest.mark.parametrize("repeats", ["none", "copies", "patients"])
def test_chance_is_not_taken_for_drift(repeats):
    for seed in range(10):
        data = walk(150, seed).assign(y=lambda rows: rows.x)
        if repeats != "none":
            data = data.loc[np.random.default_rng(seed).permutation(data.index.repeat(5))]
        if repeats == "patients":
            data = data.assign(patient=data.index, x=np.arange(750) / 7)
        assert read_table(data, "y").times is None


@pytest.mark.parametrize("order", ["day", "shop_id", "x"])
def test_entities_that_span_the_dates_are_known(order):
    table = read_table(panel(30, 20).sort_values(order, kind="stable"), "y")
    assert (table.schema.time_columns, table.schema.group_column) == (("day",), None)


@pytest.mark.parametrize("case", ["few dates", "one label each", "stated"])
def test_other_entities_that_span_the_dates_get_grouped_folds_of_all_rows(case):
    data = panel(30, 5 if case == "few dates" else 20)
    data["y"] = data.shop_id % 2 if case == "one label each" else data.y
    table = read_table(data, "y", group_column="shop_id" if case == "stated" else None)
    plan = plan_validation(table)
    assert len(plan.train) + len(plan.test) == len(data)
    assert not any(set(data.shop_id[a]) & set(data.shop_id[b]) for a, b in all_splits(plan))


def test_entities_that_come_and_go_stay_together_and_run_forwards():
    data = frame(sold=DAYS, patient=np.arange(120) // 5)
    for fit, check in all_splits(plan_validation(read_table(data, "y"))):
        assert data.sold[fit].max() < data.sold[check].min()
        assert not set(data.patient[fit]) & set(data.patient[check])


def test_copies_under_new_ids_are_not_held_back_or_split():
    original = np.random.default_rng(0).integers(100, size=300)
    data = frame(100).assign(z=lambda rows: rows.x**2).iloc[original].assign(id=np.arange(300))
    plan = plan_validation(read_table(data, "y"))
    assert "copies" in plan.description
    assert not any(set(original[a]) & set(original[b]) for a, b in all_splits(plan))


def test_a_rare_class_widens_the_spans_of_time_until_each_has_it():
    data = frame(sold=DAYS, y=np.isin(np.arange(120), [5, 30, 62, 95, 118]))
    plan = plan_validation(read_table(data, "y"), test_size=0)
    assert [data.y[check].sum() for _, check in plan.splits] == [1, 1, 1]
    assert sum(len(check) for _, check in plan.splits) == 60

"""Notes on columns that give the target away."""

import numpy as np
import pandas as pd
import pytest

from hpo.tables import read_table


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 4)) * 10, columns=list("abcd"))
    return frame.assign(kind=rng.choice(list("pqr"), 300), chance=rng.random(300))


def notes(rows, **columns):
    return "\n".join(read_table(rows.assign(**columns).drop(columns="chance"), "y").notes)


def test_a_leak_through_blanks(rows):
    is_p, is_high = rows.kind == "p", rows.chance > 0.3
    found = notes(rows.drop(columns="kind"), y=rows.kind, a=rows.a.where(is_p & is_high))
    assert "'a' is filled only where the target is 'p'" in found
    found = notes(rows, y=rows.chance.where(is_high, 0), kind=rows.kind.where(is_high))
    assert "'kind' is blank only where the target is 0" in found


@pytest.mark.parametrize("share", [0.5, 0.97])
def test_blanks_that_tell_little_are_no_leak(rows, share):
    y = rows.chance < share
    assert not notes(rows, y=y, a=rows.a.where(rows.b > 0), c=rows.c.where(y | (rows.d > -15)))


@pytest.mark.parametrize("unit", [1, 1e-9, 1e12])
def test_a_target_that_is_a_weighted_sum(rows, unit):
    y = (3 * rows.a - rows.b + 5 * (rows.kind == "p")).round(2) * unit
    found = notes(rows, y=y, a=rows.a.where(rows.chance > 0.1), c=rows.c.where(rows.chance < 0.1))
    assert "A linear model of 'a', 'b', 'kind' reproduces the target" in found


def test_a_good_linear_fit_is_no_leak(rows):
    assert not notes(rows, y=rows.a + rows.b + rows.chance)
    # Seven terms fit any seven rows.
    assert not notes(rows[:7], y=rows.chance)
